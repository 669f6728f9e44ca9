"""Several processes that are measured as one workload."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from rigbench.runtimes.runtime import Launcher, LaunchError, Usage

_KILLED = -9


class ProcessGroup:
    """A Launcher. It ends with its first member, the main one, which needs the others to last."""

    pipes: Sequence[int] = ()

    def __init__(self, members: Mapping[str, Launcher]) -> None:
        self._members = list(members.values())
        self._main, *self._others = self._members
        self.ended: float | None = None
        self.image = self._main.image
        self.ended_early: tuple[str, int] | None = None  # A member's name and exit code.
        self._ended_at: float | None = None
        self._is_stopping = False
        self._peak_bytes = 0
        self._at_end: list[Usage] | None = None  # The others', so that their exit is not charged.
        self._threads = [
            threading.Thread(target=self._follow, args=member, name="rigbench-group", daemon=True)
            for member in list(members.items())[1:]
        ]
        for thread in self._threads:
            thread.start()

    def start(self) -> None:
        for member in reversed(self._members):
            member.start()

    def wait(self) -> int:
        exit_code = self._main.wait()
        self._is_stopping, self.ended = True, self._main.ended
        if self.ended_early and (self._ended_at or 0) > (self.ended or 0):
            self.ended_early = None  # It ended after the main one, and we heard of it first.
        self._at_end = [member.usage() for member in self._others]
        return exit_code

    def usage(self) -> Usage:
        others = self._at_end or [member.usage() for member in self._others]
        usages = [self._main.usage(), *others]
        sizes = [usage.memory_bytes for usage in usages if usage.memory_bytes is not None]
        memory_bytes = sum(sizes) if len(sizes) == len(usages) else None
        self._peak_bytes = max(self._peak_bytes, memory_bytes or 0)
        return Usage(_total_cpu_s(usages), memory_bytes)

    def pids(self) -> set[int]:
        return set().union(*(member.pids() for member in self._members))

    def note_peak(self, memory_bytes: int) -> None:
        self._peak_bytes = max(self._peak_bytes, memory_bytes)

    def stop(self) -> None:
        self._is_stopping = True
        self._main.stop()

    def close(self) -> Usage:
        self._is_stopping = True
        totals: list[Usage] = []
        with ExitStack() as stack:  # Every member is closed, even if one fails to.
            for member in reversed(self._members):
                stack.callback(lambda each: totals.append(each.close()), member)
            for member, thread in zip(self._others, self._threads):
                member.stop()
                thread.join()
        # The members need not peak together, so their peaks are not added up.
        peaks = [usage.memory_bytes for usage in totals if usage.memory_bytes is not None]
        return Usage(
            _total_cpu_s([totals[0], *(self._at_end or totals[1:])]),
            max(self._peak_bytes, *peaks) if len(peaks) == len(totals) else None,
            {name: reason for usage in totals for name, reason in usage.missing.items()},
            {name: detail for usage in totals for name, detail in usage.flags.items()},
        )

    def _follow(self, name: str, member: Launcher) -> None:
        try:
            exit_code = member.wait()
        except LaunchError:
            exit_code = _KILLED
        if not self._is_stopping:
            self._ended_at, self.ended_early = member.ended, (name, exit_code)
            self.stop()


def _total_cpu_s(usages: Sequence[Usage]) -> float | None:
    known = [usage.cpu_s for usage in usages if usage.cpu_s is not None]
    return sum(known) if len(known) == len(usages) else None
