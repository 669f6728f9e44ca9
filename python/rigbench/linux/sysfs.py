"""Where sysfs is, and reading the kernel's small files."""

from __future__ import annotations

import os
from pathlib import Path


def sysfs_root() -> Path:
    return Path(os.environ.get("RIGBENCH_SYSFS") or "/sys")


def read_bytes(path: str | Path) -> bytes:
    """Several times cheaper than `open`, which matters in the sampler. Raises OSError."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        data = b""
        while chunk := os.read(descriptor, 16384):
            data += chunk
        return data
    finally:
        os.close(descriptor)


def read_text(path: str | Path) -> str | None:
    """The file's text without surrounding space, or None if it cannot be read."""
    try:
        return read_bytes(path).decode(errors="replace").strip()
    except OSError:
        return None


def read_number(path: str | Path) -> int | None:
    try:
        return int(read_bytes(path))
    except (OSError, ValueError):
        return None


def keyed_number(data: bytes, key: bytes) -> int | None:
    """The number after `key`, in a file such as /proc/meminfo."""
    start = data.find(key)
    if start < 0:
        return None
    start += len(key)
    return int(data[start : start + 48].split(None, 1)[0])
