"""NVIDIA's nccl-tests, and its port rccl-tests: the table, and the file of `-J`."""

from __future__ import annotations

import re

from rigbench.logs.format import FIRST_FORMATS, Figures, Format
from rigbench.logs.numbers import ANY_NUMBER, NUMBER, to_decimal
from rigbench.logs.search import PREFIX, holds, matching_lines
from rigbench.model.reason import Reason

_HEADER = r" type +[a-z ]{0,80}algbw +busbw"
_CELL = r"(?:-?\d{1,20}(?:[.,]\d{1,9})?(?:e[-+]\d{1,3})?|-?nan|inf|N/A)(?![-:\d])"
# The columns between the type and the times vary with the collective and the version.
_ROW = (
    r"(?<![^\s:\]])(?P<size>\d{1,18}) +\d{1,18} +"
    r"(?:u?int\d*|char|half|b?float\d*|double|fp?8\w*)(?: +(?!nan|inf)[a-z]+)?"
    rf"(?P<cells>(?:[ \t]+{_CELL}){{0,17}})"
)
# NCCL's own messages can break into a row, whose results then follow on a line of their own.
_REST_OF_ROW = rf"{PREFIX}({_CELL}(?:[ \t]+{_CELL}){{3,15}}) *\n"
_MPI_TAG = r"\[\d+,\d+\]<stdout>:"  # Open MPI puts it before each piece of a row.
_AVERAGE = rf"Avg bus bandwidth *: +({NUMBER})"
_WRONG = r"Out of bounds values *: +(\d{1,18}) "
_JSON_ROW = (
    r'"size": ?(\d{1,18}),[^{}]{0,400}"out_of_place": ?\{[^{}]{0,80}?'
    rf'"alg_bw": ?"?({ANY_NUMBER})"?,\s*"bus_bw": ?"?({ANY_NUMBER})"?,\s*"nwrong": ?(\w)'
)
_JSON_AVERAGE = rf'"average_bus_bandwidi?th": ?\{{\s*"bandwidi?th": ?"?({ANY_NUMBER})"?,'
_JSON_WRONG = r'"out_of_bounds": ?\{\s*"count": ?(\d{1,18}),'
_EACH_PLACE = 4  # Columns: the time, two bandwidths and the errors.


class Reader(Format):
    ID = "nccl-tests"
    MARKERS = (" busbw", "Avg bus bandwidth", '"bus_bw"')
    gives_way_to = FIRST_FORMATS

    def __init__(self) -> None:
        self._start_run()

    def _start_run(self) -> None:
        self._largest: tuple[int, float, float] | None = None
        self._broken_size: int | None = None
        self._is_checked = False
        self._average: float | None = None
        self._wrong: int | None = None

    def feed(self, text: str) -> None:
        is_running = self.recognised and self._average is None
        if is_running or re.search(_HEADER, text) or holds(text, "Avg bus bandwidth"):
            for _, line in matching_lines(text, r"[ \t]\d|bus"):
                self._read_line(re.sub(_MPI_TAG, " ", line[:2000]))
        for row in re.finditer(_JSON_ROW, text):
            self._keep(int(row[1]), row[2], row[3], checked=row[4] != "n")
            self.recognised = True
        if average := re.search(_JSON_AVERAGE, text):
            self._average = to_decimal(average[1])
        if wrong := re.search(_JSON_WRONG, text):
            self._wrong = int(wrong[1])

    def _read_line(self, line: str) -> None:
        if re.search(_HEADER, line):
            self._start_run()  # Of several runs in one file, the last counts.
            self.recognised = True
        elif average := re.search(_AVERAGE, line):
            self._average, self.recognised = to_decimal(average[1]), True
        elif wrong := re.search(_WRONG, line):
            self._wrong = int(wrong[1])
        elif row := re.search(_ROW, line):
            cells = row["cells"].split()
            self._broken_size = int(row["size"]) if len(cells) < _EACH_PLACE else None
            # One more than a multiple of four begins with the root.
            has_root = len(cells) % _EACH_PLACE
            is_whole = line.endswith("\n") or len(cells) > 2 * _EACH_PLACE
            if is_whole and self._broken_size is None and has_root <= 1:
                self._read_cells(int(row["size"]), cells[has_root:])
        elif self._broken_size is not None and (rest := re.fullmatch(_REST_OF_ROW, line)):
            self._read_cells(self._broken_size, rest[1].split())
            self._broken_size = None

    def _read_cells(self, size: int, cells: list[str]) -> None:
        if "N/A" not in cells[1:3]:
            self._keep(size, cells[1], cells[2], checked=cells[3] != "N/A")

    def _keep(self, size: int, algorithm: str, bus: str, checked: bool) -> None:
        if self._average is not None:  # A later run, without its header.
            self._start_run()
        self._is_checked = checked
        if not self._largest or size >= self._largest[0]:
            self._largest = size, to_decimal(algorithm), to_decimal(bus)

    def figures(self) -> Figures:
        size, algorithm, bus = self._largest or (None, None, None)
        unfinished = Reason("incomplete_log", "the run has no `Avg bus bandwidth` line")
        return {
            "avg_bus_bandwidth_gb_s": unfinished if self._average is None else self._average,
            "largest_size_bytes": size,
            "largest_size_bus_bandwidth_gb_s": bus,
            "largest_size_alg_bandwidth_gb_s": algorithm,
            # With the check turned off it prints 0 all the same.
            "wrong_values": self._wrong if self._is_checked or self._wrong else None,
        }
