"""Locks on the controller's folders, which may be on a network disk."""

from __future__ import annotations

import contextlib
import fcntl
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.store.files import opened

LOCK_FILE = ".lock"
KILLED_HOLDER_S = 3.0  # A controller that was just killed still holds its lock for a moment.
_BRIEF_S = 120.0
_POLL_S = 0.1


class Busy(Exception):
    """Another process still has the lock."""


@contextlib.contextmanager
def locked(folder: Path, patience_s: float | None = None) -> Iterator[None]:
    """An exclusive lock. Raises Busy after `patience_s`; without it, holders must be brief."""
    with contextlib.ExitStack() as stack:
        descriptor = stack.enter_context(opened(folder))
        try:
            _flock(descriptor, patience_s)
        except OSError:  # This disk cannot lock a folder.
            stack.enter_context(_lock_file(folder / LOCK_FILE, patience_s))
        yield


@contextlib.contextmanager
def announcing_start(results_dir: Path, *, create: bool = True) -> Iterator[None]:
    """A shared lock that `cancel` and `logs -f` wait for, held until the run has a folder."""
    is_new = create and not results_dir.exists()
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # Creating the run's folder says what is wrong.
            if is_new:
                results_dir.mkdir(parents=True, exist_ok=True)
            fcntl.flock(stack.enter_context(opened(results_dir)), fcntl.LOCK_SH)
        try:
            yield
        finally:
            if is_new:
                with contextlib.suppress(OSError):
                    results_dir.rmdir()  # Only if no run came of it.


def await_starts(results_dir: Path, say: Callable[[str], None]) -> bool:
    """Returns whether there was one to wait for."""
    with contextlib.suppress(OSError), opened(results_dir) as descriptor:
        try:
            _flock(descriptor, 0)
        except Busy:
            say(f"Waiting for a run that is being planned in {results_dir}")
            _flock(descriptor, None)
            return True
    return False


def _flock(descriptor: int, patience_s: float | None) -> None:
    if patience_s is None:
        return fcntl.flock(descriptor, fcntl.LOCK_EX)
    deadline = time.monotonic() + patience_s
    while True:
        with contextlib.suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if time.monotonic() >= deadline:
            raise Busy
        time.sleep(_POLL_S)


@contextlib.contextmanager
def _lock_file(path: Path, patience_s: float | None) -> Iterator[None]:
    """A stale lock is known by its pid, not its age: the disk's clock may differ from ours."""
    import filelock

    try:
        held = filelock.SoftFileLock(path).acquire(_BRIEF_S if patience_s is None else patience_s)
    except filelock.Timeout:
        if patience_s is None:
            raise RigbenchError(f"{path} stays locked. If no rigbench runs, delete it.") from None
        raise Busy from None
    with held:
        yield
