"""sysstat: the tables of `sar`, and those of `sadf -d`, which the live monitor reads too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rigbench.logs.format import Figures, Format
from rigbench.logs.numbers import Mean, to_reading
from rigbench.logs.search import holds
from rigbench.model.reason import Reason

# The columns that say what a row is about, where a table has several rows for each time.
_ITEMS = ("CPU", "DEV", "IFACE", "FILESYSTEM", "MOUNTPOINT", "INTR", "TTY")
_CLOCK = r"\d\d?[:.]\d\d[:.]\d\d|\d\d?[時时시] ?\d\d[分분] ?\d\d[秒초]"
_SADF_HEADER = "# hostname;interval;timestamp;"


class Row(NamedTuple):
    """One interval of one table."""

    time: str  # Of the interval's end, as printed: with `sadf -U`, seconds since 1970.
    interval_s: float | None  # Only sadf prints it.
    kind: str | None  # "CPU", "DEV", "IFACE"; None in a table such as memory's.
    item: str | None  # "all", "0", "sda", "eth0"
    values: dict[str, float | None]  # By heading: "%idle", "rkB/s", "rxkB/s".


class Rows:
    """Turns lines into rows, passing over averages, restarts and a row that was cut off."""

    def __init__(self) -> None:
        self.columns: list[str] = []
        self._sadf = False
        self._width = 0  # Words after the time, with AM or PM.

    def feed(self, line: str) -> Row | None:
        if _SADF_HEADER in line:
            self._sadf = True
            self.columns = line.split(_SADF_HEADER)[1].strip().split(";")
            return None
        if not line.endswith("\n") and not re.search(r"[.,]\d\d\Z", line):
            return None
        return self._sadf_row(line) if self._sadf else self._sar_row(line)

    def _sadf_row(self, line: str) -> Row | None:
        cells = line.strip().split(";")
        if len(cells) != len(self.columns) + 3:
            return None
        interval_s = to_reading(cells[1])
        if not interval_s or interval_s < 0:  # A restart or a comment.
            return None
        return self._row(cells[2], interval_s, cells[3:])

    def _sar_row(self, line: str) -> Row | None:
        words = line.split()
        if not words or "RESTART" in words:
            return None
        times = list(re.finditer(_CLOCK, line))  # The row's own is the last.
        after = line[times[-1].end() :].split() if times else []
        if not any(map(str.isdigit, words[-1])) and re.search(r"%\w|/s\b|\bkb|\bCPU\b", line):
            # The headings follow the time, which takes one word or more, or the word for average.
            self._width = len(after)
            while after and re.fullmatch(r"(?!CPU|DEV|TTY)[A-Z]{2,4}|[ap]\.?m\.?|\W+", after[0]):
                del after[0]  # AM, PM or a time zone.
            self.columns = after
            return None
        count = len(self.columns)
        # The word for average is translated, so a sample is known by its time instead.
        if not count or len(after) != self._width or after[0].endswith(":"):
            return None
        return self._row(" ".join([times[-1][0], *after[:-count]]), None, after[-count:])

    def _row(self, time: str, interval_s: float | None, cells: list[str]) -> Row:
        named = dict(zip(self.columns, cells))
        kind = next((name for name in _ITEMS if name in named), None)
        item = named.pop(kind) if kind else None
        if kind == "CPU" and item in ("-1", "tous", "alle", "todos", "все"):
            item = "all"
        values = {name: to_reading(cell.rstrip("%")) for name, cell in named.items()}
        return Row(time, interval_s, kind, item, values)


def rows(lines: Iterable[str]) -> Iterator[Row]:
    """The rows of every table, from lines that keep their newlines, as an open file's do."""
    return filter(None, map(Rows().feed, lines))


class Reader(Format):
    ID = "sar"
    MARKERS = ("%idle",)

    def __init__(self) -> None:
        self._rows = Rows()
        self._busy = Mean()

    def feed(self, text: str) -> None:
        if "%idle" not in self._rows.columns and not holds(text, "%idle"):
            return
        for line in text.splitlines(keepends=True):
            row = self._rows.feed(line)
            idle = row.values.get("%idle") if row and row.kind == "CPU" else None
            if row and row.item and idle is not None and 0 <= idle <= 100:
                self.recognised |= row.item.isdigit() or row.item.isalpha()
                if row.item.isalpha():  # All the cores together, in any language.
                    self._busy.add(100 - idle)

    def figures(self) -> Figures:
        if not self._busy.count:
            reason = Reason("not_reported", "it has rows for single cores only", "sar -u")
            return {"mean_cpu_percent": reason}
        return {"mean_cpu_percent": self._busy.mean()}
