"""Finding the phase around each line, among those of all the workload's threads and processes.

A line lists where to look, nearest first. `PID.N` is one stay in a phase, `PID-` the main flow of
a process, and `PID` the whole of one.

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
class _Stay:
    pid: str
    name: str
    path: str
    outer: _Stay | None
    is_aside: bool
    is_nested: bool  # In a phase of another Python process.
    holder: str  # The path of the phase of the other kind, plain or Python's, that it began in.
    is_paused: bool = False

    def outwards(self) -> Iterator[_Stay]:
        stay: _Stay | None = self
        while stay:
            yield stay
            stay = stay.outer


class Nesting:
    """`peers` holds the processes that run the same phases as an ancestor, as ranks do when the
    first starts the others. Each has the length of the path at which the shared phases begin.
    """

    def __init__(self, peers: dict[str, int]) -> None:
        self.peers = peers
        self.too_deep: str | None = None
        self._open: dict[str, dict[str, _Stay]] = {}
        self._names: dict[str, set[str]] = {}
        self._borrowed: dict[tuple[str, str, str], _Stay] = {}
        self._by_path: Counter[str] = Counter()  # The open phases of version 0.1's probe.

    def paths_around(self, line: Line) -> tuple[str, str]:
        """Of the phase that a value belongs to, and of one of the other kind around that."""
        pid = line.sender.partition(":")[0]
        if line.around:
            return line.around, self._plain_path()
        if stay := self._around(line, pid):
            return stay.path, stay.holder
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
            stays = reversed(self._open.pop(pid, {}).values())
            return [Event("lost", stay.path) for stay in stays if not stay.is_paused]
        if not (stay := self._open.get(pid, {}).get(line.key)):
            return []  # It began before the window.
        if line.verb == "detach":
            stay.is_aside = True
            return []
        was_paused, stay.is_paused = stay.is_paused, line.verb != "resume"
        if line.verb == "leave":
            del self._open[pid][line.key]
            if not self._open[pid]:
                del self._open[pid]
        if was_paused == stay.is_paused:
            return []
        return [Event("end" if stay.is_paused else "resume", stay.path)]

    def is_inside(self, sender: str) -> bool:
        return sender.partition(":")[0] in self._open

    def _enter(self, line: Line, pid: str) -> _Stay:
        outer, name = self._around(line, pid), line.name
        first = line.within[0] if line.within else ""
        is_own = pid == PLAIN or first in self._open.get(pid, ())
        if first.startswith(f"{pid}.") and not is_own and line.around:
            name = f"{line.around}/{name}"  # Those around it began before the window.
        elif outer and not is_own:
            outer = self._borrow(outer, name, pid)
        path = f"{outer.path}/{name}" if outer else name
        if len(path) > LONGEST_NAME:
            self.too_deep, path = line.name, outer.path if outer else line.name
        is_nested = bool(outer and (outer.is_nested or outer.pid != pid))
        holder = (outer and outer.holder) or self._holder(pid)
        stay = _Stay(pid, line.name, path, outer, line.is_aside, is_nested, holder)
        self._open.setdefault(pid, {})[line.key] = stay
        self._note(pid, line.name)
        return stay

    def _borrow(self, outer: _Stay, name: str, pid: str) -> _Stay | None:
        """A worker that opens a phase which is already around it joins that."""
        for stay in outer.outwards():
            if stay.name == name:
                return stay.outer
        if pid in self.peers:
            return next((s for s in outer.outwards() if len(s.path) <= self.peers[pid]), None)
        if pid != outer.pid and len(self._borrowed) < _MOST_REMEMBERED:
            self._borrowed[pid, name, outer.path] = outer
        return outer

    def _note(self, pid: str, name: str) -> None:
        """Two processes that each ran both of two phases are peers, whichever was ahead."""
        if pid not in self._names and len(self._names) == _MOST_REMEMBERED:
            return
        names = self._names.setdefault(pid, set())
        if name in names or len(names) == _MOST_REMEMBERED:
            return
        names.add(name)
        for (borrower, inner, _), outer in self._borrowed.items():
            if borrower not in self.peers and inner in self._names.get(outer.pid, ()):
                shared = [s for s in outer.outwards() if s.name in self._names.get(borrower, ())]
                if shared:
                    self.peers[borrower] = len(shared[-1].path) - len(shared[-1].name)

    def _around(self, line: Line, pid: str) -> _Stay | None:
        if pid == PLAIN:
            return next(reversed(self._open.get(PLAIN, {}).values()), None)
        for place in line.within:
            owner, is_one, _ = place.rstrip("-").partition(".")
            if stays := self._open.get(owner):
                only_main = place.endswith("-")
                if found := stays.get(place) if is_one else _innermost(stays.values(), only_main):
                    return found
        return None

    def _plain_path(self) -> str:
        return next(reversed(self._open.get(PLAIN, {})), "")

    def _holder(self, pid: str) -> str:
        if pid != PLAIN:
            return self._plain_path()
        # Nothing tells who wrote a plain line, so it goes by the outermost Python processes.
        python = (stays.values() for owner, stays in self._open.items() if owner != PLAIN)
        found = _innermost(stay for stays in python for stay in stays if not stay.is_nested)
        return found.path if found else _deepest(self._by_path)


def _innermost(stays: Iterable[_Stay], only_main: bool = False) -> _Stay | None:
    """That of the main flow, or one inside it that has no other beside it."""
    running = {stay: stay.path for stay in stays if not stay.is_paused}
    path = _deepest(path for stay, path in running.items() if not stay.is_aside)
    if not only_main:
        path = _deepest(running.values(), path)
    return next((stay for stay in running if stay.path == path), None)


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
