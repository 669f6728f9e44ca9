"""The quick way to a monitor of one's own: a function that returns a reading."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from rigbench.model import plausible
from rigbench.model.reason import Reason
from rigbench.monitors.base import MonitorResult
from rigbench.monitors.poller import Poller
from rigbench.monitors.timeline import Timeline, result
from rigbench.store.layout import folder_name


class Gauge:
    """Calls `read` at the sampling interval, and gives its mean over time as the metric `name`."""

    def __init__(self, name: str, read: Callable[[], float]) -> None:
        self._name, self._read, self._bounds = name, read, plausible.by_unit(name)

    def start(self, folder: Path, interval_s: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._path = folder / f"{folder_name(self._name)}.csv"
        self._poller = Poller(self._checked_reading, interval_s)

    def stop(self, opened: float, closed: float) -> MonitorResult:
        readings = self._poller.finish()
        with Timeline(self._path, [self._name], opened, closed) as timeline:
            earlier = None
            for moment, value in readings:
                timeline.write(moment, [value])
                if earlier and (seconds := min(moment, closed) - max(earlier[0], opened)) > 0:
                    timeline.add(self._name, (earlier[1] + value) / 2, seconds)
                earlier = moment, value
        if error := self._poller.error:
            return result([self._name], {}, Reason("unreadable", f"its function failed: {error!r}"))
        too_short = Reason("too_short", "no reading was taken in time")
        return result([self._name], timeline.means(), too_short)

    def _checked_reading(self) -> float:
        value = float(self._read())
        if not self._bounds.holds(value):
            raise ValueError(f"it returned {value}, which is impossible")
        return value
