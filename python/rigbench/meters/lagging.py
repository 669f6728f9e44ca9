"""Power meters that answer at once, but with the mean of a short time that has passed."""

from __future__ import annotations

from rigbench.meters.inside import InsideReadings, InsideRecording, Reading
from rigbench.meters.power import PowerMeter, PowerRecording

_SHORTEST_POLL_S = 0.1  # Most of the sampler's cost is in waking, so it seldom wakes more often.


class LaggingPowerMeter(PowerMeter):
    """A reading is a mean over up to `refresh_s`, which ended up to `refresh_s` ago."""

    def start(self) -> PowerRecording:
        recording = _LaggingRecording(self)
        recording.poll()
        return recording


class _LaggingRecording(InsideRecording, PowerRecording):
    def __init__(self, meter: LaggingPowerMeter) -> None:
        super().__init__(meter, meter.read_watts)
        # Never longer than the period, or some of its means would go unread.
        self.period_s = min(max(meter.refresh_s / 2, _SHORTEST_POLL_S), meter.refresh_s)
        self._inside = InsideReadings(meter)

    def _add(self, watts: float, now: float) -> float | None:
        if (sound_w := super()._add(watts, now)) is not None:
            self._inside.add(Reading(now - 2 * self.meter.refresh_s, now, now, self._integrated_j))
        return sound_w
