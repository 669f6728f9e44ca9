"""Stopping a workload when its time is up or the run is cancelled."""

from __future__ import annotations

import threading
import time

from rigbench.linux.pipes import Latch, Watch
from rigbench.model.outcome import CANCELLED, Outcome
from rigbench.runtimes.runtime import Launcher


class Watchdog:
    def __init__(
        self,
        launcher: Launcher,
        timeout_s: float | None,
        cancelled: Latch,
        what: str = "the command",
    ) -> None:
        self._what = what
        self._launcher, self._timeout_s, self._cancelled = launcher, timeout_s, cancelled
        self._cause: Outcome | None = None
        self._stopped_at = 0.0
        self.started: float | None = None  # The timeout counts from here, once it is set.
        self._done = Latch()
        self._thread = threading.Thread(target=self._watch, name="rigbench-watchdog", daemon=True)
        self._thread.start()

    def cause(self, ended: float) -> Outcome | None:
        """Why the workload was stopped, unless it had ended by itself before that."""
        return self._cause if self._stopped_at <= ended else None

    def close(self) -> None:
        self._done.set()
        self._thread.join()
        self._done.close()

    def _watch(self) -> None:
        watch = Watch(self._done.descriptor, self._cancelled.descriptor)
        while not self._done.is_set:
            now = time.monotonic()
            left_s = self._timeout_s
            if left_s is not None and self.started is not None:
                left_s -= now - self.started
            if self._cancelled.is_set or (left_s is not None and left_s <= 0):
                self._stopped_at = now
                self._cause = "cancelled", CANCELLED
                if not self._cancelled.is_set:
                    why = f"{self._what} was stopped at its timeout of {self._timeout_s:g} s"
                    self._cause = "timeout", why
                self._launcher.stop()
                return
            watch.wait(left_s)
