"""Starting and stopping the extra observers that a spec asks for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rigbench.results import layout
from rigbench.results.records import Metrics
from rigbench.sensors.process_tree import cpu_s_of

if TYPE_CHECKING:
    from rigbench.sensors.monitors.base import Monitor


class Monitors:
    """A monitor may be a user's own code, so whatever it raises is a reason, not a failure."""

    def __init__(self, wanted: Sequence[str | Monitor], folder: Path | None, interval_s: float):
        self._wanted, self._folder, self._interval_s = wanted, folder, interval_s
        self._running: list[tuple[str, Monitor]] = []
        self.metrics: Metrics = {}
        self.missing: dict[str, str] = {}

    def start(self) -> None:
        if not self._wanted or not self._folder:
            return
        from rigbench.sensors.monitors import create

        (self._folder / layout.MONITORS).mkdir(exist_ok=True)
        for each in self._wanted:
            name = each if isinstance(each, str) else type(each).__name__
            try:
                monitor = create(each) if isinstance(each, str) else each
                monitor.start(self._folder / layout.MONITORS, self._interval_s)
                self._running.append((name, monitor))
            except Exception as error:
                self.missing[f"monitor_{name}"] = f"it did not start: {error}"

    def cpu_s(self) -> float:
        pids: set[int] = set()
        for _, monitor in self._running:
            with suppress(Exception):
                pids |= getattr(monitor, "pids", set)()
        return cpu_s_of(pids)

    def stop(self, opened: float, closed: float) -> None:
        while self._running:
            name, monitor = self._running.pop(0)
            try:
                result = monitor.stop(opened, closed)
                self.metrics.update(result.metrics)
                self.missing.update(result.missing)
            except Exception as error:
                self.missing[f"monitor_{name}"] = f"it failed: {error}"
