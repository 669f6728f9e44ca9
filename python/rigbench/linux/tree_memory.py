"""The memory of several processes: shared pages once, and without the page cache."""

from __future__ import annotations

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from rigbench.linux.sysfs import keyed_number, read_bytes

# The kernel's high-water mark cannot tell a program's code from a mapped data set. Counting this
# much of mapped files keeps a trial too short to be sampled comparable with a longer one.
_CODE_BYTES = 16 * 2**20
# Reading PSS walks the page tables, so it gets this share of a core, and a start.
_PSS_SHARE = 0.005
_PSS_CREDIT_S = 0.1
_NEGLIGIBLE_BYTES = 2**20


class _Sizes(NamedTuple):
    owned: int = 0  # Anonymous and shared memory.
    mapped: int = 0  # Files.
    high_water: int = 0  # The kernel's mark for the two together.


class TreeMemory:
    def __init__(self) -> None:
        self._peak = 0
        self._high_water = 0
        self._old_marks: dict[int, int] = {}  # Set before the window, and not ours to restart.
        self._most_mapped = 0
        self._pss_after = time.monotonic() - _PSS_CREDIT_S / _PSS_SHARE

    def read(self, pids: Sequence[int]) -> int | None:
        """Memory now; None if it cannot be told at this moment."""
        sizes = {pid: size for pid in pids if (size := _resident(pid))}
        if not sizes:
            return None
        for pid, size in sizes.items():
            if size.high_water > self._old_marks.get(pid, 0):
                self._old_marks.pop(pid, None)
                self.note_high_water(size.high_water)
        owned = {pid: size.owned for pid, size in sizes.items()}
        mapped = max(size.mapped for size in sizes.values())
        self._most_mapped = max(self._most_mapped, mapped)
        largest, summed = max(owned.values()), sum(owned.values())
        # Beside one large process, a shell or two cannot share enough to matter.
        is_alone = summed - largest <= max(largest // 100, _NEGLIGIBLE_BYTES)
        used = summed if is_alone else self._shared(owned)
        code = min(mapped, _CODE_BYTES)
        self._peak = max(self._peak, max(largest, used or 0) + code)
        return None if used is None else max(largest, used) + code

    def restart_marks(self, pids: Iterable[int]) -> int:
        """Make the kernel forget these processes' earlier peaks, and return the highest."""
        erased = 0
        for pid in pids:
            size = _resident(pid) or _Sizes()
            if size.high_water > size.owned + size.mapped + _NEGLIGIBLE_BYTES:
                try:
                    Path(f"/proc/{pid}/clear_refs").write_bytes(b"5")
                    erased = max(erased, size.high_water)
                except OSError:
                    self._old_marks[pid] = size.high_water
        return erased

    def note_high_water(self, size_bytes: int) -> None:
        """A mark that the kernel kept for one process. Unlike samples, it misses no spike."""
        self._high_water = max(self._high_water, size_bytes)

    def peak_bytes(self) -> int:
        return max(self._peak, self.less_mapped(self._high_water))

    def hidden_bytes(self) -> int:
        """How high a spike could have gone under a mark that could not be restarted."""
        return self.less_mapped(max(self._old_marks.values(), default=0))

    def less_mapped(self, high_water_bytes: int) -> int:
        return high_water_bytes - max(self._most_mapped - _CODE_BYTES, 0)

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
        left = sum(max(own - (_resident(pid) or _Sizes()).owned, 0) for pid, own in owned.items())
        return None if left > used // 20 else used


def _resident(pid: int) -> _Sizes | None:
    try:
        data = read_bytes(f"/proc/{pid}/status")
    except OSError:
        return None
    anonymous = keyed_number(data, b"\nRssAnon:") or keyed_number(data, b"\nVmRSS:")
    if anonymous is None:  # A zombie.
        return None
    shared, mapped, high_water = (
        keyed_number(data, key) or 0 for key in (b"\nRssShmem:", b"\nRssFile:", b"\nVmHWM:")
    )
    return _Sizes((anonymous + shared) * 1024, mapped * 1024, high_water * 1024)


def _proportional(pid: int, otherwise: int) -> int:
    try:
        data = read_bytes(f"/proc/{pid}/smaps_rollup")
    except OSError:  # Another user's, or just gone, which the caller notices.
        return otherwise
    anonymous = keyed_number(data, b"\nPss_Anon:")
    if anonymous is None:  # Before Linux 5.3.
        return min((keyed_number(data, b"\nPss:") or 0) * 1024, otherwise)
    return (anonymous + (keyed_number(data, b"\nPss_Shmem:") or 0)) * 1024
