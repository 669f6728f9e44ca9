"""One GPU's energy, from its counter where that is sound, else from its power."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from rigbench.gpu.nvidia import (
    FUNCTION_NOT_FOUND,
    GPU_IS_LOST,
    NOT_SUPPORTED,
    Gpu,
    NvmlFailure,
    call,
)
from rigbench.model import plausible
from rigbench.model.reading import Track, Value
from rigbench.model.reason import Reason

STEP_S = 0.1  # How often the counter moves.
SHORT_WINDOW_S = 5 * STEP_S
_POWER_LAG_S = 1.0  # Ampere and later report the mean of the last second.
_LONGEST_POWER_GAP_S = 3.0
_LONGEST_BRIDGE_S = 2.5 * STEP_S  # Over impossible readings of power.
_AGREEMENT = 0.10
_STEADY = 0.10


class GpuMark(NamedTuple):
    moment: float
    counted_j: float | None
    integrated_j: float


class GpuEnergyMeter:
    def __init__(self, gpu: Gpu, watts: Callable[[], float]) -> None:
        self.gpu = gpu
        self.lost: str | None = None
        self._read_watts = watts
        self._ceiling_w = plausible.most_watts([gpu.highest_limit_w or 0], plausible.GPU_WATTS.most)
        self._impossible: str | None = None  # The latest such reading of power,
        self._impossible_at = -math.inf  # and when it came.
        self._power_faults = plausible.Faults()
        self._integral = Track()
        self._integrated_j = 0.0
        self._watts: float | None = None
        self._powered = self._opened = time.monotonic()
        self._least_w, self._most_w = float("inf"), 0.0
        self._no_power: str | None = None  # For good.
        self._power_error = ""  # Of the latest reading.
        self._no_counter: tuple[str, str] | None = None  # A flag, and its detail.
        self._least_j, self._most_j = 0.0, float("inf")
        self._first_mj: int | None = None
        self._last_mj = 0
        self._first_counted = self._counted = self._moved = self._opened
        self._integrated_when_first_counted_j = self._integrated_when_counted_j = 0.0
        self._integral.points.append((self._opened, 0.0))
        self.poll_power()
        self.poll_counter(edge=True)

    @property
    def longest_gap_s(self) -> float:
        return STEP_S if self._no_counter else 1.0

    def poll_power(self) -> float | None:
        if self._no_power:
            return None
        try:
            watts = self._read_watts()
        except NvmlFailure as failure:
            self._notice(failure)
            self._power_error = str(failure)
            if failure.code in (NOT_SUPPORTED, FUNCTION_NOT_FOUND, GPU_IS_LOST):
                self._no_power = self._power_error
            return None
        now = time.monotonic()
        if not 0 < watts <= self._ceiling_w:
            reason = plausible.GPU_WATTS.why_not(watts, f"GPU {self.gpu.index}'s power")
            self._impossible, self._impossible_at = reason, now
            return None
        gap_s = now - self._powered
        if self._impossible_at > self._powered:
            self._end_impossible_stretch(now)
        elif gap_s > _LONGEST_POWER_GAP_S:
            self._no_power = self._power_error or f"rigbench was held up for {gap_s:.1f} s"
        before = watts if self._watts is None else self._watts
        self._integrated_j += (before + watts) / 2 * gap_s
        self._integral.points.append((now, self._integrated_j))
        if self._counted - self._powered > STEP_S:  # The counter was read while power was not.
            self._integrated_when_counted_j = self._integral.at(self._counted)
        self._watts, self._powered, self._power_error = watts, now, ""
        if watts < self._least_w:
            self._least_w = watts
        if watts > self._most_w:
            self._most_w = watts
        return watts

    def poll_counter(self, *, edge: bool = False) -> None:
        """Call it seldom: on some drivers each reading makes the counter lose energy."""
        if self._no_counter:
            return
        try:
            now_mj = call("nvmlDeviceGetTotalEnergyConsumption", self.gpu.handle)
        except NvmlFailure as failure:
            self._notice(failure)
            if edge:
                self._no_counter = ("gpu_energy_from_power", f"gave no energy counter: {failure}")
            return
        now = time.monotonic()
        # A reading takes milliseconds, so the last of several GPUs is read well after its power.
        integrated_j = self._integrated_j + (self._watts or 0) * (now - self._powered)
        if self._first_mj is None:
            self._first_mj, self._moved, self._first_counted = now_mj, now, now
            self._integrated_when_first_counted_j = integrated_j
        elif now_mj < self._last_mj:
            self._no_counter = ("gpu_counter_backwards", "had its energy counter go backwards")
        elif (joules := (now_mj - self._last_mj) / 1000) > self._most_counted_j(now):
            what = f"had its energy counter leap by an impossible {joules:,.0f} J"
            self._no_counter = ("gpu_counter_leapt", what)
        elif now_mj > self._last_mj:
            self._moved = now
        elif now - self._moved > SHORT_WINDOW_S:
            self._no_counter = ("gpu_counter_frozen", "had its energy counter stand still")
        self._last_mj, self._counted = now_mj, now
        self._integrated_when_counted_j = integrated_j

    def _most_counted_j(self, now: float) -> float:
        """Since the counter last moved. A board holds to its limit over any longer span."""
        watts = self._ceiling_w
        if self._watts is not None and self.gpu.highest_limit_w:
            watts = min(watts, max(1.5 * self.gpu.highest_limit_w, 2 * self._most_w))
        return watts * (now - self._moved + 2 * STEP_S)

    def _end_impossible_stretch(self, now: float) -> None:
        if self._impossible and (now - self._powered > _LONGEST_BRIDGE_S):
            self._power_faults.add(
                self._powered, now, Reason("impossible_reading", self._impossible)
            )

    def _notice(self, failure: NvmlFailure) -> None:
        if failure.code == GPU_IS_LOST:
            self._lose(str(failure))

    def _lose(self, why: str) -> None:
        self.lost = self.lost or f"GPU {self.gpu.index} was lost during the trial: {why}"

    def close(self) -> None:
        """Call it after the last readings."""
        if self._power_error:  # The integral stops short of the window's end.
            self._no_power = self._no_power or self._power_error
            if self._no_counter and self._watts is not None:
                self._lose(self._power_error)  # Drivers also say "unknown error" of a lost GPU.
        if self._impossible and self._impossible_at > self._powered:
            self._power_faults.add(
                self._powered, math.inf, Reason("impossible_reading", self._impossible)
            )

    def first_mark(self, moment: float) -> GpuMark:
        """The totals at a moment just after construction."""
        joules = self._least_j = self._integral.at(moment)
        return GpuMark(moment, joules, joules)

    def last_mark(self, moment: float) -> GpuMark:
        mark = self.mark(moment)
        if not self._has_power_at(moment) and self._counted > self._first_counted:
            # The counter's own mean rate carries it back to the window's end.
            watts = self._counter_j() / (self._counted - self._first_counted)
            carried_j = self._integrated_when_first_counted_j - watts * (self._counted - moment)
            mark = mark._replace(counted_j=self._counter_j() + carried_j)
        if mark.counted_j is not None:
            self._most_j = mark.counted_j
        return mark

    def mark(self, moment: float) -> GpuMark:
        """The totals at a recent moment. Power carries the counter from its last reading."""
        integrated_j = self._integral.at(moment)
        counted_j = self._counter_j() + self._integrated_when_first_counted_j
        if self._has_power_at(moment):
            carried_j = integrated_j - self._integrated_when_counted_j
            return GpuMark(moment, counted_j + carried_j, integrated_j)
        is_fresh = abs(moment - self._counted) < STEP_S
        return GpuMark(moment, counted_j if is_fresh else None, integrated_j)

    def _counter_j(self) -> float:
        return (self._last_mj - (self._first_mj or 0)) / 1000

    def _has_power_at(self, moment: float) -> bool:
        return self._watts is not None and not self._no_power and moment < self._powered + STEP_S

    def counted_j(self, begin: GpuMark, end: GpuMark) -> Value:
        if self._no_counter:
            return Reason("unreadable", f"GPU {self.gpu.index} {self._no_counter[1]}")
        if begin.counted_j is None or end.counted_j is None:
            return Reason(
                "too_short", "phases came faster than the GPU's energy counter may be read"
            )
        # The counter's steps must not give a phase more than its whole trial.
        joules = min(end.counted_j, self._most_j) - max(begin.counted_j, self._least_j)
        if end.moment - begin.moment < 2 * STEP_S or joules <= 0 or self._last_mj == self._first_mj:
            return Reason("too_short", "the window is too short for the GPU's energy counter")
        # Trials of one length mostly catch the same number of steps, so they would share one error
        # and hide it from their spread. Steady power says where between two steps the truth lies.
        integrated = self.integrated_j(begin, end)
        is_steady = self._least_w >= (1 - _STEADY) * self._most_w
        if is_steady and not isinstance(integrated, Reason):
            step_j = 1.1 * STEP_S * self._most_w
            return integrated if abs(joules - integrated) <= step_j else joules
        return joules

    def integrated_j(self, begin: GpuMark, end: GpuMark) -> Value:
        if fault := self._power_faults.within(begin.moment, end.moment):
            return fault
        joules = end.integrated_j - begin.integrated_j
        if self._no_power or joules <= 0:
            why = self._no_power or "the window is too short"
            return Reason("unreadable", f"GPU {self.gpu.index} gave no power reading: {why}")
        return joules

    def energy_j(
        self, begin: GpuMark, end: GpuMark
    ) -> tuple[Value, Literal["counter", "power"] | None]:
        """The energy between two marks, and how it was had. Ask after `close`."""
        if self.lost:
            return Reason("device_lost", self.lost), None
        counted = self.counted_j(begin, end)
        if not isinstance(counted, Reason):
            return counted, "counter"
        integrated = self.integrated_j(begin, end)
        if not isinstance(integrated, Reason):
            return integrated, "power"
        return Reason("unreadable", f"{counted.text}; {integrated.text}"), None

    def flags(self, begin: GpuMark, end: GpuMark) -> dict[str, str]:
        if self.lost:
            return {"gpu_lost": self.lost}
        impossible = [plausible.flag(self._impossible)] if self._impossible else []
        return {**dict(impossible), **self._method_flags(begin, end)}

    def _method_flags(self, begin: GpuMark, end: GpuMark) -> dict[str, str]:
        name = f"GPU {self.gpu.index}"
        counted, integrated = self.counted_j(begin, end), self.integrated_j(begin, end)
        if isinstance(integrated, Reason):
            return {}
        if self._no_counter:
            flag, what = self._no_counter
            return {flag: f"{name} {what}; its energy is its power integrated over time"}
        if isinstance(counted, Reason):
            return {}
        # The counter's step and the lag of the power reading explain this much.
        allowed_j = STEP_S * self._most_w + _POWER_LAG_S * (self._most_w - self._least_w)
        if abs(counted - integrated) <= _AGREEMENT * integrated + allowed_j:
            return {}
        detail = f"{name} used {counted:.1f} J by its counter but {integrated:.1f} J by its power"
        return {"gpu_energy_disagrees": detail}
