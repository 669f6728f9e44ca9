"""`phase` and `metric`, for a workload to import. Outside a trial they do nothing.

This file is copied into environments that have nothing of ours, so it stands alone, and imports
little: its import time is part of the workload's.
"""

from __future__ import annotations

import os
import sys
import time
from _thread import get_ident
from contextlib import contextmanager, suppress
from contextvars import ContextVar

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

EVENTS_VARIABLE = "RIGBENCH_EVENTS"
# With four bytes a character, a line stays within the 4096 bytes that a pipe writes atomically.
LONGEST_NAME = 200
LONGEST_TEXT = 500

# The event pipes of the `measure()` blocks that are open in this process.
listeners: list[str] = []

_path: ContextVar[str | None] = ContextVar("rigbench_phase", default=None)
# Threads do not inherit a context, so a worker takes the phase of the thread that imported us.
_first_thread = get_ident()
_shared_path = [""]


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Give this block, or the decorated function, its own time and energy. Phases nest."""
    outer = _current_path()
    path = _checked(f"{outer}/{_checked(name)}" if outer else name)
    synchronize()
    _enter(path)
    _send("begin", path)
    try:
        yield
        synchronize()  # Not after an exception: a second CUDA error would hide the first.
    finally:
        _send("end", path)
        _enter(outer)


def metric(name: str, value: Any) -> None:
    """Report a number or a short text. `samples` and `tokens` add up; others form a series."""
    _checked(name)
    if not _pipes():
        return  # Before float(), which would make a tensor wait for its GPU.
    if isinstance(value, str):
        _send("text", _current_path(), name, " ".join(value[:LONGEST_TEXT].split()))
        return
    try:
        number = float(value)
    except (TypeError, ValueError, RuntimeError):
        kind = type(value).__name__
        raise TypeError(f"metric {name!r} takes one number or a text, not this {kind}") from None
    _send("number", _current_path(), name, repr(number))


def synchronize() -> None:
    """Wait for the CUDA work that torch has queued, without importing torch or starting CUDA."""
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if cuda is None or not _pipes() or not cuda.is_initialized():
        return
    if getattr(cuda, "is_current_stream_capturing", bool)():
        return  # Waiting would break the graph that is being captured.
    # Touching a GPU that the workload does not use would create a context there.
    used = [index for index in range(cuda.device_count()) if cuda.memory_reserved(index)]
    for index in used or [cuda.current_device()]:
        cuda.synchronize(index)


def _checked(name: str) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a phase or metric is named by a string, not by {name!r}")
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise ValueError(f"a name is 1 to {LONGEST_NAME} printable characters, not {name!r}")
    return name


def _current_path() -> str:
    path = _path.get()
    return _shared_path[0] if path is None else path


def _enter(path: str) -> None:
    if get_ident() == _first_thread:
        _shared_path[0] = path
        _path.set(path)
    else:
        _path.set(None if path == _shared_path[0] else path)


def _pipes() -> list[str]:
    trial = os.environ.get(EVENTS_VARIABLE)
    return [trial, *listeners] if trial else listeners


def _send(*fields: str) -> None:
    line = "\t".join((f"@{time.monotonic()!r}", *fields)) + "\n"
    for pipe in _pipes():
        # Opened anew each time, since workloads fork and close descriptors as they please.
        with suppress(OSError):  # The trial is over.
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.set_blocking(descriptor, True)
                os.write(descriptor, line.encode("utf-8", "replace"))
            finally:
                os.close(descriptor)
