"""Measuring what the host draws when it does nothing, and how well that is known."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from operator import add
from typing import NamedTuple, cast

from rigbench.gpu.state import GpuState
from rigbench.linux import system
from rigbench.linux.pipes import Latch, Watch
from rigbench.measuring.disturbance import Disturbance
from rigbench.measuring.energy import Energy, Marks
from rigbench.measuring.hardware import Hardware
from rigbench.meters.base import GPU
from rigbench.model.outcome import CANCELLED
from rigbench.model.reading import Value, ratio, split, total
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import IdlePower, TrialIdle
from rigbench.store.idle import no_idle

_POLL_S = 0.1
_INTERVALS = 8
_STEADY_SHARE = 0.1  # By how much the power of the two halves may differ,
_EDGE_S = 0.02  # beyond what the timing of the readings explains.


class IdleEnergy(NamedTuple):
    """One part, or one GPU."""

    joules: Value
    by_interval_j: list[float]
    step_s: float  # How far behind `joules` can be at each end.
    is_summed: bool = True  # In energy_j.


@dataclass
class IdleReading:
    intervals_s: list[float]
    energies: dict[str, IdleEnergy]  # By part, or by a GPU's UUID.
    no_gpu: Reason | None
    unrest: str | None = None  # Why the host was not idle.
    uuids: Sequence[str] = ()

    def watts(self, name: str) -> Value:
        absent = Reason("no_idle", f"{name} was not there when idle power was measured")
        joules = self.energies[name].joules if name in self.energies else absent
        return ratio(joules, math.fsum(self.intervals_s) or math.inf)

    def of_host(self) -> IdlePower:
        parts = [name for name in self.energies if name not in self.uuids]
        watts, missing = split({f"{part}_power_w": self.watts(part) for part in parts})
        gpu_watts, of_gpus = split({uuid: self.watts(uuid) for uuid in self.uuids})
        if first := self.no_gpu or next(iter(of_gpus.values()), None):
            texts = "; ".join(dict.fromkeys(reason.text for reason in of_gpus.values()))
            missing["gpu_power_w"] = Reason(first.code, texts or first.text, first.fix)
        seconds = math.fsum(self.intervals_s)
        record = {"seconds": seconds, **watts, "gpu_power_w": gpu_watts, **gaps(missing)}
        return cast(IdlePower, record)  # Its keys follow from the parts.

    def over(self, names: Sequence[str]) -> TrialIdle:
        """These parts and GPUs, added up in each interval since they vary together."""
        if not names:
            return no_idle("the trial has no energy reading")
        watts = total(map(self.watts, names))
        if isinstance(watts, Reason):
            return no_idle(f"idle power could not be measured: {watts.text}")
        count, seconds = len(self.intervals_s), math.fsum(self.intervals_s)
        if count < 2:
            return no_idle("rigbench was held up while it measured idle power")
        energies = [self.energies[name] for name in names]
        joules = list(map(math.fsum, zip(*(each.by_interval_j for each in energies))))
        mean_w = math.fsum(joules) / seconds
        scatter = math.fsum((j - mean_w * s) ** 2 for j, s in zip(joules, self.intervals_s))
        # A counter is up to a step behind at each end, and all may step together.
        step_j = sum(cast(float, each.joules) / seconds * each.step_s for each in energies)
        error_w = math.sqrt(scatter * count / (count - 1) + step_j**2 / 6) / seconds
        return {"power_w": watts, "standard_error_w": error_w, "readings": count, **gaps({})}

    def drift(self) -> str | None:
        """Power that is still falling or rising comes from earlier or other work."""
        half = len(self.intervals_s) // 2
        summed = [each for each in self.energies.values() if each.is_summed]
        sound = [s.by_interval_j for s in summed if isinstance(s.joules, float)]
        first_s, last_s = sum(self.intervals_s[:half]), sum(self.intervals_s[half:])
        if not first_s or not last_s:
            return None
        first_w = sum(sum(joules[:half]) for joules in sound) / first_s
        last_w = sum(sum(joules[half:]) for joules in sound) / last_s
        if abs(first_w - last_w) <= (_STEADY_SHARE + _EDGE_S / first_s) * min(first_w, last_w):
            return None
        return f"its power went from {first_w:.0f} to {last_w:.0f} W"


def read_idle(hardware: Hardware, seconds: float) -> IdleReading:
    """Returns at once where no energy can be read."""
    others = Disturbance(hardware.cpus, [GpuState(gpu) for gpu in hardware.gpus], set)
    others.check_before_launch()
    host_before, own_s = system.cpu_times(), time.process_time()
    energy = Energy(hardware, hardware.all_gpus)
    marks = _watch(energy, seconds if hardware.readable else 0, hardware.cancelled)
    others_s = system.cpu_times().by_processes - host_before.by_processes
    others_s -= time.process_time() - own_s + energy.programs_cpu_s()
    energy.settle(marks[0], marks[-1], lambda _: False)  # The load does not change at its end.

    energies = _energies(energy, marks, hardware.parts)
    if hardware.cancelled.is_set:
        energies = dict.fromkeys(energies, IdleEnergy(Reason("cancelled", CANCELLED), [], 0))
    intervals_s = [b.moment - a.moment for a, b in zip(marks, marks[1:]) if hardware.readable]
    reading = IdleReading(intervals_s, energies, hardware.driver.problem)
    meters = (each.meter for each in energy.recordings)
    reading.uuids = [meter.id for meter in meters if meter.part == GPU and not meter.is_device_only]
    flags = dict(others.flags(marks[-1].moment - marks[0].moment, others_s))
    if "cpu_busy" in flags or "gpu_busy" in flags:
        reading.unrest = f"other processes used its {'CPU' if 'cpu_busy' in flags else 'GPU'}"
    elif len(intervals_s) < _INTERVALS / 2:
        reading.unrest = "something held rigbench up"
    else:
        reading.unrest = reading.drift()
    return reading


def _watch(energy: Energy, seconds: float, cancelled: Latch) -> list[Marks]:
    """The marks at the edges of the intervals."""
    opened = now = time.monotonic()
    energy.poll()
    marks = [energy.first_marks(opened)]
    watch = Watch(cancelled.descriptor)
    while not cancelled.is_set and now < opened + seconds:
        if now >= opened + seconds * len(marks) / _INTERVALS:
            marks.append(energy.marks(now))
        edge = opened + seconds * len(marks) / _INTERVALS
        watch.wait(min(max(edge - now, seconds / _INTERVALS / 4), energy.longest_gap_s(), _POLL_S))
        now = time.monotonic()
        energy.poll()
        energy.poll_costly(now)
    closed = time.monotonic()
    energy.close()
    return [*marks, energy.last_marks(closed)]


def _energies(energy: Energy, marks: list[Marks], parts: Sequence[str]) -> dict[str, IdleEnergy]:
    totals, zeros = energy.totals(marks[0], marks[-1]), [0.0] * (len(marks) - 1)
    energies = {
        part: IdleEnergy(totals[f"{part}_energy_j"], zeros, 0) for part in parts if part != GPU
    }
    for recording, own in zip(energy.recordings, zip(*(edge.each for edge in marks))):
        meter, by_interval_j = recording.meter, recording.by_interval_j(own)
        is_summed = meter.part in energy.parts
        if meter.is_device_only:
            continue
        if meter.part == GPU:
            step_s = meter.refresh_s if recording.method(own[0], own[-1]) == "counter" else 0
            joules = recording.energy_j(own[0], own[-1])
            energies[meter.id] = IdleEnergy(joules, by_interval_j, step_s, is_summed)
        else:
            joules, so_far, step_s, _ = energies[meter.part]
            added, step_s = list(map(add, so_far, by_interval_j)), max(step_s, meter.refresh_s)
            energies[meter.part] = IdleEnergy(joules, added, step_s, is_summed)
    return energies
