"""Noticing that rigbench itself stood still: stopped, frozen, or on a host that slept."""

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
LONGEST_SLEEP_S = 0.1  # A hold-up shows only as far as it outlasts a sleep.
_WATCH_PERIOD_S = 1.0  # Each waking costs about a third of a sample.
_SHORTEST_S = 0.3
_MOST_UNREAD = 9  # Prompt wakings in a row. Each may add BRIEF_S to the next reading's wait.


class HoldUps:
    """The sampler's sleeps show most hold-ups. One that falls in a reading looks like a slow
    driver there, so a second thread does nothing but sleep.
    """

    def __init__(self) -> None:
        self._sleepers: list[Sleeper] = []
        # Read in this order, and the other way at the end, a delay between them shows no sleep.
        self._slept_s = -time.monotonic() + time.clock_gettime(time.CLOCK_BOOTTIME)
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def sleeper(self) -> closing[Sleeper]:
        """For the calling thread."""
        sleeper = Sleeper()
        self._sleepers.append(sleeper)
        return closing(sleeper)

    def stop(self) -> None:
        self._done.set()
        self._thread.join()

    def detail(self, opened: float) -> str | None:
        """Of the flag, if there was a hold-up. Ask once it has stopped."""
        slept_s = time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic() - self._slept_s
        if slept_s > _SHORTEST_S:
            return (
                f"the host was suspended for {slept_s:.1f} s during the trial, so its time and "
                "energy are not those of an unbroken run; run it again with sleep turned off"
            )
        worst = max(self._sleepers, key=lambda sleeper: sleeper.held_s, default=None)
        if worst and worst.held_s:
            return (
                f"rigbench was held up (stopped, frozen or paused) for {worst.held_s:.1f} s, "
                f"from {max(worst.first_held - opened, 0):.1f} s into the trial, so times and "
                "energy may be wrong; run it again"
            )
        return None

    def _watch(self) -> None:
        with self.sleeper() as sleeper:
            is_done = False
            while not is_done:
                sleeper.sleeps_until(wake := time.monotonic() + _WATCH_PERIOD_S)
                is_done = self._done.wait(wake - time.monotonic())
                sleeper.woke()


class Sleeper:
    """How late the thread that made it wakes."""

    def __init__(self) -> None:
        self.held_s = self.first_held = 0.0
        self._schedule = -1
        with suppress(OSError):
            self._schedule = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        self._counts, self._unread = self._read(), 0
        self._due = self._asleep = time.monotonic()

    def close(self) -> None:
        if self._schedule >= 0:
            os.close(self._schedule)

    def sleeps_until(self, wake: float) -> None:
        if time.monotonic() - self._due > BRIEF_S:
            self._counts, self._unread = self._read(), 0
        self._asleep = time.monotonic()  # Reading the counts may itself have waited.
        self._due = max(wake, self._asleep)

    def woke(self, *, to_input: bool = False) -> float:
        """For how long a line may have waited to be noticed."""
        due, self._due = self._due, time.monotonic()
        late_s = self._due - due
        # The counts cost a sixth of a sample, and add nothing after a sleep that ended on time.
        if not to_input and late_s <= BRIEF_S < due - self._asleep and self._unread < _MOST_UNREAD:
            self._unread += 1
            return 0.0
        waited_s = self._waited_s()
        # Waiting for a CPU or for the GIL is no hold-up.
        if late_s - 1.5 * waited_s > _SHORTEST_S:
            self.first_held = self.first_held or due
            self.held_s += late_s - waited_s
        return math.inf if late_s > ON_TIME_S else waited_s

    def _waited_s(self) -> float:
        """For a CPU or for the GIL, since it was last asked."""
        before, self._counts = self._counts, self._read()
        queued_s, switches = (new - old for new, old in zip(self._counts, before))
        sleeps, self._unread = self._unread + 1, 0
        # A thread that waits for the GIL wakes at each switch interval to ask again.
        return queued_s + max(switches - sleeps, 0) * max(sys.getswitchinterval(), 0.001)

    def _read(self) -> tuple[float, int]:
        queued_s = 0.0
        if self._schedule >= 0:
            queued_s = int(os.pread(self._schedule, 128, 0).split()[1]) / 1e9
        return queued_s, resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
