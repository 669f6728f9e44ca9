"""`perf stat` with RAPL events: its report, and its `-x` and `-j` forms."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Format, Match
from rigbench.logs.numbers import ANY_NUMBER, SPACED, Mean, to_decimal, to_reading
from rigbench.logs.search import holds
from rigbench.model.reason import Reason

_TITLE = "Performance counter stats for"
_ELAPSED_WORD = " seconds time elapsed"
_EVENT_WORD = "power/energy-"
_METRICS = {"pkg": "package_energy_j", "ram": "dram_energy_j"}
_UNCOUNTED = r"<not \w+>"
_EVENT = r"power/energy-(pkg|ram)/"
_ENERGY = (
    # Joules have two decimals, which tells them from the fields before, even with `-x,`.
    rf"({_UNCOUNTED}|(?<!\d)\d{{1,18}}[.,]\d\d)[,;|\t](?:Joules)?[,;|\t]{_EVENT}",
    rf"({_UNCOUNTED}|(?<![\w:.,]){SPACED}|{ANY_NUMBER})\s+(?:Joules\s+)?{_EVENT}",
    rf'"counter-value" ?: "([^"]{{1,40}})", "unit" ?: "\w*", "event" ?: "{_EVENT}',
)
_ELAPSED = rf"({ANY_NUMBER})(?: \+- +\S+)? seconds time elapsed"


class Reader(Format):
    ID = "perf-stat"
    MARKERS = (_TITLE, _EVENT_WORD, _ELAPSED_WORD)

    def __init__(self) -> None:
        self._block: dict[str, float | None] = {}  # The report being read, summed over sockets.
        self._titled = False
        self._asked: set[str] = set()
        self._sums = {event: Mean() for event in _METRICS}
        self._with_energy = Mean()  # Seconds of each finished report.
        self._without_energy = Mean()

    def feed(self, text: str) -> None:
        if not holds(text, *self.MARKERS):
            return
        for line in text.splitlines():
            if _TITLE in line:
                # Drops a report that was cut off, and intervals that this one sums up.
                self._block, self._titled = {}, True
            elif _EVENT_WORD in line:
                self._read_energy(line)
            elif _ELAPSED_WORD in line and (elapsed := re.search(_ELAPSED, line)):
                self._finish_block(to_decimal(elapsed[1]))

    def _read_energy(self, line: str) -> None:
        match = next(filter(None, (re.search(pattern, line) for pattern in _ENERGY)), None)
        if match:
            self._asked.add(match[2])
            joules, before = to_reading(match[1]), self._block.get(match[2], 0.0)
            self._block[match[2]] = None if joules is None or before is None else before + joules

    def _finish_block(self, seconds: float) -> None:
        has_package = self._block.get("pkg") is not None
        if has_package and not self._sums["pkg"].count:  # Drop earlier reports, of DRAM alone.
            self._sums, self._with_energy = {event: Mean() for event in _METRICS}, Mean()
        has_memory_alone = self._block.get("ram") is not None and not self._sums["pkg"].count
        if has_package or has_memory_alone:
            self._with_energy.add(seconds)
            for event, joules in self._block.items():
                self._sums[event].add(joules)
        elif self._titled:
            self._without_energy.add(seconds)
        self._block = {}

    def match(self) -> Match:
        found = self._block or self._with_energy.count or self._without_energy.count
        return Match.YES if found else Match.NO

    def figures(self) -> Figures:
        untimed_energy = any(self._block.values())
        others_s = None if untimed_energy else self._without_energy.total()
        energies = {name: self._joules(event) for event, name in _METRICS.items()}
        return {**energies, "elapsed_s": self._with_energy.total() or others_s}

    def _joules(self, event: str) -> float | Reason | None:
        reports, joules = self._with_energy.count, self._sums[event]
        if 0 < joules.count < reports:
            return Reason("incomplete_log", "only some of the runs in this file counted it")
        total = joules.total() if reports else self._block.get(event)  # `-x` ends no report.
        if total is None and event in self._asked:
            text = f"perf did not count power/energy-{event}/; it needs -a, root and RAPL"
            return Reason("not_measured", text)
        return total
