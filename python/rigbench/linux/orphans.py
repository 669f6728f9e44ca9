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
    deadline = time.monotonic() + _GIVE_UP_S
    while owner and (pids := _owned(owner)) and time.monotonic() < deadline:
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def with_variable(name: str, matches: Callable[[str], bool]) -> Iterator[int]:
    """The other processes whose environment has a matching value of this variable."""
    for pid in all_pids() - {os.getpid()}:
        # Not psutil's `environ`, which stops at the zeros that setting a process's title leaves.
        entries = (word.partition("=") for word in words_of(pid, "environ"))
        if any(key == name and matches(value) for key, _, value in entries):
            yield pid


def _owned(owner: str) -> set[int]:
    # A descendant may have cleared its environment.
    roots = with_variable(OWNER_VARIABLE, owner.__eq__)
    return {pid for root in roots for pid in with_descendants(root)} - {os.getpid()}
