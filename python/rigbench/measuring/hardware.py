"""A host's CPUs, GPUs and meters, found once: what they can measure, and their state."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Literal

from rigbench.gpu.base import Driver, limit_w, optional
from rigbench.gpu.discovery import open_driver
from rigbench.gpu.selection import Selection, choose, resolve
from rigbench.gpu.state import GpuState
from rigbench.linux.pipes import Latch, Watch
from rigbench.linux.sysfs import sysfs_root
from rigbench.linux.system import Cpus
from rigbench.meters.base import GPU, Machine, Meter
from rigbench.meters.discovery import Found, discover, summed_parts
from rigbench.meters.sources.gpu import each_once
from rigbench.model.meters import NamedMeter
from rigbench.model.metrics import GPU_METRICS, MODULE, PARTS
from rigbench.model.reading import because
from rigbench.model.reason import Reason
from rigbench.model.slurm import GRANT_VARIABLE, ONLY_ADMINISTRATORS, Grant

NO_ENERGY = Reason("no_parts", "none of the CPU's, DRAM's or GPUs' energy can be read")
NO_METER = Reason("no_device", "no meter was found for it")


class Hardware:
    def __init__(self, named: Sequence[NamedMeter] = ()) -> None:
        root = sysfs_root()
        self.cancelled = Latch()
        self.cpus = Cpus(root)
        self.driver = open_driver()
        grant: Grant | None = json.loads(os.environ.get(GRANT_VARIABLE, "null"))
        if grant:
            _keep_granted_gpus(self.driver)
        self.gpus = self.driver.gpus
        self.all_gpus = Selection(None, self.gpus, self.driver.problem)
        found = discover(Machine(root, self.gpus, named))
        if not self.gpus and GPU in found.missing:  # A source knows of a GPU that no driver shows.
            self.driver.problem = self.all_gpus.problem = found.missing[GPU]
        for part, gap in found.missing.items() if grant else ():
            if gap.fix:
                found.missing[part] = Reason(gap.code, f"{gap.text}; {ONLY_ADMINISTRATORS}")
        if grant and grant["shared"]:
            _drop_shared_meters(found, grant)
        self._meters, self.failed_sources = found.meters, found.failed
        self.missing_parts = found.missing
        # By UUID: the GPUs that give neither energy nor power, and why.
        self._unmetered = {m.id: why for m in found.meters if m.part == GPU and (why := m.check())}
        self._unmetered |= {
            gpu.uuid: because(f"GPU {gpu.index} is in energy_j only if `gpus` asks for it", why)
            for gpu in self.gpus
            if (why := gpu.sleeps) and any(meter.id == gpu.uuid for meter in found.meters)
        }
        measured = [meter.part for meter in found.meters if not meter.is_device_only]
        # Those that every record of this host names, with a figure or a reason.
        self.parts = list(dict.fromkeys([*PARTS, *measured, *found.missing]))
        self.readable = self.readable_parts(self.all_gpus)
        self.energy_parts = summed_parts(self.readable)
        # The names in an IdleReading that must have a figure: energy_j's, else any that is read.
        read = (gpu.uuid for gpu in self.gpus if gpu.uuid not in self._unmetered)
        gpus = {GPU: list(dict.fromkeys(map(self.metered_as, read)))}
        self.metered = [n for p in self.energy_parts or self.readable for n in gpus.get(p, [p])]

    def close(self) -> None:
        for meter in self._meters:
            meter.close()
        self.driver.close()
        self.cancelled.close()

    def pause(self, seconds: float) -> bool:
        """False, and at once, after a cancellation."""
        Watch(self.cancelled.descriptor).wait(seconds)
        return not self.cancelled.is_set

    def meters(self, selection: Selection) -> list[Meter]:
        """The host's, less those of GPUs that are not selected."""
        of_gpus = {meter.id: meter for meter in self._meters if meter.part == GPU}
        selected = [of_gpus[gpu.uuid] for gpu in selection.gpus if gpu.uuid in of_gpus]
        return [meter for meter in self._meters if meter.part != GPU] + each_once(selected)

    def metered_as(self, uuid: str) -> str:
        """The GPU under whose UUID idle power has this one's: the first on its meter."""
        return next((gpu.uuid for gpu in self.gpus if uuid in gpu.meter_group), uuid)

    def readable_parts(self, selection: Selection) -> dict[str, Sequence[str]]:
        """With the other parts that each covers."""
        meters = (meter for meter in self.meters(selection) if not meter.is_device_only)
        covers = {m.part: m.covers for m in meters if m.id not in self._unmetered}
        if "cpu" in covers and any(gpu.is_integrated for gpu in self.gpus):
            covers["cpu"] = (GPU, MODULE)  # It is the same package, and RAPL has a counter.
        sleeps = any(gpu.sleeps and gpu.uuid in self._unmetered for gpu in selection.gpus)
        is_asked_for = selection.ids is not None
        if sleeps and not is_asked_for:  # Or work on the CPU alone would have no energy_j.
            covers.pop(GPU, None)
        # Then energy_j must be null, and not just lack the GPU.
        if selection.in_doubt or (sleeps and is_asked_for):
            covers.setdefault(GPU, ())
        return {part: covers[part] for part in self.parts if part in covers}

    @property
    def missing(self) -> dict[str, Reason]:
        """By metric, what this host cannot measure."""
        unread = [part for part in self.parts if part not in self.readable]
        missing = {f"{part}_energy_j": self.missing_parts.get(part, NO_METER) for part in unread}
        if problem := self.driver.problem or next(iter(self.driver.lost.values()), None):
            missing.update(dict.fromkeys(GPU_METRICS, problem))
        elif why := next(iter(self._unmetered.values()), None):
            missing.update(dict.fromkeys(("gpu_energy_j", "gpu_mean_power_w"), why))
        if not self.energy_parts:
            missing["energy_j"] = NO_ENERGY
        return missing | self.failed_sources

    def reopen_gpus(self) -> None:
        """Call it after their settings were put back, which can close them."""
        for gpu in self.gpus:
            gpu.reopen()

    def power_limits(self) -> dict[str, float]:
        """In watts, by UUID, of the GPUs that report one."""
        limits = {gpu.uuid: limit_w(optional(gpu.power_limit_mw, "set")) for gpu in self.gpus}
        return {uuid: watts for uuid, watts in limits.items() if watts}

    def settings(self) -> dict[str, object]:
        """What idle power depends on, as it is now: by part, or by a GPU's UUID."""
        chips = {"cpu": self.cpus.governors(), **self.power_limits()}
        return {**chips, **{part: chips for part, covers in self.readable.items() if covers}}

    def select_gpus(
        self, count: int | Literal["all"] | None, ids: Sequence[str] | None, env: Mapping[str, str]
    ) -> list[str] | None:
        """The UUIDs for a spec's `gpus` and `gpu_ids`; RigbenchError if the host lacks them."""
        return choose(self.driver, count, ids, env)

    def temperature_c(
        self, gpu_uuids: Sequence[str] | None, impossible: list[str] | None = None
    ) -> float | None:
        """The hottest of the CPU packages and these GPUs; None stands for all GPUs.

        The reason for each reading that was left out is added to `impossible`.
        """
        gpus = resolve(self.driver, gpu_uuids, {}).gpus
        readings = [*self.cpus.temperatures_c(), *(GpuState(gpu).temperature_c() for gpu in gpus)]
        if impossible is not None:
            impossible += [each.text for each in readings if isinstance(each, Reason)]
        return max((each for each in readings if isinstance(each, (int, float))), default=None)


def _keep_granted_gpus(driver: Driver) -> None:
    """A node may show a Slurm job the GPUs of others. Ours are numbered from 0, as CUDA does."""
    granted = resolve(driver, None, os.environ)
    if granted.ids is not None and not granted.in_doubt:
        driver.gpus, driver.problem = list(granted.gpus), granted.problem
        for index, gpu in enumerate(driver.gpus):
            gpu.index = index


def _drop_shared_meters(found: Found, grant: Grant) -> None:
    """Only a whole GPU's energy is one job's on a node that others use too."""
    why = Reason(
        "shared_node",
        f"{grant['shared']}, and their energy would count as ours; ask for whole nodes with "
        "`exclusive: true` in rigbench_slurm, in a partition that allows it",
    )
    kept = [meter for meter in found.meters if meter.part == GPU and grant["whole_gpus"]]
    parts = {m.part for m in found.meters if m not in kept and not m.is_device_only}
    for meter in found.meters:
        if meter not in kept:
            meter.close()
    found.meters = kept
    found.missing |= dict.fromkeys(sorted({"cpu", "dram", *parts}), why)
