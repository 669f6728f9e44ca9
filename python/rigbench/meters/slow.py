"""Meters that are slow to answer and to follow the load, as a BMC is."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import cached_property

from rigbench.meters.base import Mark, reason_for
from rigbench.meters.power import PowerMeter, PowerRecording
from rigbench.model.reading import Track, Value
from rigbench.model.reason import Reason


class SlowPowerMeter(PowerMeter):
    """One whose reading may block, or lags, as a BMC's does. `read_watts` runs in a thread."""

    refresh_s = 1.0  # What is assumed until the period has been measured.
    averaging_s: float | None = None  # A reading is the mean of this long. None: it is not known.
    poll_s = 0.25  # Between readings. The refresh period is measured no finer than this.

    def disconnect(self) -> None:
        """End a session that `read_watts` keeps, even while a reading hangs in it."""
        return

    @cached_property
    def reading_lock(self) -> threading.Lock:
        """Keeps a reading that hangs from being joined by one more in each later window."""
        return threading.Lock()

    def check(self) -> Reason | None:
        return None

    def start(self) -> PowerRecording:
        return _ThreadedRecording(self)


class _ThreadedRecording(PowerRecording):
    """A thread takes the readings, and nothing ever waits for it.

    The reading after a mark comes later than the mark, so all are kept until the window closes.
    """

    _LEAST_PERIODS = 5  # The first and last readings also stand for the window's edges.

    def __init__(self, meter: SlowPowerMeter) -> None:
        super().__init__(meter, meter.read_watts)
        self._longest_gap_s = self._bridge_s
        self._integral = Track(keep_all=True)
        self._integral.points.append((self._read_at, 0.0))
        self._arrived: deque[tuple[float | Reason, float]] = deque()
        self._done = threading.Event()
        threading.Thread(target=self._run, args=[meter.reading_lock], daemon=True).start()

    def poll(self, for_row: bool = False) -> float | None:
        while self._arrived:
            reading, moment = self._arrived.popleft()
            if isinstance(reading, Reason):
                self._fail(reading)
            else:
                self._add(reading, moment)
        is_current = not self.problem and time.monotonic() - self._read_at < self._bridge_s
        return self._watts if is_current else None

    def close(self) -> None:
        self.release()
        if self._watts is None:
            self.problem = self.problem or Reason("unreadable", "it did not answer in time")
        elif not self.problem:
            self._add(self._watts, time.monotonic())
        super().close()

    def release(self) -> None:
        self._done.set()

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        if begin.paused_s:
            why = f"{self.meter.name} is too slow for a phase that is summed from pieces"
            return Reason("too_short", why)
        return super().energy_j(self.mark(begin.moment), self.mark(end.moment))

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        return super().by_interval_j([self.mark(mark.moment) for mark in marks])

    def _why_gap(self, seconds: float) -> Reason:
        return self.problem or Reason("unreadable", f"it did not answer for {seconds:.1f} s")

    def _run(self, lock: threading.Lock) -> None:
        while not self._done.is_set() and not self._stopped:
            due = time.monotonic() + self.period_s
            if lock.acquire(timeout=self.period_s):
                try:
                    self._arrived.append((float(self._read_watts()), time.monotonic()))
                except Exception as error:
                    self._arrived.append((reason_for(error), time.monotonic()))
                finally:
                    lock.release()
            self.thread_cpu_s = time.thread_time()
            self._done.wait(due - time.monotonic())
