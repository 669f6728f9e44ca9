"""Finding the phase around each line, among those of all the workload's threads and processes.

A line lists where to look, nearest first. `PID.N` is one entry into a phase, `PID-` the main flow
of a process, and `PID` the whole of one.

Python's phases and those of plain lines are named apart, but each adds up the other's counts.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from rigbench.linux.sysfs import read_bytes
from rigbench.measuring.events import PLAIN, Line
from rigbench.probe import LONGEST_NAME

_MOST_REMEMBERED = 1000


class Event(NamedTuple):
    verb: str  # begin, resume, end or lost
    path: str


@dataclass(eq=False)
class _Entry:
    pid: str
    name: str
    path: str
    outer: _Entry | None
    is_aside: bool  # In a thread or task other than the process's main flow.
    is_nested: bool  # In a phase of another Python process.
    holder: str  # The path of the phase of the other kind, plain or Python's, that it began in.
    is_paused: bool = False

    def outwards(self) -> Iterator[_Entry]:
        entry: _Entry | None = self
        while entry:
            yield entry
            entry = entry.outer


class Nesting:
    """`peers` holds the processes that run the same phases as an ancestor, as ranks do when the
    first starts the others. Each has the length of the path at which the shared phases begin.
    """

    def __init__(self, peers: dict[str, int]) -> None:
        self.peers = peers
        self.too_deep: str | None = None
        self._open: dict[str, dict[str, _Entry]] = {}
        self._names: dict[str, set[str]] = {}
        self._inherited: dict[tuple[str, str, str], _Entry] = {}
        self._by_path: Counter[str] = Counter()  # The open phases of version 0.1's probe.

    def paths_around(self, line: Line) -> tuple[str, str]:
        """The path of a value's phase, and of the plain or Python phase that holds that one."""
        pid = line.sender.partition(":")[0]
        if line.around:
            return line.around, self._plain_path()
        if entry := self._around(line, pid):
            return entry.path, entry.holder
        return self._holder(pid), ""

    def events(self, line: Line) -> list[Event]:
        pid = line.sender.partition(":")[0]
        if line.verb in ("begin", "end"):
            self._by_path[line.name] += 1 if line.verb == "begin" else -1
            self._by_path = +self._by_path
            return [Event(line.verb, line.name)]
        if line.verb == "enter":
            return [Event("begin", self._enter(line, pid).path)]
        if line.verb == "lost":
            entries = reversed(self._open.pop(pid, {}).values())
            return [Event("lost", entry.path) for entry in entries if not entry.is_paused]
        if not (entry := self._open.get(pid, {}).get(line.key)):
            return []  # It began before the window.
        if line.verb == "detach":
            entry.is_aside = True
            return []
        was_paused, entry.is_paused = entry.is_paused, line.verb != "resume"
        if line.verb == "leave":
            del self._open[pid][line.key]
            if not self._open[pid]:
                del self._open[pid]
        if was_paused == entry.is_paused:
            return []
        return [Event("end" if entry.is_paused else "resume", entry.path)]

    def is_inside(self, sender: str) -> bool:
        return sender.partition(":")[0] in self._open

    def _enter(self, line: Line, pid: str) -> _Entry:
        outer, name = self._around(line, pid), line.name
        first = line.within[0] if line.within else ""
        is_own = pid == PLAIN or first in self._open.get(pid, ())
        if first.startswith(f"{pid}.") and not is_own and line.around:
            name = f"{line.around}/{name}"  # Those around it began before the window.
        elif outer and not is_own:
            outer = self._inherit(outer, name, pid)
        path = f"{outer.path}/{name}" if outer else name
        if len(path) > LONGEST_NAME:
            self.too_deep, path = line.name, outer.path if outer else line.name
        is_nested = bool(outer and (outer.is_nested or outer.pid != pid))
        holder = (outer and outer.holder) or self._holder(pid)
        entry = _Entry(pid, line.name, path, outer, line.is_aside, is_nested, holder)
        self._open.setdefault(pid, {})[line.key] = entry
        self._note(pid, line.name)
        return entry

    def _inherit(self, outer: _Entry, name: str, pid: str) -> _Entry | None:
        """A worker that opens a phase which is already around it joins that phase."""
        for entry in outer.outwards():
            if entry.name == name:
                return entry.outer
        if pid in self.peers:
            return next((s for s in outer.outwards() if len(s.path) <= self.peers[pid]), None)
        if pid != outer.pid and len(self._inherited) < _MOST_REMEMBERED:
            self._inherited[pid, name, outer.path] = outer
        return outer

    def _note(self, pid: str, name: str) -> None:
        """Two processes that each ran both of two phases are peers, whichever was ahead."""
        if pid not in self._names and len(self._names) == _MOST_REMEMBERED:
            return
        names = self._names.setdefault(pid, set())
        if name in names or len(names) == _MOST_REMEMBERED:
            return
        names.add(name)
        for (child, inner, _), outer in self._inherited.items():
            if child not in self.peers and inner in self._names.get(outer.pid, ()):
                shared = [s for s in outer.outwards() if s.name in self._names.get(child, ())]
                if shared:
                    self.peers[child] = len(shared[-1].path) - len(shared[-1].name)

    def _around(self, line: Line, pid: str) -> _Entry | None:
        if pid == PLAIN:
            return next(reversed(self._open.get(PLAIN, {}).values()), None)
        for place in line.within:
            owner, is_one, _ = place.rstrip("-").partition(".")
            if entries := self._open.get(owner):
                only_main = place.endswith("-")
                found = entries.get(place) if is_one else _innermost(entries.values(), only_main)
                if found:
                    return found
        return None

    def _plain_path(self) -> str:
        return next(reversed(self._open.get(PLAIN, {})), "")

    def _holder(self, pid: str) -> str:
        if pid != PLAIN:
            return self._plain_path()
        # Nothing tells who wrote a plain line, so it goes by the outermost Python processes.
        python = (entries.values() for owner, entries in self._open.items() if owner != PLAIN)
        found = _innermost(entry for entries in python for entry in entries if not entry.is_nested)
        return found.path if found else _deepest(self._by_path)


def _innermost(entries: Iterable[_Entry], only_main: bool = False) -> _Entry | None:
    """The main flow's innermost phase, or a deeper one if no other is open at its level."""
    running = {entry: entry.path for entry in entries if not entry.is_paused}
    path = _deepest(path for entry, path in running.items() if not entry.is_aside)
    if not only_main:
        path = _deepest(running.values(), path)
    return next((entry for entry in running if entry.path == path), None)


def _deepest(paths: Iterable[str], found: str = "") -> str:
    """The deepest below `found` that has no other phase open beside it."""
    below = sorted({path for path in paths if not found or path.startswith(f"{found}/")}, key=len)
    for place, path in enumerate(below, 1):
        if not all(other.startswith(f"{path}/") for other in below[place:]):
            break
        found = path
    return found


def has_died(sender: str) -> bool:
    """False where it cannot be told, as in a container."""
    pid, _, namespace = sender.partition(":")
    with suppress(OSError, ValueError):
        if int(namespace) == os.stat("/proc/self/ns/pid").st_ino:
            try:
                os.getpgid(int(pid))
            except ProcessLookupError:
                return True
            return read_bytes(f"/proc/{pid}/stat").rpartition(b") ")[2].startswith(b"Z")
    return False
