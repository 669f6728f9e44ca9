"""Intel PCM's `pcm`: its CSV, which the live monitor reads too, and its text tables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from rigbench.logs.format import Figures, Format
from rigbench.logs.numbers import Mean, to_reading
from rigbench.model.reason import Reason

_CSV_NAMES = {"package_energy_j": "Proc Energy (Joules)", "dram_energy_j": "DRAM Energy (Joules)"}
_TEXT_NAMES = {"package_energy_j": "CPU energy", "dram_energy_j": "DIMM energy"}
_ROW_START = r"(\d{4}-\d\d-\d\d)[,;\t] *(\d\d:\d\d:\d\d[.\d]*)"
_NO_ENERGY = Reason("no_permission", "PCM printed no energy; it needs root for that")
_GAP = Reason("incomplete_log", "some intervals have no reading, so their sum would be too low")


class Row(NamedTuple):
    """One interval of the CSV. Energy and memory traffic are amounts for that interval."""

    date: str
    time: str
    cells: list[str]
    columns: dict[tuple[str, str], int]  # By the two header rows: ("Socket 0", "IPC").

    def ended(self) -> datetime:
        """In the host's local time, without a zone."""
        clock, _, fraction = self.time.partition(".")
        return datetime.fromisoformat(f"{self.date} {clock}.{fraction[:6]:0<6}")

    def value(self, group: str, name: str) -> float | None:
        position = self.columns.get((group, name))
        return None if position is None else to_reading(self.cells[position])

    def system(self, name: str) -> float | None:
        """The whole machine's figure, such as IPC, L3HIT, READ or `Proc Energy (Joules)`."""
        # Old versions name no group above the energy, so it falls under the C-states.
        group = "System" if ("System", name) in self.columns else "System Pack C-States"
        return self.value(group, name)


class CsvRows:
    """Turns lines into rows, passing over messages and rows that were cut off."""

    def __init__(self) -> None:
        self.columns: dict[tuple[str, str], int] = {}
        self.damaged = 0  # Rows that were passed over.
        self._groups = ""
        self._separator = ","

    def feed(self, line: str) -> Row | None:
        header = re.search(r"Date([,;\t])Time\1", line)
        if header and self._groups:
            self._read_header(line[header.start() :], header[1])
        elif groups := re.search(r"System[,;\t]", line):
            self._groups = line[groups.start() :]
        elif starts := list(re.finditer(_ROW_START, line)):
            start = starts[-1]  # A row that was cut off may run into the next.
            cells = line[start.start() :].split(self._separator)
            # A row ends in a separator or a newline; without either its last cell is short.
            count = len(cells) - (not line.endswith("\n"))
            whole = bool(self.columns) and count > max(self.columns.values())
            self.damaged += len(starts) - whole
            if whole:
                return Row(start[1], start[2], cells, self.columns)
        return None

    def _read_header(self, names: str, separator: str) -> None:
        self._separator = separator
        self.columns = {}
        groups = iter(self._groups.split(separator))
        group = ""
        for position, name in enumerate(names.split(separator)):
            group = next(groups, "").strip() or group  # Old versions leave repeats blank.
            if name.strip():
                self.columns.setdefault((group, name.strip()), position)


def csv_rows(lines: Iterable[str]) -> Iterator[Row]:
    """The rows of `pcm -csv`, from lines that keep their newlines, as an open file's do."""
    return filter(None, map(CsvRows().feed, lines))


class Reader(Format):
    ID = "pcm"
    MARKERS = ("System;", "System,", "System\t", "MEM (GB)->", " package consumed ")

    def __init__(self) -> None:
        self._csv = CsvRows()
        self._energy = {metric: Mean() for metric in _CSV_NAMES}
        self._lost: set[str] = set()
        self._cut: set[str] = set()  # Absent from a socket's row, as may happen to the last one.
        self._text_columns: list[str] = []
        self._rules_left = 0  # The sockets' rows lie between two lines of dashes.

    def feed(self, text: str) -> None:
        words = ("MEM (GB)->", " consumed ", *self.MARKERS[:3], "Date,Time", "Date;Time", "Date\t")
        if not (self._rules_left or self._csv.columns or any(word in text for word in words)):
            return
        for line in text.splitlines(keepends=True):
            if row := self._csv.feed(line):
                self._add_row(row)
            elif "MEM (GB)->" in line:
                self._text_columns = [name.strip() for name in line.split("->|")[-1].split("|")]
                self._rules_left, self.recognised = 2, True
            elif self._rules_left and ("-----" in line or "Core (SKT)" in line):
                self._rules_left = self._rules_left - 1 if "-----" in line else 0
            elif self._rules_left:
                self._add_socket(line)
            elif old := re.search(r"SKT +\d+ (package|DIMMs) consumed (\S+) Joules", line):
                self.recognised = True
                metric = "package_energy_j" if old[1] == "package" else "dram_energy_j"
                self._add(metric, [to_reading(old[2])])

    def _add_row(self, row: Row) -> None:
        self.recognised = True
        for metric, name in _CSV_NAMES.items():
            if self._csv.damaged and any(name in key for key in row.columns):
                self._lost.add(metric)
            # The sockets' columns repeat the system's, and count only where `-nsys` hid that.
            if any(column == name for _, column in row.columns):
                self._add(metric, [row.system(name)])
            else:
                self._add(metric, [row.value(*key) for key in row.columns if key[0] == name])

    def _add_socket(self, line: str) -> None:
        socket = re.search(r"SKT +\d+ (.*\s)", line)  # The last number may be cut off.
        if socket:
            self._lost |= self._cut
            cells = dict(zip(self._text_columns, socket[1].replace("%", " ").split()))
            for metric, name in _TEXT_NAMES.items():
                if name in cells:
                    self._add(metric, [to_reading(cells[name])])
                elif name in self._text_columns and self._energy[metric].count:
                    self._cut.add(metric)

    def _add(self, metric: str, joules: list[float | None]) -> None:
        if None in joules:
            self._lost.add(metric)  # A sum with a gap would pass for a saving.
        for value in joules:
            self._energy[metric].add(value)

    def figures(self) -> Figures:
        if not any(energy.count for energy in self._energy.values()):
            return {"package_energy_j": _NO_ENERGY}
        return {
            metric: _GAP if metric in self._lost else energy.total()
            for metric, energy in self._energy.items()
        }
