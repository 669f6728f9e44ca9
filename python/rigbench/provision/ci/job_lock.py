"""The host's lock, held on a CI job's behalf by a process that outlasts the job.

As a program, it tests that this user can open the lock at the given path (empty for the default).
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psutil

from rigbench.errors import RigbenchError
from rigbench.linux.lock import TOKEN_VARIABLE, HostInUse, HostLock, lock_path
from rigbench.linux.orphans import with_variable

GRACE_S = 20


@contextmanager
def held_for_job(what: str, parent: int, say: Callable[[str], None]) -> Iterator[str]:
    """Yields the lock's token, for the job's processes that do not descend from `parent`."""
    lock = HostLock(what, ancestors=(), on_behalf_of=parent)
    lock.acquire(lambda holder: say(f"Waiting for this host, which is held by {holder}"))
    try:
        yield lock.token
    finally:
        try:
            _end_leftovers(lock.token)
            # Wait for the nested lock: the job may have started an experiment as another user.
            with HostLock(what, ancestors=[parent]):
                pass
        finally:
            lock.release()


def _end_leftovers(token: str) -> None:
    """A cancelled job's experiment is detached, and would disturb whoever has the host next."""
    leftovers = []
    for pid in with_variable(TOKEN_VARIABLE, lambda value: token in value):
        with suppress(psutil.Error):
            if (process := psutil.Process(pid)).uids().real == os.getuid():
                process.terminate()
                leftovers.append(process)
    for process in psutil.wait_procs(leftovers, GRACE_S)[1]:
        with suppress(psutil.Error):
            process.kill()


if __name__ == "__main__":
    try:
        with suppress(HostInUse):
            HostLock("a test of the runner", lock_path(sys.argv[1]), ancestors=()).acquire_now()
    except RigbenchError as error:
        sys.exit(str(error))
