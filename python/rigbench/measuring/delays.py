"""Detecting the flag `held_up`: rigbench was stopped or frozen, or its host was suspended."""

from __future__ import annotations

import math
import os
import resource
import sys
import threading
import time
from contextlib import closing, suppress

from rigbench.measuring.events import BRIEF_S

THREAD_NAME = "rigbench-sampler"
ON_TIME_S = 0.05
LONGEST_SLEEP_S = 0.1  # Only the part of a delay that outlasts a sleep can be seen.
_WATCH_PERIOD_S = 1.0  # Each waking costs about a third of a sample.
_SHORTEST_S = 0.3
_MOST_UNREAD = 9  # Punctual wakings in a row for which the scheduler's counts are not read.


class DelayDetector:
    """Most delays make the sampler wake late. One that falls within a reading looks like a slow
    driver, so a second thread does nothing but sleep and check when it wakes.
    """

    def __init__(self) -> None:
        self._timers: list[WakeTimer] = []
        # Read in the opposite order at the end, so that a delay between them is no suspension.
        self._slept_s = -time.monotonic() + time.clock_gettime(time.CLOCK_BOOTTIME)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def timer(self) -> closing[WakeTimer]:
        """For the calling thread."""
        timer = WakeTimer()
        self._timers.append(timer)
        return closing(timer)

    def stop(self) -> None:
        self._done.set()
        self._thread.join()

    def detail(self, opened: float) -> str | None:
        """The flag's text, if there was a delay. Ask after `stop`."""
        slept_s = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() - self._slept_s
        if slept_s > _SHORTEST_S:
            return (
                f"the host was suspended for {slept_s:.1f} s during the trial, so its time and "
                "energy are not those of an unbroken run; run it again with sleep turned off"
            )
        worst = max(self._timers, key=lambda timer: timer.held_s, default=None)
        if worst and worst.held_s:
            return (
                f"rigbench was held up (stopped, frozen or paused) for {worst.held_s:.1f} s, "
                f"from {max(worst.first_held - opened, 0):.1f} s into the trial, so times and "
                "energy may be wrong; run it again"
            )
        return None

    def _watch(self) -> None:
        with self.timer() as timer:
            is_done = False
            while not is_done:
                timer.sleeps_until(wake := time.monotonic() + _WATCH_PERIOD_S)
                is_done = self._done.wait(wake - time.monotonic())
                timer.woke()


class WakeTimer:
    """How late the thread that made it wakes."""

    def __init__(self) -> None:
        self.held_s = self.first_held = 0.0
        self._schedstat = -1
        with suppress(OSError):
            self._schedstat = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._counts, self._unread = self._read(), 0
        self._due = self._asleep = time.monotonic()

    def close(self) -> None:
        if self._schedstat >= 0:
            os.close(self._schedstat)

    def sleeps_until(self, wake: float) -> None:
        if time.monotonic() - self._due > BRIEF_S:
            self._counts, self._unread = self._read(), 0
        self._asleep = time.monotonic()  # Reading the counts may itself have waited.
        self._due = max(wake, self._asleep)

    def woke(self, *, to_input: bool = False) -> float:
        """The longest that an event line may have waited unread."""
        due, self._due = self._due, time.monotonic()
        late_s = self._due - due
        # The counts cost a sixth of a sample, and add nothing after a sleep that ended on time.
        if not to_input and late_s <= BRIEF_S < due - self._asleep and self._unread < _MOST_UNREAD:
            self._unread += 1
            return 0.0
        waited_s = self._waited_s()
        # Waiting for a CPU or for the GIL is not flagged.
        if late_s - 1.5 * waited_s > _SHORTEST_S:
            self.first_held = self.first_held or due
            self.held_s += late_s - waited_s
        return math.inf if late_s > ON_TIME_S else waited_s

    def _waited_s(self) -> float:
        """The time spent waiting for a CPU or the GIL since the last call."""
        before, self._counts = self._counts, self._read()
        queued_s, switches = (new - old for new, old in zip(self._counts, before))
        sleeps, self._unread = self._unread + 1, 0
        # A thread that waits for the GIL wakes at each switch interval to ask again.
        return queued_s + max(switches - sleeps, 0) * max(sys.getswitchinterval(), 0.001)

    def _read(self) -> tuple[float, int]:
        queued_s = 0.0
        if self._schedstat >= 0:
            queued_s = int(os.pread(self._schedstat, 128, 0).split()[1]) / 1e9
        return queued_s, resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
