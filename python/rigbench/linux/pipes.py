"""Small helpers for threads that sleep on pipes."""

from __future__ import annotations

import fcntl
import os
import select
from contextlib import suppress

PIPE_BYTES = 2**20
_F_SETPIPE_SZ = 1031  # Named in fcntl only since Python 3.10.
_LONGEST_WAIT_S = 86400.0  # poll() takes a C int of milliseconds.


def enlarge(pipe: int) -> bool:
    """Room in a pipe lets its reader sleep without holding up the writer."""
    with suppress(OSError):
        fcntl.fcntl(pipe, _F_SETPIPE_SZ, PIPE_BYTES)
        return True
    return False


class Watch:
    """Waits for descriptors to be readable. Unlike `select`, it takes any number for one."""

    def __init__(self, *descriptors: int) -> None:
        self._poll = select.poll()
        for descriptor in descriptors:
            self._poll.register(descriptor, select.POLLIN)

    def wait(self, seconds: float | None) -> list[tuple[int, int]]:
        """The ready ones, each with its events. May return none before the time is up."""
        if seconds is None or seconds > _LONGEST_WAIT_S:
            seconds = _LONGEST_WAIT_S
        return self._poll.poll(seconds * 1000 if seconds > 0 else 0)


class Latch:
    """An event that a Watch can wait for, and that a signal handler may set."""

    def __init__(self) -> None:
        self.is_set = False
        self.descriptor, self._writer = os.pipe()

    def set(self) -> None:
        was_set, self.is_set = self.is_set, True
        if not was_set and self._writer >= 0:
            os.write(self._writer, b"!")

    def close(self) -> None:
        writer, self._writer = self._writer, -1
        if writer >= 0:
            os.close(writer)
            os.close(self.descriptor)
