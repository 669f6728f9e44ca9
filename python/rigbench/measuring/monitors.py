"""Starting and stopping the extra observers that a spec asks for."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rigbench.linux.process_tree import cpu_s_of
from rigbench.model import plausible
from rigbench.model.reading import Value, split
from rigbench.model.reason import Reason
from rigbench.model.records import Metrics
from rigbench.monitors import create
from rigbench.monitors.base import HasProcesses, Monitor, MonitorResult
from rigbench.store import layout


class Monitors:
    """A monitor may be a user's own code, so whatever it raises is a reason, not a failure."""

    def __init__(self, wanted: Sequence[str | Monitor], folder: Path | None, interval_s: float):
        self._wanted, self._folder, self._interval_s = wanted, folder, interval_s
        self._running: list[tuple[str, Monitor]] = []
        self._starting_cpu_s = 0.0
        self.metrics: Metrics = {}
        self.missing: dict[str, Reason] = {}

    def start(self) -> None:
        if not self._wanted or not self._folder:
            return
        (self._folder / layout.MONITORS).mkdir(exist_ok=True)
        for each in self._wanted:
            name = each if isinstance(each, str) else type(each).__name__
            try:
                monitor = create(each) if isinstance(each, str) else each
                monitor.start(self._folder / layout.MONITORS, self._interval_s)
                self._running.append((name, monitor))
            except Exception as error:
                self.missing[f"monitor_{name}"] = Reason("unreadable", f"it did not start: {error}")
        self._starting_cpu_s = self.cpu_s()

    def cpu_s(self) -> float:
        """Used by their programs since `start` returned."""
        pids: set[int] = set()
        for _, monitor in self._running:
            with suppress(Exception):
                pids |= monitor.pids() if isinstance(monitor, HasProcesses) else set()
        return max(cpu_s_of(pids) - self._starting_cpu_s, 0.0)

    def stop(self, opened: float, closed: float) -> None:
        while self._running:
            name, monitor = self._running.pop(0)
            try:
                result = monitor.stop(opened, closed)
                readings = result.metrics.items()
                metrics, missing = split({str(k): _checked(str(k), v) for k, v in readings})
                self.metrics.update(metrics)
                self.missing.update(missing)
                # A user's result need not be a MonitorResult, and so may have no codes.
                codes = result.missing_codes if isinstance(result, MonitorResult) else {}
                for key, text in result.missing.items():
                    self.missing[str(key)] = Reason(codes.get(key, "unknown"), str(text))
            except Exception as error:
                self.missing[f"monitor_{name}"] = Reason("unreadable", f"it failed: {error}")


def _checked(name: str, value: float | None) -> Value:
    if value is None:
        return Reason("not_reported", "the monitor gave no value")
    try:
        number = value if type(value) is int else float(value)
        return plausible.by_unit(name).check(number, "the monitor")
    except (TypeError, ValueError, OverflowError):
        return Reason("bad_value", "the monitor gave something other than a number")
