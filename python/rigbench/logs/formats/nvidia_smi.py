"""`nvidia-smi --query-gpu` as CSV, with or without header and units, and `nvidia-smi dmon`."""

from __future__ import annotations

import csv
import re

from rigbench.logs.format import Figures, Format, Match
from rigbench.logs.numbers import ANY_NUMBER, Mean, to_reading
from rigbench.logs.search import PREFIX, holds
from rigbench.model.reason import Reason

# Each in order of preference.
_POWER = ("power.draw", "power.draw.average", "power.draw.instant", "pwr")
_UTILIZATION = ("utilization.gpu", "sm")
_CSV_WORDS = tuple(
    case(name)
    for name in ("power.draw", "utilization.gpu")
    for case in (str.lower, str.upper, str.title)
)
_HEADER_WORDS = (*_CSV_WORDS, "# gpu ", "#Date ", "#Time ")
_ROW_WORDS = (" W\n", " W,", "[N/A]\n")
_DMON_HEADER = r"# ?((?:Date +)?(?:Time +)?gpu +\w.*)"
# Another query's header matters too: its rows must not pass for those of the one before.
_FIELD_WORDS = ("power.", "utilization.", "memory.", "temperature.", "clocks.", "fan.")
_FIELD = rf"(?:enforced\.)?(?:{'|'.join(map(re.escape, _FIELD_WORDS))})[a-z_.]+"
_LIKE_A_ROW = r"\d (?:W|%)(?:,|$)|^[\d.,:/-]{1,30}(?:[ \t;,]+[\d.:/-][\d.,:/-]{0,30}){2}"
_WATTS = r"(\d{1,5}[.,]\d\d) W"
_NO_READING = r"\[?(?:N/A|Not Supported|Unknown Error|GPU is lost|Insufficient Permissions)\]?"
_OTHER_CELL = rf"\d+(?: (?:%|MiB|MHz))?|P\d+|GPU-\S+|\d{{4}}/\d\d/\d\d \S+|{_NO_READING}"


class Reader(Format):
    ID = "nvidia-smi"
    MARKERS = (*_HEADER_WORDS, *_ROW_WORDS)

    def __init__(self) -> None:
        self._columns: list[str] = []
        self._separator: str | None = None  # None in dmon's output, which blanks separate.
        self._dmon_width = 0
        self._named = False  # Some header named power or utilisation.
        self._has_units = False  # The rows under this header carry theirs.
        self._skipped = 0
        self._power = Mean()
        self._utilization = Mean()
        self._rows = 0
        self._lines = 0
        self._unnamed: set[str] = set()  # Units of columns that only a header could name.

    def feed(self, text: str) -> None:
        self._lines += text.count("\n") - text.count("\n\n")
        headed = holds(text, *_HEADER_WORDS, *_FIELD_WORDS)
        bare_rows = text.endswith(" W") or holds(text, *_ROW_WORDS)
        if not (headed or bare_rows or self._columns):
            return
        if not (headed or self._columns) and self._read_watts_alone(text):
            return
        prefix = re.compile(PREFIX)
        for line in text.splitlines(keepends=True):
            body = prefix.sub("", line, count=1)
            if headed and self._read_header(body):
                continue
            rows = self._rows
            if not self._columns:
                self._read_bare_row(body.strip())
            elif self._separator:
                self._read_csv_row(body, self._separator)
            else:
                self._read_dmon_row(body)
            if self._rows == rows and body.endswith("\n"):
                self._skipped += bool(re.search(_LIKE_A_ROW, body[:1000]))

    def _read_watts_alone(self, text: str) -> bool:
        """Ten times as quick as row by row, for the commonest log: nothing but `27.84 W` lines."""
        rows = re.findall(r"(?m)^(\d{1,5}\.\d\d) W\n", text)
        if len(rows) != text.count("\n") or not text.endswith("\n"):
            return False
        self._rows += len(rows)
        self._power.add_all(list(map(float, rows)))
        return True

    def _read_header(self, line: str) -> bool:
        if dmon := re.match(_DMON_HEADER, line):
            separator, columns = None, dmon[1].split()
        elif any(word in line for word in _CSV_WORDS) or re.search(_FIELD, line):
            separator = max(",;\t", key=line.count)
            columns = [cell.partition(" [")[0].lower() for cell in _cells(line, separator)]
            if "--" in line or not any(re.fullmatch(_FIELD, name) for name in columns):
                return False  # The command line, echoed, or a message.
        else:
            return False
        if line.endswith("\n"):
            is_pmon = not separator and "pid" in columns  # Its rows are processes, not GPUs.
            self._separator, self._columns = separator, ["pid"] if is_pmon else columns
            self._named |= bool({*_POWER, *_UTILIZATION} & set(self._columns))
            self._has_units = False
        return True

    def _read_csv_row(self, line: str, separator: str) -> None:
        # nvidia-smi's own separator comes first, as it does not split at decimal commas.
        cells = line.strip().split(", ")
        decimal_commas = len(cells) > 1 and re.search(r"\d,\d", line)
        if (len(cells) != len(self._columns) and not decimal_commas) or '"' in line:
            cells = _cells(line, separator)
        if len(cells) != len(self._columns):
            return
        whole = line.endswith("\n") or re.search(r"(?:[W%\]]|[.,]\d\d)\Z", line)
        if whole or self._columns[-1] not in (*_POWER, *_UTILIZATION):
            self._add(dict(zip(self._columns, cells)))

    def _read_dmon_row(self, line: str) -> None:
        cells, width = line.split(), len(line.rstrip())
        whole = line[-1:].isspace() or width == self._dmon_width  # Cells are aligned right.
        if whole and len(cells) == len(self._columns) and cells[0][0].isdigit():
            self._dmon_width = width
            self._add(dict(zip(self._columns, cells)))

    def _add(self, row: dict[str, str]) -> None:
        is_row = False
        optional = "" if self._has_units else "?"  # A bare number among watts is another program's.
        for names, mean, unit in (
            (_POWER, self._power, "W"),
            (_UTILIZATION, self._utilization, "%"),
        ):
            cell = next((row[name] for name in names if name in row), "")
            if number := re.fullmatch(rf"({ANY_NUMBER}) ?({unit}{optional})", cell):
                mean.add(to_reading(number[1]))
                self._has_units |= bool(number[2])
            is_row = is_row or bool(number or re.fullmatch(f"-|{_NO_READING}", cell))
        self._rows += is_row

    def _read_bare_row(self, line: str) -> None:
        cells = line.split(", ")
        watts = [match[1] for cell in cells if (match := re.fullmatch(_WATTS, cell))]
        others = sum(bool(re.fullmatch(_OTHER_CELL, cell)) for cell in cells)
        if not watts:
            self._rows += bool(re.fullmatch(_NO_READING, line))
        elif others or len(watts) == len(cells) or re.search("NVIDIA|Tesla|GeForce|Quadro", line):
            self._rows += 1
            if len(watts) == 1:
                self._power.add(to_reading(watts[0]))
            else:
                self._unnamed.add("W")
            if " %" in line:
                self._unnamed.add("%")

    def match(self) -> Match:
        if not self._rows or not (self._named or self._power.count or self._unnamed):
            return Match.NO
        # Without a header, a few lines of watts in another program's output prove nothing.
        return Match.YES if self._named or 2 * self._rows > self._lines else Match.MAYBE

    def figures(self) -> Figures:
        skipped = Reason(
            "incomplete_log",
            f"the means leave out {self._skipped} that are damaged, "
            "or that no header above them names as power or utilisation",
        )
        return {
            "mean_power_w": self._mean(self._power, _POWER, "W"),
            "mean_gpu_util_percent": self._mean(self._utilization, _UTILIZATION, "%"),
            "readings": self._rows if self._power.count or self._utilization.count else None,
            "rows": skipped if self._skipped else None,
        }

    def _mean(self, readings: Mean, names: tuple[str, ...], unit: str) -> float | Reason | None:
        if unit in self._unnamed:
            text = f"only a header tells which column in {unit} it is; drop `noheader`"
            return Reason("incomplete_log", text)
        if not readings.count and set(names) & set(self._columns):
            return Reason("not_measured", f"every reading of {names[0]} is N/A")
        return readings.mean()


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # A field of over 128 KB.
        return []
    return [cell.strip() for cell in cells]
