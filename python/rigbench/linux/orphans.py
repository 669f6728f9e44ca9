"""Ending what a trial left behind when the processes that watched it were killed."""

from __future__ import annotations

import os
import signal
import time
from contextlib import suppress

from rigbench.linux.sysfs import read_bytes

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


def _owned(owner: str) -> set[int]:
    import psutil

    mark = os.fsencode(f"{OWNER_VARIABLE}={owner}")
    pids = set()
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error):
            if pid not in pids and mark in read_bytes(f"/proc/{pid}/environ").split(b"\0"):
                pids.add(pid)
                # A descendant may have cleared its environment.
                pids.update(child.pid for child in psutil.Process(pid).children(recursive=True))
    return pids - {os.getpid()}
