"""What this host can measure, found once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from rigbench.gpu.nvidia import Nvml
from rigbench.gpu.selection import VISIBLE_DEVICES, Selection, numbering_is_unclear, resolve
from rigbench.linux.sysfs import sysfs_root
from rigbench.linux.system import Cpus
from rigbench.meters import rapl_zones
from rigbench.model.metrics import GPU_METRICS

NO_ENERGY = "none of the CPU's, DRAM's or GPUs' energy can be read"


class Hardware:
    def __init__(self) -> None:
        root = sysfs_root()
        self.cpus = Cpus(root)
        self.nvml = Nvml(root)
        self.rapl = rapl_zones.discover(root, len(self.nvml.gpus))
        self.rapl_parts = [part for part in ("cpu", "dram") if part not in self.rapl.missing]
        # By UUID: the GPUs that give neither energy nor power, and why.
        self.unmetered: Mapping[str, str] = {
            gpu.uuid: why for gpu in self.nvml.gpus if (why := self.nvml.why_unmetered(gpu))
        }

    def select(self, gpu_uuids: Sequence[str] | None, env: Mapping[str, str]) -> Selection:
        """The GPUs that a workload with this environment will see."""
        return resolve(self.nvml, gpu_uuids, env)

    def visibility(
        self, selection: Selection, env: Mapping[str, str], *, pinned: bool
    ) -> dict[str, str]:
        """The variables that show a process these GPUs and no others."""
        # A user's own list is left alone where it can be, as some programs take only numbers.
        if selection.ids is None or not (pinned or numbering_is_unclear(self.nvml, env)):
            return {}
        return {VISIBLE_DEVICES: ",".join(selection.ids)}

    def energy_parts(self) -> list[str]:
        has_gpu = any(gpu.uuid not in self.unmetered for gpu in self.nvml.gpus)
        return self.rapl_parts + (["gpu"] if has_gpu else [])

    def missing(self) -> dict[str, str]:
        reasons = self.rapl.missing
        missing = {f"{part}_energy_j": reasons[part] for part in ("cpu", "dram") if part in reasons}
        if problem := self.nvml.problem or next(iter(self.nvml.lost.values()), None):
            missing.update(dict.fromkeys(GPU_METRICS, problem))
        elif why := next(iter(self.unmetered.values()), None):
            missing.update(dict.fromkeys(("gpu_energy_j", "gpu_mean_power_w"), why))
        if not self.energy_parts():
            missing["energy_j"] = NO_ENERGY
        return missing
