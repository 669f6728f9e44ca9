"""Ending what a trial left behind when the processes that watched it were killed."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from rigbench.linux.process_tree import with_descendants

if TYPE_CHECKING:
    from psutil import Process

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


def with_variable(name: str, matches: Callable[[str], bool]) -> list[Process]:
    """The other processes whose environment has a matching value of this variable."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if process.pid != os.getpid() and matches(process.environ().get(name, "")):
                found.append(process)
    return found


def _owned(owner: str) -> set[int]:
    # A descendant may have cleared its environment.
    roots = with_variable(OWNER_VARIABLE, owner.__eq__)
    return {pid for root in roots for pid in with_descendants(root.pid)} - {os.getpid()}
