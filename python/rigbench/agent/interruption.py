"""Turns SIGTERM into a clean stop: at once where the runner only waits, else at the next step."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator


class Cancelled(BaseException):
    """Not an Exception, so that no handler of a workload's faults swallows it."""


class Interruption:
    def __init__(self) -> None:
        self.on_cancel: Callable[[], None] | None = None
        self._requested = False
        self._may_raise = False
        stops = (signal.SIGTERM, signal.SIGINT)
        for number in stops:
            signal.signal(number, self._handle)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)  # Blocked since before we started.

    def check(self) -> None:
        if self._requested:
            self._may_raise = False  # A second signal must not break off the clearing up.
            raise Cancelled

    def comes_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._requested and time.monotonic() < deadline:
            time.sleep(0.02)
        return self._requested

    @contextlib.contextmanager
    def allowed(self) -> Iterator[None]:
        outer, self._may_raise = self._may_raise, True
        try:
            self.check()
            yield
        finally:
            self._may_raise = outer

    @contextlib.contextmanager
    def deferred(self) -> Iterator[None]:
        outer, self._may_raise = self._may_raise, False
        try:
            yield
        finally:
            self._may_raise = outer

    def _handle(self, *_: object) -> None:
        self._requested = True
        if self.on_cancel:
            self.on_cancel()
        if self._may_raise:
            self.check()
