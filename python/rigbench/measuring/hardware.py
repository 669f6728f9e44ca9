"""What this host can measure, found once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rigbench.gpu.discovery import open_driver
from rigbench.gpu.selection import Selection, resolve
from rigbench.linux.sysfs import sysfs_root
from rigbench.linux.system import Cpus
from rigbench.meters.base import GPU, STANDARD_PARTS, Machine, Meter
from rigbench.meters.discovery import discover
from rigbench.model.metrics import GPU_METRICS
from rigbench.model.reason import Reason

NO_ENERGY = Reason("no_parts", "none of the CPU's, DRAM's or GPUs' energy can be read")
NO_METER = Reason("no_device", "no meter was found for it")


class Hardware:
    def __init__(self) -> None:
        root = sysfs_root()
        self.cpus = Cpus(root)
        self.driver = open_driver()
        self.all_gpus = Selection(None, self.driver.gpus, self.driver.problem)
        found = discover(Machine(root, self.driver.gpus))
        self._meters, self.failed_sources = found.meters, found.failed
        self.missing_parts = found.missing
        # By UUID: the GPUs that give neither energy nor power, and why.
        self.unmetered = {m.id: why for m in found.meters if m.part == GPU and (why := m.check())}
        measured = [meter.part for meter in found.meters if not meter.is_device_only]
        # Those that every record of this host names, with a figure or a reason.
        self.parts = list(dict.fromkeys([*STANDARD_PARTS, *measured, *found.missing]))

    def select(self, gpu_uuids: Sequence[str] | None, env: Mapping[str, str]) -> Selection:
        """The GPUs that a workload with this environment will see."""
        return resolve(self.driver, gpu_uuids, env)

    def visibility(
        self, selection: Selection, env: Mapping[str, str], *, pinned: bool
    ) -> dict[str, str]:
        """The variables that show a process these GPUs and no others."""
        # A user's own list is left alone where it can be, as some programs take only numbers.
        if selection.ids is None or not (pinned or self.driver.numbering_problem(env)):
            return {}
        return {self.driver.visibility_variable: ",".join(selection.ids)}

    def meters(self, selection: Selection) -> list[Meter]:
        """The host's, less those of GPUs that are not selected."""
        of_gpus = {meter.id: meter for meter in self._meters if meter.part == GPU}
        selected = [of_gpus[gpu.uuid] for gpu in selection.gpus if gpu.uuid in of_gpus]
        return [meter for meter in self._meters if meter.part != GPU] + selected

    def readable_parts(self, selection: Selection) -> dict[str, Sequence[str]]:
        """With the other parts that each covers."""
        covers = {m.part: m.covers for m in self.meters(selection) if m.id not in self.unmetered}
        if selection.in_doubt:  # Then energy_j must be null, and not just lack the GPU.
            covers.setdefault(GPU, ())
        return {part: covers[part] for part in self.parts if part in covers}

    def missing(self) -> dict[str, Reason]:
        """By metric, what this host cannot measure."""
        readable = self.readable_parts(self.all_gpus)
        unread = [part for part in self.parts if part not in readable]
        missing = {f"{part}_energy_j": self.missing_parts.get(part, NO_METER) for part in unread}
        if problem := self.driver.problem or next(iter(self.driver.lost.values()), None):
            missing.update(dict.fromkeys(GPU_METRICS, problem))
        elif why := next(iter(self.unmetered.values()), None):
            missing.update(dict.fromkeys(("gpu_energy_j", "gpu_mean_power_w"), why))
        return missing | self.failed_sources
