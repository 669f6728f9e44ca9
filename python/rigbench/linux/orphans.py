"""Ending what a trial left behind when the processes that watched it were killed."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from rigbench.linux.process_tree import all_pids, with_descendants, words_of

OWNER_VARIABLE = "RIGBENCH_OWNER"
_GIVE_UP_S = 10


def end_orphans(owner: str) -> None:
    """Kill the processes of trials with this `owner`, and their descendants."""
    if owner:
        _end(lambda: with_variable(OWNER_VARIABLE, owner.__eq__))


def end_marked(mark: str) -> None:
    """Kill the processes with this random word as an argument or a value, and their descendants."""

    def is_marked(pid: int) -> bool:
        words = (*words_of(pid, "cmdline"), *words_of(pid, "environ"))
        return any(word.rpartition("=")[2] == mark for word in words)

    _end(lambda: filter(is_marked, all_pids()))


def with_variable(name: str, matches: Callable[[str], bool]) -> Iterator[int]:
    """The other processes whose environment has a matching value of this variable."""
    for pid in all_pids() - {os.getpid()}:
        # Not psutil's `environ`, which stops at the zeros that setting a process's title leaves.
        entries = (word.partition("=") for word in words_of(pid, "environ"))
        if any(key == name and matches(value) for key, _, value in entries):
            yield pid


def _end(roots: Callable[[], Iterator[int]]) -> None:
    deadline = time.monotonic() + _GIVE_UP_S
    while time.monotonic() < deadline:
        # A descendant may have cleared its environment.
        pids = {pid for root in roots() for pid in with_descendants(root)} - {os.getpid()}
        if not pids:
            return
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
