"""Measuring what the host draws when it does nothing."""

from __future__ import annotations

import time

from rigbench.host.trial.energy import Energy
from rigbench.host.trial.hardware import Hardware
from rigbench.host.trial.outcome import CANCELLED
from rigbench.host.trial.pipes import Latch, Watch
from rigbench.results.records import IdlePower
from rigbench.sensors.gpu_selection import Selection
from rigbench.sensors.reading import Missing, Value, ratio, split

_POLL_S = 0.25


def idle_power(hardware: Hardware, seconds: float, cancelled: Latch) -> IdlePower:
    """Returns at once where no energy can be read."""
    energy = Energy(hardware, Selection(None, hardware.nvml.gpus, hardware.nvml.problem))
    opened = now = time.monotonic()
    energy.poll()
    begin = energy.first_mark(opened)
    watch = Watch(cancelled.descriptor)
    while energy.parts and not cancelled.is_set and now < opened + seconds:
        watch.wait(min(opened + seconds - now, energy.longest_gap_s(), _POLL_S))
        now = time.monotonic()
        energy.poll()
        energy.poll_counters(now)
    closed = time.monotonic()
    energy.close()
    end = energy.last_mark(closed)

    totals = energy.totals(begin, end)
    joules: dict[str, Value] = {
        "cpu_power_w": totals["cpu_energy_j"],
        "dram_power_w": totals["dram_energy_j"],
    }
    for meter, first, last in zip(energy.gpus, begin.gpus, end.gpus):
        joules[meter.gpu.uuid] = meter.energy_j(first, last)[0]
    if cancelled.is_set:
        joules = dict.fromkeys(joules, Missing(CANCELLED))
    watts, missing = split({name: ratio(each, closed - opened) for name, each in joules.items()})
    uuids = [gpu.uuid for gpu in hardware.nvml.gpus]
    gpu_reasons = [missing.pop(uuid) for uuid in uuids if uuid in missing]
    if reason := hardware.nvml.problem or "; ".join(dict.fromkeys(gpu_reasons)):
        missing["gpu_power_w"] = reason
    return IdlePower(
        seconds=closed - opened if energy.parts else 0.0,
        cpu_power_w=watts["cpu_power_w"],
        dram_power_w=watts["dram_power_w"],
        gpu_power_w={uuid: watts[uuid] for uuid in uuids},
        missing=missing,
    )
