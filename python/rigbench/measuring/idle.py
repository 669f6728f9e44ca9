"""Measuring what the host draws when it does nothing, and how well that is known."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rigbench.gpu.selection import Selection
from rigbench.gpu.state import GpuState
from rigbench.linux import system
from rigbench.linux.pipes import Latch, Watch
from rigbench.measuring.disturbance import Disturbance
from rigbench.measuring.energy import Energy, Mark
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.outcome import CANCELLED
from rigbench.meters import gpu
from rigbench.model.reading import Value, ratio, split, total
from rigbench.model.reason import Reason
from rigbench.model.records import IdlePower, TrialIdle
from rigbench.store.idle import no_idle

_POLL_S = 0.1
_INTERVALS = 8
_RAPL_STEP_S = 0.001
_STEADY_SHARE = 0.1  # By how much the power of the two halves may differ,
_EDGE_S = 0.02  # beyond what the timing of the readings explains.


class Source(NamedTuple):
    """The CPUs, the DRAM or one GPU."""

    joules: Value
    by_interval_j: list[float]
    step_s: float  # Of the counter behind `joules`.


@dataclass
class IdleReading:
    intervals_s: list[float]
    sources: dict[str, Source]  # By "cpu", "dram" or a GPU's UUID.
    no_gpu: str | None
    unrest: str | None = None  # Why the host was not at rest.

    def watts(self, name: str) -> Value:
        absent = Reason("no_idle", f"{name} was not there when idle power was measured")
        joules = self.sources[name].joules if name in self.sources else absent
        return ratio(joules, math.fsum(self.intervals_s) or math.inf)

    def of_host(self) -> IdlePower:
        uuids = [name for name in self.sources if name not in ("cpu", "dram")]
        watts, missing = split({f"{part}_power_w": self.watts(part) for part in ("cpu", "dram")})
        gpu_watts, gpu_missing = split({uuid: self.watts(uuid) for uuid in uuids})
        if reason := self.no_gpu or "; ".join(dict.fromkeys(gpu_missing.values())):
            missing["gpu_power_w"] = reason
        return IdlePower(
            seconds=math.fsum(self.intervals_s),
            cpu_power_w=watts["cpu_power_w"],
            dram_power_w=watts["dram_power_w"],
            gpu_power_w=gpu_watts,
            missing=missing,
        )

    def over(self, names: Sequence[str]) -> TrialIdle:
        """These sources together. They are added up in each interval, since they vary together."""
        watts = total(map(self.watts, names))
        if isinstance(watts, Reason):
            return no_idle(f"idle power could not be measured: {watts.text}")
        count, seconds = len(self.intervals_s), math.fsum(self.intervals_s)
        if count < 2:
            return no_idle("rigbench was held up while it measured idle power")
        sources = [self.sources[name] for name in names]
        joules = list(map(math.fsum, zip(*(source.by_interval_j for source in sources))))
        mean_w = math.fsum(joules) / seconds
        scatter = math.fsum((j - mean_w * s) ** 2 for j, s in zip(joules, self.intervals_s))
        # A counter is up to a step behind at each end, and all may step together.
        step_j = total(ratio(s.joules, seconds / s.step_s) for s in sources if s.step_s)
        assert not isinstance(step_j, Reason)
        error_w = math.sqrt(scatter * count / (count - 1) + step_j**2 / 6) / seconds
        return TrialIdle(power_w=watts, standard_error_w=error_w, readings=count, missing={})

    def drift(self) -> str | None:
        """Power that still falls, or rises, is that of earlier or other work."""
        half = len(self.intervals_s) // 2
        sound = [s.by_interval_j for s in self.sources.values() if isinstance(s.joules, float)]
        first_s, last_s = sum(self.intervals_s[:half]), sum(self.intervals_s[half:])
        if not first_s or not last_s:
            return None
        first_w = sum(sum(joules[:half]) for joules in sound) / first_s
        last_w = sum(sum(joules[half:]) for joules in sound) / last_s
        if abs(first_w - last_w) <= (_STEADY_SHARE + _EDGE_S / first_s) * min(first_w, last_w):
            return None
        return f"its power went from {first_w:.0f} to {last_w:.0f} W"


def read_idle(hardware: Hardware, seconds: float, cancelled: Latch) -> IdleReading:
    """Returns at once where no energy can be read."""
    gpus = hardware.nvml.gpus
    others = Disturbance(hardware.cpus, [GpuState(gpu) for gpu in gpus], set)
    others.check_before_launch()
    host_before, own_s = system.cpu_times(), time.process_time()
    energy = Energy(hardware, Selection(None, gpus, hardware.nvml.problem))
    marks = _watch(energy, seconds if energy.parts else 0, cancelled)
    others_s = system.cpu_times().by_processes - host_before.by_processes
    others_s -= time.process_time() - own_s

    sources = _sources(energy, marks)
    if cancelled.is_set:
        sources = dict.fromkeys(sources, Source(Reason("cancelled", CANCELLED), [], 0))
    intervals_s = [b.moment - a.moment for a, b in zip(marks, marks[1:])] if energy.parts else []
    reading = IdleReading(intervals_s, sources, hardware.nvml.problem)
    flags = dict(others.flags(marks[-1].moment - marks[0].moment, others_s))
    if "cpu_busy" in flags or "gpu_busy" in flags:
        reading.unrest = f"other processes used its {'CPU' if 'cpu_busy' in flags else 'GPU'}"
    elif len(intervals_s) < _INTERVALS / 2:
        reading.unrest = "something held rigbench up"
    else:
        reading.unrest = reading.drift()
    return reading


def _watch(energy: Energy, seconds: float, cancelled: Latch) -> list[Mark]:
    """The marks at the edges of the intervals."""
    opened = now = time.monotonic()
    energy.poll()
    marks = [energy.first_mark(opened)]
    watch = Watch(cancelled.descriptor)
    while not cancelled.is_set and now < opened + seconds:
        if now >= opened + seconds * len(marks) / _INTERVALS:
            marks.append(energy.mark(now))
        edge = opened + seconds * len(marks) / _INTERVALS
        watch.wait(min(max(edge - now, seconds / _INTERVALS / 4), energy.longest_gap_s(), _POLL_S))
        now = time.monotonic()
        energy.poll()
        energy.poll_counters(now)
    closed = time.monotonic()
    energy.close()
    return [*marks, energy.last_mark(closed)]


def _sources(energy: Energy, marks: list[Mark]) -> dict[str, Source]:
    begin, end, spans = marks[0], marks[-1], list(zip(marks, marks[1:]))
    totals = energy.totals(begin, end)
    sources = {
        part: Source(
            totals[f"{part}_energy_j"],
            [energy.rapl_j(part, b) - energy.rapl_j(part, a) for a, b in spans],
            _RAPL_STEP_S,
        )
        for part in ("cpu", "dram")
    }
    for at, meter in enumerate(energy.gpus):
        joules, method = meter.energy_j(begin.gpus[at], end.gpus[at])
        integrated = meter.integrated_j(begin.gpus[at], end.gpus[at])
        by_interval_j = [0.0] * len(spans)
        if not isinstance(integrated, Reason) and not isinstance(joules, Reason):
            by_interval_j = [b.gpus[at].integrated_j - a.gpus[at].integrated_j for a, b in spans]
        step_s = gpu.STEP_S if method == "counter" else 0
        sources[meter.gpu.uuid] = Source(joules, by_interval_j, step_s)
    return sources
