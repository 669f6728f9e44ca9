"""Forking a process that outlives its parent."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TextIO


def fork_detached(work: Callable[[TextIO], None]) -> TextIO:
    """Call `work` in a new session, with a pipe to write lines to. Returns the pipe's other end."""
    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            os.close(reading)
            os.setsid()
            null = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):  # Whoever started the parent reads its output to the end.
                os.dup2(null, stream)
            work(os.fdopen(writing, "w", buffering=1))
        finally:
            os._exit(0)
    os.close(writing)
    return os.fdopen(reading)
