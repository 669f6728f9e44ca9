"""Putting a monitor's readings on the trial's timeline, and averaging them over its window."""

from __future__ import annotations

import csv
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rigbench.model.plausible import Bounds
from rigbench.model.reading import Value, split
from rigbench.model.reason import Reason, gaps
from rigbench.monitors.base import MonitorResult
from rigbench.store.cells import text_cell

# An interval's edges are known to some milliseconds only, so "inside" needs a little slack.
_LEAST_SHARE_INSIDE = 0.9


class Timeline(AbstractContextManager["Timeline"]):
    """A CSV file whose `time_s` is that of samples.csv, and time-weighted means beside it."""

    def __init__(self, path: Path, columns: Sequence[str], opened: float, closed: float) -> None:
        self._file = path.open("w", encoding="utf-8", errors="replace", newline="")
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._writer.writerow(["time_s", *map(text_cell, columns)])
        self._opened, self._closed = opened, closed
        self._sums: dict[str, float] = defaultdict(float)
        self._seconds: dict[str, float] = defaultdict(float)
        self.impossible: dict[str, Reason] = {}  # By metric: why it has no mean.

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def write(self, moment: float, cells: Sequence[object]) -> None:
        self._writer.writerow([f"{moment - self._opened:.3f}", *map(text_cell, cells)])

    def holds(self, began: float, ended: float) -> bool:
        """An interval that straddles an edge would mix the workload with what surrounds it."""
        inside_s = min(ended, self._closed) - max(began, self._opened)
        return inside_s >= _LEAST_SHARE_INSIDE * (ended - began) > 0

    def checked(
        self, name: str, value: float | None, bounds: Bounds, *, counts: bool = True
    ) -> float | None:
        """None for an impossible value, which also voids the mean that it `counts` for."""
        if value is not None and counts and not bounds.holds(value):
            self.impossible.setdefault(name, bounds.why_not(value, "the monitor"))
        return bounds.or_none(value)

    def add(self, name: str, value: float | None, seconds: float) -> None:
        if value is not None:
            self._sums[name] += value * seconds
            self._seconds[name] += seconds

    def means(self) -> dict[str, float]:
        sums = self._sums.items()
        return {name: s / self._seconds[name] for name, s in sums if name not in self.impossible}


def result(names: Sequence[str], found: Mapping[str, Value], otherwise: Reason) -> MonitorResult:
    """Every name gets its value, or null and a reason."""
    metrics, reasons = split({name: found.get(name, otherwise) for name in names})
    return MonitorResult(metrics, **gaps(reasons))
