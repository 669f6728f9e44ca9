"""Several processes that are measured as one workload."""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from rigbench.model.reading import all_known, total
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import Launcher, Usage


class ProcessGroup(Launcher):
    """It ends with its first member, the main one, which needs the others to last."""

    def __init__(self, members: Mapping[str, Launcher]) -> None:
        self._members = members
        self._main, *self._others = members.values()
        self.image = self._main.image
        self._peak_bytes = 0
        self._at_end: list[Usage] = []  # The others', so that their shutdown is not charged.
        self._pool = ThreadPoolExecutor(len(self._others), "rigbench-group")
        self._exits = {name: self._pool.submit(members[name].wait) for name in list(members)[1:]}
        for exit_code in self._exits.values():
            exit_code.add_done_callback(lambda _: self.stop())

    def start(self) -> None:
        for member in (*self._others, self._main):
            member.start()

    def wait(self) -> int:
        exit_code = self._main.wait()
        self.ended, self._at_end = self._main.ended, [each.usage() for each in self._others]
        return exit_code

    def usage(self) -> Usage:
        usages = [self._main.usage(), *(self._at_end or (each.usage() for each in self._others))]
        if not isinstance(memory_bytes := total(each.memory_bytes for each in usages), Reason):
            self.note_peak(memory_bytes := int(memory_bytes))
        return Usage(total(each.cpu_s for each in usages), memory_bytes)

    def pids(self) -> set[int]:
        return {pid for member in self._members.values() for pid in member.pids()}

    def note_peak(self, memory_bytes: int) -> None:
        self._peak_bytes = max(self._peak_bytes, memory_bytes)

    def stop(self) -> None:
        self._main.stop()

    def close(self) -> Usage:
        totals: dict[str, Usage] = {}
        with ExitStack() as stack:  # Last in, first out; and each step runs even if one fails.
            for name in reversed(list(self._members)):
                stack.callback(lambda key: totals.update({key: self._members[key].close()}), name)
            stack.callback(self._pool.shutdown)
            for member in self._others:
                stack.callback(member.stop)
        exit_codes = {name: exit_code.result() for name, exit_code in self._exits.items()}
        ends = {name: self._members[name].ended or 0.0 for name in exit_codes}
        first = min(ends, key=ends.__getitem__)
        flags: dict[str, str] = {}
        for name, usage in totals.items():
            for flag, detail in usage.flags.items():
                flags[flag] = "; ".join(filter(None, [flags.get(flag), f"{name}: {detail}"]))
        usages = list(totals.values())
        # The members need not peak together, so their peaks are not added up.
        peaks = all_known(usage.memory_bytes for usage in usages)
        return Usage(
            total(usage.cpu_s for usage in (usages[0], *(self._at_end or usages[1:]))),
            peaks if isinstance(peaks, Reason) else max(self._peak_bytes, *peaks),
            flags,
            (first, exit_codes[first]) if self.ended and ends[first] < self.ended else None,
        )
