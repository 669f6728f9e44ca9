"""Power meters that answer at once, but with the mean of a short time that has passed."""

from __future__ import annotations

from collections.abc import Sequence

from rigbench.meters.base import Mark
from rigbench.meters.inside import InsideReadings, Reading
from rigbench.meters.power import PowerMeter, PowerRecording
from rigbench.model.reading import Value

_SHORTEST_POLL_S = 0.05


class LaggingPowerMeter(PowerMeter):
    """A reading is a mean over up to `refresh_s`, which ended up to `refresh_s` ago."""

    def start(self) -> PowerRecording:
        recording = _LaggingRecording(self)
        recording.poll()
        return recording


class _LaggingRecording(PowerRecording):
    def __init__(self, meter: LaggingPowerMeter) -> None:
        super().__init__(meter, meter.read_watts)
        self.period_s = max(meter.refresh_s / 2, _SHORTEST_POLL_S)  # So that no mean goes unread.
        self._inside = InsideReadings(meter)

    def mark(self, moment: float) -> Mark:
        self._inside.note_edge(moment)
        return Mark(moment, 0.0)

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        return self._faults.within(begin.moment, end.moment) or self._inside.energy_j(begin, end)

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        return self._inside.by_interval_j(marks)

    def shortest_span_s(self, seconds: float) -> float:
        return self._inside.shortest_span_s(seconds)

    def _add(self, watts: float, now: float) -> float | None:
        if (sound_w := super()._add(watts, now)) is not None:
            self._inside.add(Reading(now - 2 * self.meter.refresh_s, now, now, self._integrated_j))
        return sound_w
