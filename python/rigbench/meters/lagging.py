"""Power meters that answer at once, but with the mean of a short time that has passed."""

from __future__ import annotations

import math
import time

from rigbench.meters.base import Mark
from rigbench.meters.inside import InsideReadings, InsideRecording, Reading
from rigbench.meters.power import PowerMeter, PowerRecording

_SHORTEST_POLL_S = 0.1  # Most of the sampler's cost is in waking, so it seldom wakes more often.
_EARLY_PERIODS, _EARLY_POLLS_A_PERIOD = 50, 5
_MOST_EARLY_EDGES = 16  # Or a phase for each step of a loop would keep the sampler busy.


class LaggingPowerMeter(PowerMeter):
    """A reading is a mean over up to `refresh_s`, which ended up to `refresh_s` ago."""

    def start(self) -> PowerRecording:
        recording = _LaggingRecording(self)
        recording.poll()
        return recording


class _LaggingRecording(InsideRecording, PowerRecording):
    """A change of load is timed only to a poll, which is a large part of a short span.

    So polls are more frequent early in a span, until it is too long for one of them to matter.
    """

    def __init__(self, meter: LaggingPowerMeter) -> None:
        super().__init__(meter, meter.read_watts)
        # Never longer than the period, or some of its means would go unread.
        self.period_s = min(max(meter.refresh_s / 2, _SHORTEST_POLL_S), meter.refresh_s)
        self._inside = InsideReadings(meter)
        self._early_s, self._edges = _EARLY_PERIODS * meter.refresh_s, 0
        self._early_until = time.monotonic() + self._early_s

    def poll(self, for_row: bool = False) -> float | None:
        watts = super().poll(for_row)
        self._plan_extra_poll()
        return watts

    def mark(self, moment: float) -> Mark:
        self._edges += 1
        if self._edges <= _MOST_EARLY_EDGES:
            self._early_until = max(self._early_until, moment + self._early_s)
            self._plan_extra_poll()
        return super().mark(moment)

    def _plan_extra_poll(self) -> None:
        due = time.monotonic() + self.meter.refresh_s / _EARLY_POLLS_A_PERIOD
        self.extra_poll_at = due if due < self._early_until else math.inf

    def _add(self, watts: float, now: float) -> float | None:
        if (sound_w := super()._add(watts, now)) is not None:
            self._inside.add(Reading(now - 2 * self.meter.refresh_s, now, now, self._integrated_j))
        return sound_w
