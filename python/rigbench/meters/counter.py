"""Meters that give a running total, followed through wraps, leaps, stalls and resets."""

from __future__ import annotations

import math
import time
from abc import abstractmethod

from rigbench.meters.base import Mark, Meter, Method, Recording, reason_for
from rigbench.model import plausible
from rigbench.model.plausible import PACKAGE_WATTS
from rigbench.model.reading import Track, Value, because
from rigbench.model.reason import Code, Reason

_LONGEST_GAP_S = 0.25  # The longer a gap between readings, the larger a leap that it can hide.
_LEAST_LAG_S = 0.05  # How old any reading may be.
_LEAST_STALL_S = 0.15  # A counter that is seen to move in larger steps gets up to thrice as long.
_DECAY, _RECENT_STEPS = 0.75, 4  # The recent power is that of about the last four steps.
_SHORTEST_ROW_S = 0.009  # Below this, millisecond steps show as noise in the power.
_TRIES = 5


class CounterMeter(Meter):
    range_uj = 2**64  # Where it wraps to 0.

    @abstractmethod
    def read_uj(self) -> int:
        """Microjoules. It may raise, and must not block."""

    def check(self) -> Reason | None:
        try:
            self.read_uj()
        except Exception as error:
            return because(f"{self.name} cannot be read", reason_for(error))
        return None

    def start(self) -> Recording:
        return CounterRecording(self)


class CounterRecording(Recording):
    def __init__(self, meter: CounterMeter) -> None:
        self.meter: CounterMeter = meter
        self._most_w, self._range_uj = meter.most_watts, meter.range_uj
        wrap_s = self._range_uj / 1e6 / max(PACKAGE_WATTS, self._most_w)
        self.period_s = min(max(wrap_s, 0.002), _LONGEST_GAP_S)
        self._lag_s = max(_LEAST_LAG_S, meter.refresh_s)
        self._stall_s = max(_LEAST_STALL_S, 3 * meter.refresh_s)
        self._most_stall_s = 3 * self._stall_s
        self._sound_since = -math.inf  # No power can be had across an earlier moment.
        self._problem = self._reason("unreadable", "could not be read")  # The latest failure.
        self._track = Track()
        self._faults = plausible.Faults()
        self._late = plausible.Faults()  # It caught up, so only a span's edge in these is wrong.
        self._total_uj = self._steps = 0
        self._last_uj = self._read_checked(_TRIES)
        self._opened = self._polled = self._moved = self._moved_before = time.monotonic()
        self._row = (self._opened, 0.0)  # The time and the total at the last row.
        self._behind_j = 2 * self._lag_s * self._most_w  # The most that the last reading can lack.
        self._recent_j = self._recent_s = 0.0
        self._longest_gap = (0.0, 0)  # Its seconds, and the microjoules seen across it.
        self._early_stalls: list[tuple[float, float, float, int]] = []
        self._track.points.append(self._row)

    def poll(self, for_row: bool = False) -> float | None:
        last_uj = self._last_uj
        try:
            now_uj: int | None = self._read()
        except Exception:
            now_uj = None
        if now_uj is None or now_uj == last_uj or not 0 <= now_uj <= self._range_uj:
            now_uj = self._read_checked(1 if last_uj is None else _TRIES)
        now, step_uj = time.monotonic(), 0
        if now_uj is None or last_uj is None:
            self._fail(self._moved, now, self._problem)
            self._moved = self._moved_before = now
        elif now_uj != last_uj:
            step_uj = self._step_uj(now_uj - last_uj, now)
            self._moved_before, self._moved = self._moved, now
        if now - self._polled > self._longest_gap[0]:
            self._longest_gap = (now - self._polled, step_uj)
        self._total_uj += step_uj
        self._last_uj, self._polled = now_uj, now
        point = (now, self._total_uj / 1e6)
        self._track.points.append(point)
        then, before_j = self._row
        if not for_row or not step_uj or now - then <= _SHORTEST_ROW_S:
            return None
        self._row, watts = point, (point[1] - before_j) / (now - then)
        return watts if self._sound_since <= then and watts <= self._most_w else None

    def mark(self, moment: float) -> Mark:
        return Mark(moment, self._track.at(moment))

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        began, ended = begin.moment, end.moment
        late = self._late.within(began, began) or self._late.within(ended, ended)
        too_short = Reason("too_short", f"the window is shorter than a step of {self.meter.name}")
        return self._faults.within(began, ended) or late or end.joules - begin.joules or too_short

    def method(self, begin: Mark, end: Mark) -> Method:
        return "counter"

    def close(self) -> None:
        for doubtful, began, ended, step_uj in self._early_stalls:
            seconds = ended - began
            usual_s = (self._moved - self._opened - seconds) / max(self._steps - 1, 1)
            rest_w = self._watts_besides(seconds, step_uj)
            if usual_s < 0.6 * seconds and (not rest_w or step_uj / 1e6 < rest_w * seconds / 2):
                self._stood_still(doubtful, ended)
        if self._polled - self._moved > self._stall_s:
            self._stood_still(self._moved_before, self._polled)
        gap_s, gap_uj = self._longest_gap
        if gap_s > self.period_s:
            watts = self._watts_besides(gap_s, gap_uj)
            if gap_s * (PACKAGE_WATTS / 4 if watts is None else watts) * 1e6 > self._range_uj:
                why = f"may have wrapped unseen while rigbench was held up for {gap_s:.2f} s"
                self._fail(self._opened, self._polled, self._reason("held_up", why))

    def _read(self) -> int:
        return int(self.meter.read_uj())

    def _read_afresh(self) -> int:
        """For a subclass whose `_read` keeps a file open, which may have gone stale."""
        return self._read()

    def _step_uj(self, difference_uj: int, now: float) -> int:
        """What a change of the counter adds to the total: nothing, if it is impossible."""
        step_uj = difference_uj if difference_uj > 0 else difference_uj + self._range_uj
        seconds, joules = now - self._moved, step_uj / 1e6
        spare_j = self._most_w * seconds + self._behind_j - joules
        if spare_j < 0:
            what = "was reset, or went back,"
            if difference_uj > 0:
                what = f"leapt by an impossible amount, as if it drew over {self._most_w:,.0f} W,"
            self.impossible = self._reason("impossible_reading", f"{what} during the trial")
            self._fail(self._moved, now, self.impossible)
            return 0
        if self._polled - self._moved > self._stall_s and not self._was_only_late(step_uj, now):
            self._stood_still(self._moved_before, now)
            return step_uj
        self._steps += 1
        # A reading can be a whole step behind, as when the counter was frozen along with us.
        recent_w = self._recent_j / self._recent_s if self._recent_s else self._most_w
        self._behind_j = min(spare_j, self._most_w * self._lag_s + recent_w * seconds)
        self._recent_j = self._recent_j * _DECAY + joules
        self._recent_s = self._recent_s * _DECAY + seconds
        return step_uj

    def _was_only_late(self, step_uj: int, now: float) -> bool:
        """Whether the step after a stall is large enough to hold the stall's energy."""
        seconds = now - self._moved
        if step_uj / 1e6 * self._recent_s < self._recent_j * seconds / 2:
            return False
        if self._steps < _RECENT_STEPS:  # Its usual power is not known yet.
            self._early_stalls.append((self._moved_before, self._moved, now, step_uj))
            self._sound_since = now
        reason = self._reason("unreadable", "was late at the edge of this span")
        self._late.add(self._moved + self._stall_s, now, reason)
        self._stall_s = min(max(self._stall_s, 1.5 * seconds), self._most_stall_s)
        return True

    def _watts_besides(self, seconds: float, step_uj: int) -> float | None:
        rest_s = self._polled - self._opened - seconds
        return (self._total_uj - step_uj) / 1e6 / rest_s if rest_s > 0.01 else None

    def _read_checked(self, tries: int) -> int | None:
        for attempt in range(tries):
            try:
                if 0 <= (reading := self._read_afresh()) <= self._range_uj:
                    return reading
                what = f"read {reading}, which is impossible: it is outside its range"
                self._problem = self._reason("impossible_reading", what)
            except Exception as error:  # It may be transient, as EIO can be.
                why = reason_for(error)
                if isinstance(error, ValueError):
                    why = Reason("unreadable", "it holds no number")
                what = f"{self.meter.name} could not be read during the trial"
                self._problem = because(what, why)
            time.sleep(0.001 * attempt)
        return None

    def _fail(self, began: float, ended: float, reason: Reason) -> None:
        self._sound_since = ended
        self._faults.add(began, ended, reason)

    def _stood_still(self, began: float, ended: float) -> None:
        self._fail(began, ended, self._reason("impossible_reading", "stood still during the trial"))

    def _reason(self, code: Code, what: str) -> Reason:
        return Reason(code, f"{self.meter.name} {what}")
