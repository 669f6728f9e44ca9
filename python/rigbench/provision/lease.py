"""Holds the host's lock across a play's tasks, for as long as the controller renews a lease.

The holder is a detached process with a folder of its own, which the controller drives by shell
commands: it touches `lease` to renew, removes `lease` if Ansible has died, and removes the whole
folder when the play is done. `acquiring` is flocked until the lock is taken and `held` exists.
"""

from __future__ import annotations

import fcntl
import json
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path
from typing import TextIO

from rigbench.errors import RigbenchError
from rigbench.linux.detach import fork_detached
from rigbench.linux.lock import HostLock, ancestor_pids, holder_pids

LEASE_S = 120.0
_POLL_S = 0.2
_DPKG_LOCK = Path("/var/lib/dpkg/lock-frontend")


def take(lease_s: float = LEASE_S) -> dict[str, str]:
    """Start the holder. Gives its `folder`, and in `waiting_for` who has the lock, if anyone."""
    folder = Path(tempfile.mkdtemp(prefix="rigbench-lease-"))
    (folder / "lease").touch()
    ancestors = ancestor_pids()

    def hold(pipe: TextIO) -> None:
        try:
            os.chdir("/")
            _hold(folder, ancestors, pipe, lease_s)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    with fork_detached(hold) as pipe:
        first = json.loads(pipe.readline() or '{"error": "the lock\'s holder ended at once"}')
    if "error" in first:
        raise RigbenchError(first["error"])
    return {"folder": str(folder), "waiting_for": first["waiting_for"]}


def _hold(folder: Path, ancestors: list[int], pipe: TextIO, lease_s: float) -> None:
    lock = HostLock("provisioning", ancestors=ancestors)

    def tell(**message: str) -> None:
        if not pipe.closed:
            with pipe:
                print(json.dumps(message), file=pipe)

    def acquire() -> None:
        with (folder / "acquiring").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                lock.acquire(lambda holder: tell(waiting_for=holder))
            except RigbenchError as error:
                tell(error=str(error))
                (folder / "lease").unlink()
            else:
                (folder / "held").touch()
                tell(waiting_for="")

    threading.Thread(target=acquire, daemon=True).start()
    _wait_for_expiry(folder / "lease", lease_s)
    # An installation goes on when its controller has died, and would disturb a trial.
    while (folder / "held").exists() and holder_pids(_DPKG_LOCK):
        time.sleep(1)
    lock.release()


def _wait_for_expiry(lease: Path, lease_s: float) -> None:
    """Watches for changes of the mtime and not its age, since provisioning may set the clock."""
    seen, renewed = None, time.monotonic()
    while time.monotonic() - renewed < lease_s:
        try:
            stamp = lease.stat().st_mtime_ns
        except FileNotFoundError:
            return
        if stamp != seen:
            seen, renewed = stamp, time.monotonic()
        time.sleep(_POLL_S)
