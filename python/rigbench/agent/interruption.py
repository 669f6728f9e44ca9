"""Turns SIGTERM into a clean stop: at once where the agent only waits, else at the next step."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator


class Cancelled(BaseException):
    """Not an Exception, so that no handler of a workload's faults swallows it."""


class Interruption:
    def __init__(self) -> None:
        self.on_cancel: list[Callable[[], None]] = []
        self._requested = False
        self._may_raise = False

    def catch_signals(self) -> None:
        stops = (signal.SIGTERM, signal.SIGINT)
        for number in stops:
            signal.signal(number, self._handle)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, stops)  # A scheduler may have blocked them.

    def request(self) -> None:
        self._requested = True
        for tell in self.on_cancel:
            tell()

    def check(self) -> None:
        if self._requested:
            self._may_raise = False  # A second signal must not interrupt the cleanup.
            raise Cancelled

    def comes_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._requested and time.monotonic() < deadline:
            time.sleep(0.02)
        return self._requested

    def sleep(self, seconds: float) -> None:
        with self.allowed():
            if seconds:
                time.sleep(seconds)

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
        self.request()
        if self._may_raise:
            self.check()
