"""Intel PCM: instructions per cycle, cache hits and memory bandwidth of the whole host."""

from __future__ import annotations

import os
import re
import time
from datetime import timezone
from pathlib import Path

from rigbench.linux.sysfs import read_text
from rigbench.logs.formats.pcm import Row, csv_rows
from rigbench.model import plausible
from rigbench.model.reason import Reason, Unavailable
from rigbench.monitors.base import MonitorResult
from rigbench.monitors.program import Program, ProgramMonitor, find
from rigbench.monitors.timeline import Timeline, result

_COLUMNS = (
    "instructions_per_cycle",
    "l2_hit_percent",
    "l3_hit_percent",
    "memory_read_bytes_per_second",
    "memory_write_bytes_per_second",
)
_METRICS = tuple(f"pcm_{column}" for column in _COLUMNS)
_BOUNDS = (
    plausible.Bounds(0, 16, " instructions a cycle"),  # No core retires as many.
    *[plausible.PERCENT] * 2,
    *[plausible.BYTES_PER_SECOND] * 2,
)
# PCM prints memory traffic to 0.01 GB an interval, which is too coarse for shorter ones.
_SHORTEST_INTERVAL_S = 0.5
_CLOCK_TOLERANCE_S = 0.1
_PROGRAMMED = re.compile(r"^Detected .*codename", re.MULTILINE)
_NOT_COUNTED = -1  # As PCM prints it.
_RAW = "pcm-raw.csv"
_NO_COUNTER = Reason("no_device", "PCM has no such counter on this CPU or virtual machine")


def start_pcm(folder: Path, interval_s: float) -> Program:
    """Returns once PCM is counting. Raises Unavailable."""
    pcm = find(("pcm", "pcm.x"), (), "pcm")
    program = Program([pcm, f"{interval_s:g}", f"-csv={folder / _RAW}", "-nc"], folder / "pcm.log")
    if not program.await_ready(lambda: bool(_PROGRAMMED.search(program.output()))):
        raise Unavailable(_refusal(program.output()))
    return program


def create() -> Pcm:
    return Pcm()


class Pcm(ProgramMonitor):
    metrics = _METRICS
    ended_early = Reason("unreadable", "PCM ended during the trial; see monitors/pcm.log")

    def _launch(self, interval_s: float) -> Program:
        self._interval_s = max(interval_s, _SHORTEST_INTERVAL_S)
        self._clock_offset = time.time() - time.monotonic()
        program = start_pcm(self._folder, self._interval_s)
        time.sleep(self._interval_s)  # Its first interval is dropped: old versions garble it.
        return program

    def _sum_up(self, opened: float, closed: float) -> MonitorResult:
        if not (self._folder / _RAW).exists():
            return result(_METRICS, {}, self.ended_early)
        if abs(time.time() - time.monotonic() - self._clock_offset) > _CLOCK_TOLERANCE_S:
            why = "the clock, by which PCM stamps its rows, was set meanwhile"
            return result(_METRICS, {}, Reason("unreadable", why))
        why = f"no whole PCM interval of {self._interval_s:g} s lies within the trial"
        reason = Reason("too_short", why)
        raw = (self._folder / _RAW).open(errors="replace")
        with raw, Timeline(self._folder / "pcm.csv", _COLUMNS, opened, closed) as timeline:
            ended = None
            for row in csv_rows(raw):
                stamp = row.ended().replace(tzinfo=timezone.utc).timestamp()
                began, ended = ended, stamp - self._clock_offset
                if began is None or ended <= began:
                    continue
                seconds = ended - began
                inside = timeline.holds(began, ended)
                values = [
                    timeline.checked(name, value, bounds, counts=inside)
                    for name, value, bounds in zip(_METRICS, _values(row, seconds), _BOUNDS)
                ]
                timeline.write(ended, values)
                if inside:
                    reason = _NO_COUNTER
                    for name, value in zip(_METRICS[1:], values[1:]):
                        timeline.add(name, value, seconds)
                    # Weighted by cycles, this is all instructions over all cycles.
                    timeline.add(_METRICS[0], values[0], row.system("ACYC") or 0)
        means = timeline.means()
        reads, writes = _METRICS[3:]
        if means.get(reads) == 0:  # The columns are there, but the counters stand still.
            del means[reads]
            means.pop(writes, None)
        return result(_METRICS, {**means, **timeline.impossible}, reason)


def _values(row: Row, seconds: float) -> list[float | None]:
    def scaled(name: str, factor: float) -> float | None:
        value = row.system(name)
        return None if value is None or value == _NOT_COUNTED else round(value * factor, 6)

    instructions, cycles = row.system("INST"), row.system("ACYC")
    # Counters that a hypervisor hides read zero, and a running machine never does.
    counting = bool(instructions and cycles)
    return [
        round(instructions / cycles, 6) if instructions and cycles and cycles > 0 else None,
        scaled("L2HIT", 100) if counting else None,
        scaled("L3HIT", 100) if counting else None,
        scaled("READ", 1e9 / seconds),
        scaled("WRITE", 1e9 / seconds),
    ]


def _refusal(output: str) -> Reason:
    if "unsupported processor" in output:
        if "GenuineIntel" not in (read_text("/proc/cpuinfo") or ""):
            return Reason("unsupported", "PCM does not support the CPU, which is not Intel's")
        fix = "rigbench provision --tags pcm -e pcm_source=git"
        return Reason("unsupported", "this version of PCM does not support the CPU", fix)
    if "occupied by other application" in output:
        why = "another program holds the CPU's counters; stop it, or reset them"
        return Reason("unreadable", why, "sudo pcm -r -i=1")
    if os.geteuid():
        return Reason("no_permission", "PCM needs root", "rigbench run SPEC --become")
    if "no MSR" in output:
        return Reason("no_driver", "PCM cannot open the MSRs", "rigbench provision --tags msr")
    last_line = output.strip().rpartition("\n")[2]
    return Reason("unreadable", f"PCM did not start: {last_line[:200] or 'it printed nothing'}")
