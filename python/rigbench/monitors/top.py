"""The host's busiest processes, as top would list them."""

from __future__ import annotations

import heapq
import time
from contextlib import suppress
from pathlib import Path

import psutil

from rigbench.model import plausible
from rigbench.model.reason import Reason, gaps
from rigbench.monitors.base import MonitorResult
from rigbench.monitors.poller import Poller
from rigbench.monitors.timeline import Timeline

# Names, not command lines: other users' arguments can hold secrets.
_COLUMNS = ("pid", "user", "name", "cpu_percent", "memory_bytes")
_LISTED = 10
# A pass over a thousand processes takes tens of milliseconds.
_SHORTEST_INTERVAL_S = 1.0
# CPU time is counted in hundredths of a second.
_SHORTEST_SPAN_S = 0.1


def create() -> Top:
    return Top()


class Top:
    def start(self, folder: Path, interval_s: float) -> None:
        self._path = folder / "top.csv"
        self._read_at, self._cpu_s = time.monotonic(), cpu_times()
        self._poller = Poller(self._busiest, max(interval_s, _SHORTEST_INTERVAL_S))

    def stop(self, opened: float, closed: float) -> MonitorResult:
        readings = self._poller.finish()
        with Timeline(self._path, _COLUMNS, opened, closed) as timeline:
            for moment, processes in readings:
                for process in processes:
                    timeline.write(moment, process)
        if error := self._poller.error:
            reason = Reason("unreadable", f"cannot list processes: {error}")
            return MonitorResult({}, **gaps({"top": reason}))
        return MonitorResult({})

    def _busiest(self) -> list[tuple[int, str, str, float | None, int]]:
        now = time.monotonic()
        seconds = now - self._read_at
        if seconds < _SHORTEST_SPAN_S:
            return []
        before, self._cpu_s, self._read_at = self._cpu_s, cpu_times(), now
        used_s = {process: cpu_s - before.get(process, 0) for process, cpu_s in self._cpu_s.items()}
        listed = []
        for process in heapq.nlargest(_LISTED, filter(used_s.get, used_s), key=used_s.__getitem__):
            with suppress(psutil.Error):
                possible = plausible.cpu_time(seconds).holds(used_s[process])
                percent = round(100 * used_s[process] / seconds, 1) if possible else None
                user, name = process.username(), process.name()
                listed.append((process.pid, user, name, percent, process.memory_info().rss))
        return listed


def cpu_times() -> dict[psutil.Process, float]:
    """A Process compares by id and start time, so a reused id is not mistaken for the old one."""
    times = {}
    for pid in psutil.pids():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            times[process] = sum(process.cpu_times()[:2])
    return times
