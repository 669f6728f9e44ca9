"""Holds the host's lock across a play's tasks, for as long as the controller renews a lease.

The holder is a detached process with a folder of its own, which the controller works with shell
commands: it touches `lease` to renew, removes `lease` if Ansible has died, and removes the whole
folder when the play is done. `gate` stays flocked until the lock is taken and `held` exists.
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
from rigbench.linux.lock import HostLock, ancestor_pids
from rigbench.linux.sysfs import read_text

LEASE_S = 120.0
_POLL_S = 0.2
_DPKG_LOCK = Path("/var/lib/dpkg/lock-frontend")


def take(lease_s: float = LEASE_S) -> dict[str, str]:
    """Start the holder. Gives its `folder`, and in `waiting_for` who has the lock, if anyone."""
    folder = Path(tempfile.mkdtemp(prefix="rigbench-lease-"))
    (folder / "lease").touch()
    ancestors = ancestor_pids()
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            _detach()
            _hold(folder, ancestors, os.fdopen(writing, "w"), lease_s)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading) as news:
        first = json.loads(news.readline() or '{"error": "the lock\'s holder ended at once"}')
    if "error" in first:
        raise RigbenchError(first["error"])
    return {"folder": str(folder), "waiting_for": first["waiting_for"]}


def _detach() -> None:
    os.setsid()
    os.chdir("/")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(nowhere, stream)


def _hold(folder: Path, ancestors: list[int], news: TextIO, lease_s: float) -> None:
    lock = HostLock("provisioning", ancestors=ancestors)

    def tell(**message: str) -> None:
        if not news.closed:
            with news:
                print(json.dumps(message), file=news)

    def acquire() -> None:
        with (folder / "gate").open("w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            try:
                lock.acquire(lambda holder: tell(waiting_for=holder))
            except RigbenchError as error:
                tell(error=str(error))
                (folder / "lease").unlink()
            else:
                (folder / "held").touch()
                tell(waiting_for="")

    threading.Thread(target=acquire, daemon=True).start()
    _outlast(folder / "lease", lease_s)
    # An installation goes on when its controller has died, and would disturb a trial.
    while (folder / "held").exists() and _dpkg_is_running():
        time.sleep(1)
    lock.release()


def _outlast(lease: Path, lease_s: float) -> None:
    """Goes by changes of the stamp and not by its age, since provisioning may set the clock."""
    seen, renewed = None, time.monotonic()
    while time.monotonic() - renewed < lease_s:
        try:
            stamp = lease.stat().st_mtime_ns
        except FileNotFoundError:
            return
        if stamp != seen:
            seen, renewed = stamp, time.monotonic()
        time.sleep(_POLL_S)


def _dpkg_is_running() -> bool:
    try:
        status = _DPKG_LOCK.stat()
    except OSError:
        return False
    file = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    return file in (read_text("/proc/locks") or "").split()
