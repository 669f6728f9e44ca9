"""Finds the files that take a command's own output, which must not be shipped."""

from __future__ import annotations

import contextlib
import os
import stat
from pathlib import Path


def output_files(pid: int) -> set[str]:
    """The files that take a process's output, by `>` or through a pipe, as with `| tee`."""
    found: set[str] = set()
    seen: set[str] = set()
    streams = [Path(f"/proc/{pid}/fd/{number}") for number in (1, 2)]
    while streams:
        stream = streams.pop()
        target = _target(stream)
        with contextlib.suppress(OSError):
            if target in seen or not stream.lstat().st_mode & stat.S_IWUSR:
                continue
            seen.add(target)
            if stream.is_file():
                found.add(target)
            elif stream.is_fifo():
                for process in filter(str.isdigit, os.listdir("/proc")):
                    if _target(Path("/proc", process, "fd/0")) == target:
                        streams += Path("/proc", process, "fd").iterdir()
    return found


def _target(link: Path) -> str:
    try:
        return os.readlink(link)
    except OSError:
        return ""
