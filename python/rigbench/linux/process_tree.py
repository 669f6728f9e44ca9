"""The CPU time and memory of a process's descendants, read from /proc as cheaply as it allows."""

from __future__ import annotations

import mmap
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Literal, NamedTuple

from rigbench.linux.subreaper import descendants
from rigbench.linux.sysfs import read_bytes
from rigbench.linux.system import TICKS_PER_S
from rigbench.linux.tree_memory import TreeMemory
from rigbench.model.reason import Reason

_IGNORES_SIGCHLD = 1 << (signal.SIGCHLD - 1)
_UNSETTLED = Reason("unreadable", "the workload's memory could not be read just then")


class Process(NamedTuple):
    parent: int
    name: bytes
    own_s: float
    reaped_s: float
    faults: int  # Its own page faults, and those of the children that it has reaped.
    reaped_faults: int
    size: tuple[bytes, bytes]  # Virtual and resident.
    discards_children: bool  # It ignores SIGCHLD, so their CPU time is added to nobody's.


class ProcessTree:
    """The descendants of `root`, and `root` itself if it is part of the workload.

    A root that is part of the workload adopts no orphans. They are followed once seen, and
    `is_ours` finds those that left before that. One that adopts them may have a child that is
    not the workload's, and the tree is then `without` that one and its descendants.
    """

    def __init__(
        self,
        root: int,
        *,
        with_root: bool,
        without: int = 0,
        on_scan: Callable[[Mapping[int, Process]], None] = lambda _: None,
        is_ours: Callable[[int], bool] | None = None,
    ) -> None:
        self.memory = TreeMemory()
        self.discarded_s = 0.0  # As last seen, of processes that ended without being waited for.
        # By parent: the most memory that its children touched between their last sample and end.
        self.unseen_bytes: dict[int, int] = {}
        self.processes: dict[int, Process] = {}
        self._root, self._with_root, self._without = root, with_root, without
        self._on_scan, self._is_ours = on_scan, is_ours
        self._lock = threading.Lock()
        self._pids: list[int] = [root]
        self._hosts_pids = all_pids() if is_ours else set()
        self._newest_pids = (b"", b"")  # At the last two looks.
        self._cpu_s = 0.0
        self._before_s = self._scan()

    def cpu_s(self) -> float:
        """CPU time since construction."""
        with self._lock:
            self._cpu_s = max(self._cpu_s, self._scan() - self._before_s)
            return self._cpu_s

    def memory_bytes(self) -> int | Reason:
        """Memory now, of the processes that `cpu_s` found last."""
        with self._lock:
            # Until it execs, a child of vfork has its parent's very memory.
            pids = [
                pid
                for pid, process in self.processes.items()
                if (self._with_root or pid != self._root)
                and process.size != getattr(self.processes.get(process.parent), "size", None)
            ]
            return _UNSETTLED if (size := self.memory.read(pids)) is None else size

    def pids(self) -> set[int]:
        with self._lock:
            return set(self._members()[0 if self._with_root else 1 :])

    def flags(self) -> dict[str, str]:
        why = (
            "some processes ended without being waited for (daemons, or children of one that "
            "ignores SIGCHLD), so their CPU time counts only up to their last sample; "
            "have their parent wait for them"
        )
        # Each block that opens inside another starts a small daemon, to remove its folder.
        least_s = 1 / TICKS_PER_S if self._with_root else 0
        return {"cpu_time_incomplete": why} if self.discarded_s > least_s else {}

    def _scan(self) -> float:
        found = _read_all(self._members())
        if gone := self.processes.keys() - found.keys():
            found = _read_all(found)  # A parent may have been read just before it reaped them.
            gone = self.processes.keys() - found.keys()
        self._account_for([self.processes[pid] for pid in gone], found)
        self.processes = found
        self._on_scan(found)
        seconds = self.discarded_s + sum(each.own_s + each.reaped_s for each in found.values())
        if not self._with_root and self._root in found:
            seconds -= found[self._root].own_s
        return seconds

    def _account_for(self, gone: list[Process], found: dict[int, Process]) -> None:
        """Keep the CPU time of those that have ended, unless a parent in the tree has it."""
        before, owed_s = self.processes, 0.0
        for process in gone:
            parent = before.get(process.parent)
            if parent.discards_children if parent else self._with_root:
                self.discarded_s += process.own_s + process.reaped_s
            else:
                owed_s += process.own_s + process.reaped_s
        if not self._with_root or not before:
            return
        for pid, process in found.items():
            old = before.get(pid)
            if faults := process.reaped_faults - (old.reaped_faults if old else 0):
                # `stat` rounds its user and its system time down to a tick.
                owed_s -= process.reaped_s - (old.reaped_s if old else 0) + 2 / TICKS_PER_S
                faults -= sum(each.faults for each in gone if each.parent == pid)
                self.unseen_bytes[pid] = max(self.unseen_bytes.get(pid, 0), faults * mmap.PAGESIZE)
        self.discarded_s += max(owed_s, 0.0)  # Orphaned and ended since the last scan.

    def _members(self) -> list[int]:
        """Parents before their children. The tree is walked only after a fork on the host."""
        newest_pid = read_bytes("/proc/loadavg").split()[-1]
        # A new pid causes two walks, since a child has its pid before its parent lists it.
        # Sandboxes that imitate /proc give a constant 0.
        if self._newest_pids != (newest_pid, newest_pid) or newest_pid == b"0":
            self._newest_pids = (self._newest_pids[1], newest_pid)
            self._pids = self._walk()
        return self._pids

    def _walk(self) -> list[int]:
        if not self._is_ours:
            return with_descendants(self._root, self._without)
        known, self._hosts_pids = self._hosts_pids, all_pids()
        pids = dict.fromkeys(with_descendants(self._root))
        new = self._hosts_pids - known - pids.keys()
        for orphan in (*self.processes, *filter(self._is_ours, new)):
            if orphan not in pids and orphan in self._hosts_pids:
                pids.update(dict.fromkeys(with_descendants(orphan)))
        return list(pids)


def all_pids() -> set[int]:
    return set(map(int, filter(str.isdecimal, os.listdir("/proc"))))


def with_descendants(root: int, without: int = 0) -> list[int]:
    if not os.path.exists(f"/proc/{root}/task/{root}/children"):  # An option of the kernel.
        return [root, *descendants(root, without)]
    pids = [root]
    for pid in pids:
        with suppress(OSError):
            for thread in os.listdir(f"/proc/{pid}/task"):
                with suppress(OSError):
                    children = read_bytes(f"/proc/{pid}/task/{thread}/children").split()
                    pids += (child for child in map(int, children) if child != without)
    return list(dict.fromkeys(pids))


def _read_all(pids: Iterable[int]) -> dict[int, Process]:
    return {pid: process for pid in pids if (process := _read(pid))}


def _read(pid: int) -> Process | None:
    try:
        head, _, rest = read_bytes(f"/proc/{pid}/stat").rpartition(b")")
    except OSError:
        return None
    if len(fields := rest.split()) < 31:
        return None
    try:
        # The clock that clock_getcpuclockid(3) names counts nanoseconds, and `stat` only ticks.
        own_s = time.clock_gettime((~pid << 3) | 2)
    except OSError:
        own_s = (int(fields[11]) + int(fields[12])) / TICKS_PER_S
    return Process(
        parent=int(fields[1]),
        name=head.partition(b"(")[2],
        own_s=own_s,
        reaped_s=(int(fields[13]) + int(fields[14])) / TICKS_PER_S,
        faults=int(fields[7]) + int(fields[8]),
        reaped_faults=int(fields[8]),
        size=(fields[20], fields[21]),
        discards_children=bool(int(fields[30]) & _IGNORES_SIGCHLD),
    )


def cpu_s_of(pids: set[int]) -> float:
    return sum(process.own_s + process.reaped_s for process in _read_all(pids).values())


def words_of(pid: int, file: Literal["cmdline", "environ"]) -> list[str]:
    """Empty if the process has gone, or is another user's."""
    try:
        return os.fsdecode(read_bytes(f"/proc/{pid}/{file}")).split("\0")[:-1]
    except OSError:
        return []
