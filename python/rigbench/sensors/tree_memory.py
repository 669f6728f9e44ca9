"""The memory of several processes: shared pages once, and without the page cache."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rigbench.sensors.sysfs import keyed_number, read_bytes

# The kernel's high-water mark cannot tell a program's code from a mapped data set. Counting this
# much of mapped files keeps a trial too short to be sampled comparable with a longer one.
_CODE_BYTES = 16 * 2**20
# Reading PSS walks the page tables, so it gets this share of a core, and a start.
_PSS_SHARE = 0.005
_PSS_CREDIT_S = 0.1


class TreeMemory:
    def __init__(self) -> None:
        self._peak = 0
        self._most_mapped = 0
        self._pss_after = time.monotonic() - _PSS_CREDIT_S / _PSS_SHARE

    def read(self, pids: Sequence[int]) -> int | None:
        """Memory now; None if it cannot be told at this moment."""
        sizes = {pid: size for pid in pids if (size := _resident(pid))}
        if not sizes:
            return None
        owned = {pid: own for pid, (own, _) in sizes.items()}
        mapped = max(mapped for _, mapped in sizes.values())
        self._most_mapped = max(self._most_mapped, mapped)
        largest, summed = max(owned.values()), sum(owned.values())
        # Beside one large process, a shell or two cannot share enough to matter.
        used = summed if summed - largest <= max(largest // 100, 2**20) else self._shared(owned)
        code = min(mapped, _CODE_BYTES)
        self._peak = max(self._peak, max(largest, used or 0) + code)
        return None if used is None else max(largest, used) + code

    def peak_bytes(self, high_water_bytes: int) -> int:
        """The peak, given the kernel's mark for the largest process, which misses no spike."""
        return max(self._peak, high_water_bytes - max(self._most_mapped - _CODE_BYTES, 0))

    def _shared(self, owned: dict[int, int]) -> int | None:
        now = time.monotonic()
        if now < self._pss_after:
            return None
        began = time.thread_time()
        used = sum(_proportional(pid, own) for pid, own in owned.items())
        spent_s = time.thread_time() - began
        earliest = now - _PSS_CREDIT_S / _PSS_SHARE
        self._pss_after = max(self._pss_after, earliest) + spent_s / _PSS_SHARE
        # One that left meanwhile handed its share to those read after it, so it counted twice.
        left = sum(max(own - (_resident(pid) or (0, 0))[0], 0) for pid, own in owned.items())
        return None if left > used // 20 else used


def _resident(pid: int) -> tuple[int, int] | None:
    """Bytes of anonymous and shared memory, and of mapped files."""
    try:
        data = read_bytes(f"/proc/{pid}/status")
    except OSError:
        return None
    anonymous = keyed_number(data, b"\nRssAnon:") or keyed_number(data, b"\nVmRSS:")
    if anonymous is None:  # A zombie.
        return None
    shared = keyed_number(data, b"\nRssShmem:") or 0
    return (anonymous + shared) * 1024, (keyed_number(data, b"\nRssFile:") or 0) * 1024


def _proportional(pid: int, otherwise: int) -> int:
    try:
        data = read_bytes(f"/proc/{pid}/smaps_rollup")
    except OSError:  # Another user's, or just gone, which the caller notices.
        return otherwise
    anonymous = keyed_number(data, b"\nPss_Anon:")
    if anonymous is None:  # Before Linux 5.3.
        return min((keyed_number(data, b"\nPss:") or 0) * 1024, otherwise)
    return (anonymous + (keyed_number(data, b"\nPss_Shmem:") or 0)) * 1024
