"""Following one RAPL counter through wraps, stalls and resets."""

from __future__ import annotations

import os
import time

from rigbench.sensors.rapl_zones import Zone
from rigbench.sensors.reading import Missing, Track, Value

_MOST_WATTS = 2000.0  # More than any zone draws.
_STALL_S = 0.5  # A live counter moves every millisecond.
_TRIES = 5


class RaplMeter:
    """Energy used by one zone since construction. Poll it at least every `longest_gap_s`."""

    def __init__(self, zone: Zone) -> None:
        self.zone = zone
        self.longest_gap_s = max(zone.range_uj / 1e6 / _MOST_WATTS, 0.002)
        self.failure: str | None = None
        self._path = str(zone.path / "energy_uj")
        self._descriptor = -1
        self._track = Track()
        self._total_uj = 0
        self._last_uj = self._read_anew()
        self._opened = self._polled = self._moved = time.monotonic()
        self._longest_gap = (0.0, 0)  # Its seconds, and the microjoules seen across it.
        self._stalled = False
        self._track.points.append((self._opened, 0.0))

    def poll(self) -> float | None:
        """Read the counter, and return the joules so far."""
        if self.failure:
            return None
        try:
            now_uj = int(os.pread(self._descriptor, 32, 0))
        except (OSError, ValueError):
            now_uj = self._last_uj
        if now_uj == self._last_uj:  # Perhaps the driver was reloaded, and this file is stale.
            now_uj = self._read_anew()
        now = time.monotonic()
        step_uj = now_uj - self._last_uj
        if step_uj < 0:
            step_uj += self.zone.range_uj
            if not 0 <= step_uj <= _MOST_WATTS * (now - self._polled + 1) * 1e6:
                self._fail("was reset during the trial")
        if not step_uj:
            self._stalled = now - self._moved > _STALL_S
        else:
            # A counter that was only late makes up for the pause.
            if self._stalled and step_uj < self._usual_uj(now - self._moved) / 2:
                self._fail("stood still during the trial")
            self._stalled, self._moved = False, now
        if now - self._polled > self._longest_gap[0]:
            self._longest_gap = (now - self._polled, step_uj)
        self._total_uj += step_uj
        self._last_uj, self._polled = now_uj, now
        joules = self._total_uj / 1e6
        self._track.points.append((now, joules))
        return None if self.failure or not step_uj else joules

    def mark(self, moment: float) -> float:
        return self._track.at(moment)

    def energy_j(self, begin: float, end: float) -> Value:
        """The energy between two marks. Ask after `close`, when the counter's health is known."""
        if self.failure:
            return Missing(self.failure)
        return end - begin or Missing("the window is shorter than a step of the RAPL counter")

    def close(self) -> None:
        if self._stalled:
            self._fail("stood still during the trial")
        gap_s, gap_uj = self._longest_gap
        if gap_s > self.longest_gap_s:
            rest_s = self._polled - self._opened - gap_s
            watts = (self._total_uj - gap_uj) / 1e6 / rest_s if rest_s > 0.01 else _MOST_WATTS / 4
            if gap_s * watts * 1e6 > self.zone.range_uj:
                self._fail(f"may have wrapped unseen while rigbench was held up for {gap_s:.2f} s")
        self.release()

    def _usual_uj(self, seconds: float) -> float:
        moving_s = self._moved - self._opened
        return seconds * self._total_uj / moving_s if moving_s else 0.0

    def _read_anew(self) -> int:
        for attempt in range(_TRIES):
            self.release()
            try:
                self._descriptor = os.open(self._path, os.O_RDONLY)
                return int(os.pread(self._descriptor, 32, 0))
            except (OSError, ValueError) as error:  # EIO can pass.
                problem = getattr(error, "strerror", None) or "it holds no number"
            time.sleep(0.001 * attempt)
        self._fail(f"could not be read during the trial: {problem}")
        return 0

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _fail(self, what: str) -> None:
        self.failure = self.failure or f"the RAPL counter of {self.zone.id} {what}"
