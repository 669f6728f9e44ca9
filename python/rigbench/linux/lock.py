"""The lock that experiments, provisioning and CI jobs share, so that they never overlap.

It is a flock, which the kernel frees however its holder ends. The file says who holds it.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import stat
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import psutil

from rigbench.errors import RigbenchError
from rigbench.linux.sysfs import read_text
from rigbench.model.slurm import NODE_VARIABLE
from rigbench.store.files import utc_now
from rigbench.store.layout import folder_name

PATH_VARIABLE = "RIGBENCH_LOCK"
TOKEN_VARIABLE = "RIGBENCH_LOCK_TOKEN"


class HostInUse(RigbenchError):
    """Someone else holds the lock."""


def lock_path(configured: str | None = None) -> Path:
    """In a Slurm job it is the node's own, even where all nodes see one disk."""
    path, node = _host_lock_path(configured), os.environ.get(NODE_VARIABLE)
    return path.with_name(f"{path.name}.{folder_name(node)}") if node else path


def _host_lock_path(configured: str | None) -> Path:
    """The configured path, else $RIGBENCH_LOCK, else one that is the same for every user."""
    chosen = configured or os.environ.get(PATH_VARIABLE)
    if chosen:
        return Path(chosen).expanduser()
    with contextlib.suppress(OSError):
        if os.stat("/run/lock").st_mode & stat.S_IWOTH:
            return Path("/run/lock/rigbench.lock")
    return Path("/tmp/rigbench.lock")


def ancestor_pids() -> list[int]:
    return [parent.pid for parent in psutil.Process().parents()]


def holder_pids(file: Path | int) -> dict[str, int]:
    """Who has locked a file, given by path or descriptor, by kind of lock: FLOCK, POSIX, OFDLCK."""
    try:
        status = os.stat(file)
    except OSError:
        return {}
    inode = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:{status.st_ino}"
    rows = map(str.split, (read_text("/proc/locks") or "").splitlines())
    return {row[1]: int(row[4]) for row in rows if row[5] == inode}  # A waiter's row is longer.


class HostLock:
    """Held by one process at a time; the holder's descendants queue for a nested lock.

    A descendant is known by `$RIGBENCH_LOCK_TOKEN`, which the holder sets to its `token`, or
    by having among its `ancestors` the holder or the `on_behalf_of` process.
    """

    def __init__(
        self,
        what: str,
        path: Path | None = None,
        *,
        user: str | None = None,
        ancestors: Collection[int] | None = None,
        on_behalf_of: int | None = None,
    ) -> None:
        self._path = path or lock_path()
        self._ancestors = ancestor_pids() if ancestors is None else ancestors
        self._inherited = [part for part in os.environ.get(TOKEN_VARIABLE, "").split(",") if part]
        self._record: dict[str, Any] = {
            "what": what,
            "user": user or psutil.Process().username(),
            "pid": os.getpid(),
            "on_behalf_of": on_behalf_of,
            "token": os.urandom(8).hex(),
        }
        self._descriptor: int | None = None

    @property
    def token(self) -> str:
        """The value of $RIGBENCH_LOCK_TOKEN that marks a process as our descendant."""
        return ",".join([*self._inherited, self._record["token"]])

    def acquire(self, on_wait: Callable[[str], None] | None = None) -> None:
        """Block until the lock is ours. `on_wait` is told who has it, and may raise to give up."""
        path = self._path
        while True:
            descriptor = _open_shared(path)
            try:
                if not _try_flock(descriptor):
                    holder = _read_holder(descriptor)
                    if self._descends_from(holder):
                        os.close(descriptor)
                        path = path.with_name(f"{path.name}.inner")
                        continue
                    if on_wait:
                        on_wait(_describe(holder))
                    fcntl.flock(descriptor, fcntl.LOCK_EX)
                # The record is optional: a full disk or a read-only file must not stop the work.
                with contextlib.suppress(OSError):
                    os.ftruncate(descriptor, 0)
                    record = json.dumps({**self._record, "since": utc_now()})
                    os.pwrite(descriptor, record.encode(), 0)
            except BaseException:
                os.close(descriptor)
                raise
            self._descriptor = descriptor
            return

    def acquire_now(self) -> HostLock:
        """As `acquire`, but raises HostInUse where that would wait."""

        def refuse(holder: str) -> None:
            raise HostInUse(f"the host is in use by {holder}; try again when that has ended.")

        self.acquire(refuse)
        return self

    def release(self) -> None:
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, 0)
            os.close(self._descriptor)
            self._descriptor = None

    def __enter__(self) -> HostLock:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def _descends_from(self, holder: dict[str, Any]) -> bool:
        return (
            holder.get("token") in self._inherited
            or holder.get("kernel_pid") in self._ancestors
            or holder.get("on_behalf_of") in self._ancestors
        )


def _open_shared(path: Path) -> int:
    try:
        # In a sticky folder the kernel refuses O_CREAT on another user's file, so it comes last.
        while True:
            try:
                return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
            except PermissionError:
                return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
            except FileNotFoundError:
                path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(FileExistsError):
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL)
                os.fchmod(descriptor, 0o666)
                return descriptor
    except OSError as error:
        raise RigbenchError(
            f"cannot open the host's lock {path}: {error.strerror}. "
            "Set rigbench_lock to a file that every user of the host may write."
        ) from error


def _try_flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise RigbenchError(
            f"the host's lock is on a disk that cannot lock files ({error.strerror}). "
            "Set rigbench_lock to a file on a local disk."
        ) from error
    return True


def _read_holder(descriptor: int) -> dict[str, Any]:
    try:
        record = json.loads(os.pread(descriptor, 4096, 0))
    except ValueError:
        record = {}
    # The kernel also knows holders that write no record, such as flock(1).
    kernel_pid = holder_pids(descriptor).get("FLOCK")
    return {**(record if isinstance(record, dict) else {}), "kernel_pid": kernel_pid}


def _describe(holder: dict[str, Any]) -> str:
    if {"what", "user", "pid", "since"} <= holder.keys():
        return "{user} ({what}, process {pid}, since {since})".format_map(holder)
    return f"process {holder['kernel_pid']}" if holder["kernel_pid"] else "another process"
