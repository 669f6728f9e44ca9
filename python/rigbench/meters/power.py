"""Meters that give watts, whose energy is their power integrated over time."""

from __future__ import annotations

import math
import time
from abc import abstractmethod
from collections.abc import Callable

from rigbench.meters.base import Mark, Meter, Method, Recording, reason_for
from rigbench.model import plausible
from rigbench.model.reading import Track, Value, because
from rigbench.model.reason import Reason

_LONGEST_DELAY_S = 3.0  # Of the sampler, between two sound readings.
BRIDGED_PERIODS = 2.5  # Failed or impossible readings are interpolated over for this long.
_SHORTEST_PERIOD_S = 0.1
FINAL_CODES = ("unsupported", "device_lost")  # A meter that fails so is read no more.


def why_impossible(meter: Meter, watts: float) -> Reason | None:
    if 0 < watts <= meter.most_watts:  # A device that is on draws more than 0 W.
        return None
    return plausible.Bounds(0, meter.most_watts, " W").why_not(watts, f"{meter.name}'s power")


def no_reading(meter: Meter, reason: Reason) -> Reason:
    return because(f"{meter.name} gave no power reading", reason)


class PowerMeter(Meter):
    @abstractmethod
    def read_watts(self) -> float:
        """May raise. The codes `unsupported` and `device_lost` end a window's readings."""

    def check(self) -> Reason | None:
        recording = self.start()
        return recording.problem and recording.explained(recording.problem)

    def start(self) -> PowerRecording:
        recording = PowerRecording(self, self.read_watts)
        recording.poll()
        return recording


class PowerRecording(Recording):
    """The trapezoid rule. A span is null if it overlaps a long gap between sound readings."""

    _LEAST_PERIODS = 2  # In a span that has a figure.

    def __init__(self, meter: Meter, read_watts: Callable[[], float]) -> None:
        self.meter, self._read_watts, self._ceiling_w = meter, read_watts, meter.most_watts
        self.period_s = max(meter.refresh_s, _SHORTEST_PERIOD_S)
        self.problem: Reason | None = None  # Of the latest reading.
        self._stopped: Reason | None = None  # Why it is read no more.
        self._impossible_at = -math.inf  # When the latest such reading came.
        self._bridge_s = BRIDGED_PERIODS * self.period_s
        self._longest_gap_s = max(_LONGEST_DELAY_S, self._bridge_s)
        self._has_gap = False  # The next sound reading must call `_end_gap`.
        self._faults = plausible.Faults()
        self._watts: float | None = None
        self._least_w, self._most_w = math.inf, 0.0
        self._integrated_j, self._read_at = 0.0, time.monotonic()
        self._integral = Track()
        self._integral.points.append((self._read_at, 0.0))

    def poll(self, for_row: bool = False) -> float | None:
        if self._stopped:
            return None
        try:
            return self._add(self._read_watts(), time.monotonic())
        except Exception as error:
            self._fail(reason_for(error))
            return None

    def close(self) -> None:
        if self.problem:
            self._faults.add(self._read_at, math.inf, self.explained(self.problem))

    def mark(self, moment: float) -> Mark:
        return Mark(moment, self._integral.at(moment))

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        if fault := self._faults.within(begin.moment, end.moment):
            return fault
        joules, least_s = end.joules - begin.joules, self._LEAST_PERIODS * self.meter.refresh_s
        if end.moment - begin.moment - begin.paused_s < least_s or joules <= 0:
            return Reason("too_short", f"{self.meter.name} needs a span of {least_s:g} s or more")
        return joules

    def method(self, begin: Mark, end: Mark) -> Method:
        return "power"

    def explained(self, reason: Reason) -> Reason:
        return reason if reason is self.impossible else no_reading(self.meter, reason)

    def _add(self, watts: float, now: float) -> float | None:
        # The comparison spares a call for each GPU at each sample.
        if not 0 < watts <= self._ceiling_w and (why := why_impossible(self.meter, watts)):
            self.impossible, self._impossible_at = why, now
            self._fail(why)
            return None
        since, before = self._read_at, self._watts or watts
        self._integrated_j += (before + watts) / 2 * (now - since)
        self._integral.points.append((now, self._integrated_j))
        self._watts, self._read_at = watts, now
        if self._has_gap or now - since > self._longest_gap_s:
            self._end_gap(since, now)
            self.problem, self._has_gap = None, False
        if watts < self._least_w:
            self._least_w = watts
        if watts > self._most_w:
            self._most_w = watts
        return watts

    def _fail(self, reason: Reason) -> None:
        self.problem, self._has_gap = reason, True
        if reason.code in FINAL_CODES:
            self._stopped = reason

    def _end_gap(self, since: float, until: float) -> None:
        if until - since > self._bridge_s:
            self._faults.add(since, until, self.explained(self._why_gap(until - since)))

    def _why_gap(self, seconds: float) -> Reason:
        return self.problem or Reason("held_up", f"rigbench was held up for {seconds:.1f} s")
