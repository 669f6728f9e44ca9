"""Following one RAPL counter through wraps, leaps, stalls and resets."""

from __future__ import annotations

import math
import os
import time

from rigbench.meters.rapl_zones import Zone
from rigbench.model.plausible import PACKAGE_WATTS, Faults
from rigbench.model.reading import Track, Value
from rigbench.model.reason import Reason

_LONGEST_GAP_S = 0.25  # The longer a gap between readings, the larger a leap that it can hide.
_LAG_S = 0.05  # How old any reading may be.
# A live counter moves every millisecond. One that is seen to move in larger steps gets longer.
_LEAST_STALL_S, _MOST_STALL_S = 0.15, 0.45
_MEMORY, _RECENT_STEPS = 0.75, 4  # The recent power is that of about the last four steps.
_TRIES = 5
_STOOD_STILL = "stood still during the trial"


class RaplMeter:
    """Energy used by one zone since construction. Poll it at least every `longest_gap_s`."""

    def __init__(self, zone: Zone) -> None:
        self.zone = zone
        wrap_s = zone.range_uj / 1e6 / max(PACKAGE_WATTS, zone.most_watts)
        self.longest_gap_s = min(max(wrap_s, 0.002), _LONGEST_GAP_S)
        self.sound_since = -math.inf  # No power can be had across an earlier moment.
        self.impossible: str | None = None  # The latest such reading.
        self._path = str(zone.path / "energy_uj")
        self._most_w, self._range_uj = zone.most_watts, zone.range_uj
        self._descriptor = -1
        self._problem = ""
        self._track = Track()
        self._faults = Faults()
        self._late = Faults()  # The counter caught up, so only a span's edge in these is wrong.
        self._total_uj = self._steps = 0
        self._last_uj = self._read_anew(_TRIES)
        self._opened = self._polled = self._moved = self._moved_before = time.monotonic()
        self._stall_s = _LEAST_STALL_S
        self._behind_j = 2 * _LAG_S * zone.most_watts  # The most that the last reading can lack.
        self._recent_j = self._recent_s = 0.0
        self._longest_gap = (0.0, 0)  # Its seconds, and the microjoules seen across it.
        self._early_stalls: list[tuple[float, float, float, int]] = []
        self._track.points.append((self._opened, 0.0))

    def poll(self) -> float | None:
        """Read the counter, and return the joules so far if it moved."""
        last_uj = self._last_uj
        try:
            now_uj: int | None = int(os.pread(self._descriptor, 32, 0))
        except (OSError, ValueError):
            now_uj = None
        # Where it has not moved, perhaps the driver was reloaded, and this file is stale.
        if now_uj is None or now_uj == last_uj or not 0 <= now_uj <= self._range_uj:
            now_uj = self._read_anew(1 if last_uj is None else _TRIES)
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
        joules = self._total_uj / 1e6
        self._track.points.append((now, joules))
        return joules if step_uj else None

    def mark(self, moment: float) -> float:
        return self._track.at(moment)

    def energy_j(
        self, begin: float, end: float, span: tuple[float, float] = (-math.inf, math.inf)
    ) -> Value:
        """The energy between two marks, which were taken at the moments of `span`.

        Ask after `close`, when the counter's health is known.
        """
        began, ended = span
        late = self._late.within(began, began) or self._late.within(ended, ended)
        too_short = Reason("too_short", "the window is shorter than a step of the RAPL counter")
        return self._faults.within(began, ended) or late or end - begin or too_short

    def close(self) -> None:
        for doubtful, began, ended, step_uj in self._early_stalls:
            seconds = ended - began
            usual_s = (self._moved - self._opened - seconds) / max(self._steps - 1, 1)
            rest_w = self._watts_besides(seconds, step_uj)
            if usual_s < 0.6 * seconds and (not rest_w or step_uj / 1e6 < rest_w * seconds / 2):
                self._fail(doubtful, ended, _STOOD_STILL)
        if self._polled - self._moved > self._stall_s:
            self._fail(self._moved_before, self._polled, _STOOD_STILL)
        gap_s, gap_uj = self._longest_gap
        if gap_s > self.longest_gap_s:
            watts = self._watts_besides(gap_s, gap_uj)
            if gap_s * (PACKAGE_WATTS / 4 if watts is None else watts) * 1e6 > self.zone.range_uj:
                why = f"may have wrapped unseen while rigbench was held up for {gap_s:.2f} s"
                self._fail(self._opened, self._polled, why)
        self.release()

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _step_uj(self, difference_uj: int, now: float) -> int:
        """What a change of the counter adds to the total: nothing, if no zone can draw that."""
        step_uj = difference_uj if difference_uj > 0 else difference_uj + self.zone.range_uj
        seconds, joules = now - self._moved, step_uj / 1e6
        spare_j = self._most_w * seconds + self._behind_j - joules
        if spare_j < 0:
            what = "was reset, or went back,"
            if difference_uj > 0:
                what = f"leapt by an impossible amount, as if it drew over {self._most_w:,.0f} W,"
            self.impossible = self._fail(self._moved, now, f"{what} during the trial")
            return 0
        if self._polled - self._moved > self._stall_s and not self._was_only_late(step_uj, now):
            self._fail(self._moved_before, now, _STOOD_STILL)
            return step_uj
        self._steps += 1
        # A reading can lack all of its step, as when the counter was held up along with us.
        recent_w = self._recent_j / self._recent_s if self._recent_s else self._most_w
        self._behind_j = min(spare_j, self._most_w * _LAG_S + recent_w * seconds)
        self._recent_j = self._recent_j * _MEMORY + joules
        self._recent_s = self._recent_s * _MEMORY + seconds
        return step_uj

    def _was_only_late(self, step_uj: int, now: float) -> bool:
        """Such a counter makes up for its pause."""
        seconds = now - self._moved
        if step_uj / 1e6 * self._recent_s < self._recent_j * seconds / 2:
            return False
        if self._steps < _RECENT_STEPS:  # Its usual power is not known yet.
            self._early_stalls.append((self._moved_before, self._moved, now, step_uj))
            self.sound_since = now
        reason = self._reason("was late at the edge of this span")
        self._late.add(self._moved + self._stall_s, now, reason)
        self._stall_s = min(max(self._stall_s, 1.5 * seconds), _MOST_STALL_S)
        return True

    def _watts_besides(self, seconds: float, step_uj: int) -> float | None:
        rest_s = self._polled - self._opened - seconds
        return (self._total_uj - step_uj) / 1e6 / rest_s if rest_s > 0.01 else None

    def _read_anew(self, tries: int) -> int | None:
        for attempt in range(tries):
            self.release()
            try:
                self._descriptor = os.open(self._path, os.O_RDONLY)
                reading = int(os.pread(self._descriptor, 32, 0))
                if 0 <= reading <= self.zone.range_uj:
                    return reading
                self._problem = f"read {reading}, which is impossible: it is outside its range"
            except (OSError, ValueError) as error:  # EIO can pass.
                problem = getattr(error, "strerror", None) or "it holds no number"
                self._problem = f"could not be read during the trial: {problem}"
            time.sleep(0.001 * attempt)
        return None

    def _fail(self, began: float, ended: float, what: str) -> str:
        self.sound_since = ended
        self._faults.add(began, ended, reason := self._reason(what))
        return reason.text

    def _reason(self, what: str) -> Reason:
        return Reason("impossible_reading", f"the RAPL counter of {self.zone.id} {what}")
