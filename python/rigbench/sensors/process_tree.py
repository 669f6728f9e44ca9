"""The CPU time and memory of a process's descendants, read from /proc as cheaply as it allows."""

from __future__ import annotations

import os
import signal
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from rigbench.sensors.sysfs import keyed_number, read_bytes
from rigbench.sensors.system import TICKS_PER_S
from rigbench.sensors.tree_memory import TreeMemory

_IGNORES_SIGCHLD = 1 << (signal.SIGCHLD - 1)


class _Process(NamedTuple):
    parent: int
    own_s: float
    reaped_s: float
    size: tuple[bytes, bytes]  # Virtual and resident.
    discards_children: bool  # It ignores SIGCHLD, so their CPU time is added to nobody's.


class ProcessTree:
    """The descendants of `root`, and `root` itself if it is part of the workload."""

    def __init__(self, root: int, *, with_root: bool) -> None:
        self.memory = TreeMemory()
        self.discarded_s = 0.0  # As last seen, of processes that ended without being waited for.
        self._root, self._with_root = root, with_root
        self._lock = threading.Lock()
        self._pids: list[int] = [root]
        self._newest_pids = (b"", b"")  # At the last two looks.
        self._processes: dict[int, _Process] = {}
        self._cpu_s = 0.0
        self._before_s = self._scan()

    def cpu_s(self) -> float:
        """CPU time since construction."""
        with self._lock:
            # A child that is reaped in the middle of a scan is missed by that scan alone.
            self._cpu_s = max(self._cpu_s, self._scan() - self._before_s)
            return self._cpu_s

    def memory_bytes(self) -> int | None:
        """Memory now, of the processes that `cpu_s` found last."""
        with self._lock:
            # Until it execs, a child of vfork has its parent's very memory.
            pids = [
                pid
                for pid, process in self._processes.items()
                if (self._with_root or pid != self._root)
                and process.size != getattr(self._processes.get(process.parent), "size", None)
            ]
            return self.memory.read(pids)

    def pids(self) -> set[int]:
        with self._lock:
            return set(self._members()[0 if self._with_root else 1 :])

    def _scan(self) -> float:
        found = {pid: process for pid in self._members() if (process := _read(pid))}
        for pid, gone in self._processes.items():
            parent = self._processes.get(gone.parent)
            if pid not in found and parent and parent.discards_children:
                self.discarded_s += gone.own_s + gone.reaped_s
        self._processes = found
        seconds = self.discarded_s + sum(each.own_s + each.reaped_s for each in found.values())
        if not self._with_root and self._root in found:
            seconds -= found[self._root].own_s
        return seconds

    def _members(self) -> list[int]:
        """Parents before their children. The tree is walked only if the host has forked."""
        newest_pid = read_bytes("/proc/loadavg").split()[-1]
        # Twice for each fork, since a child has its id before its parent lists it.
        # Sandboxes that imitate /proc give a constant 0.
        if self._newest_pids != (newest_pid, newest_pid) or newest_pid == b"0":
            self._newest_pids = (self._newest_pids[1], newest_pid)
            self._pids = _descendants(self._root)
        return self._pids


def _descendants(root: int) -> list[int]:
    pids = [root]
    if not os.path.exists(f"/proc/{root}/task/{root}/children"):  # An option of the kernel.
        import psutil

        with suppress(psutil.Error):
            pids += [child.pid for child in psutil.Process(root).children(recursive=True)]
        return pids
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError):
                    pids += map(int, read_bytes(f"/proc/{pid}/task/{thread}/children").split())
    return list(dict.fromkeys(pids))


def _read(pid: int) -> _Process | None:
    try:
        fields = read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    except OSError:
        return None
    if len(fields) < 31:
        return None
    try:
        # The clock that clock_getcpuclockid(3) names counts nanoseconds, and `stat` only ticks.
        own_s = time.clock_gettime((~pid << 3) | 2)
    except OSError:
        own_s = (int(fields[11]) + int(fields[12])) / TICKS_PER_S
    reaped_s = (int(fields[13]) + int(fields[14])) / TICKS_PER_S
    discards = bool(int(fields[30]) & _IGNORES_SIGCHLD)
    return _Process(int(fields[1]), own_s, reaped_s, (fields[20], fields[21]), discards)


def cpu_s_of(pids: set[int]) -> float:
    return sum(process.own_s + process.reaped_s for process in map(_read, pids) if process)


def own_high_water_bytes() -> int:
    return (keyed_number(read_bytes("/proc/self/status"), b"VmHWM:") or 0) * 1024
