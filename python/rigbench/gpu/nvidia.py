"""NVIDIA GPUs, through NVML."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import Any, Literal

from rigbench.gpu.base import UNKNOWN_MODULE, UNLOCKED, Driver, Gpu, Partition, limit_w, optional
from rigbench.gpu.nvidia_calls import (
    GPU_SCOPE,
    LIBRARY,
    MODULE_SCOPE,
    call,
    instant_power_reader,
    text,
    usage_reader,
)
from rigbench.gpu.nvidia_health import NvidiaHealth
from rigbench.linux import pci
from rigbench.linux.sysfs import read_text, sysfs_root
from rigbench.model import plausible
from rigbench.model.reading import because
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import GpuSettings, SoftwareFacts

_MEMORY_V2 = 0x02000028  # Unlike version 1, its `used` leaves out what the driver reserves.
_GPU_SENSOR = _GRAPHICS_CLOCK = 0
_HOPPER = 9
_LEAST_CPU_W = 5  # What a module with a CPU in it draws beyond its GPU.
# Queries that depend on the driver's version, newest first, with their arguments.
_VERSIONS: dict[str, list[tuple[Any, ...]]] = {
    "memory": [("GetMemoryInfo", _MEMORY_V2), ("GetMemoryInfo",)],
    "temperature": [("GetTemperatureV", _GPU_SENSOR), ("GetTemperature", _GPU_SENSOR)],
    "events": [("GetCurrentClocksEventReasons",), ("GetCurrentClocksThrottleReasons",)],
    "processes": [("GetComputeRunningProcesses",), ("GetComputeRunningProcesses_v2",)],
}
_LIMITS = {
    "set": "GetPowerManagementLimit",
    "enforced": "GetEnforcedPowerLimit",
    "default": "GetPowerManagementDefaultLimit",
}


def open_driver() -> Driver:
    return Nvml()


class Nvml(Driver):
    """NVML counts its sessions, so closing one leaves the others open."""

    visibility_variable = "CUDA_VISIBLE_DEVICES"

    def __init__(self) -> None:
        self.gpus: list[NvidiaGpu] = []
        self.lost: dict[int, Reason] = {}
        self.problem, self.is_open = None, False
        try:
            ctypes.CDLL(LIBRARY)  # Spares hosts without it pynvml's import.
        except OSError:
            self.problem = Reason("no_device", "this host has no NVIDIA GPU and no AMD GPU")
            if pci.gpus():
                fix = "rigbench provision --tags nvidia"
                self.problem = Reason("no_driver", "the NVIDIA driver is not installed", fix)
            return
        try:
            call("nvmlInit")
            self.is_open = True
            for index in range(count := call("nvmlDeviceGetCount")):
                self._add(index)
            if in_modules := [gpu for gpu in self.gpus if gpu.module_parts]:
                discrete = len(self.gpus) - len(in_modules)
                on_host = max(count, len(pci.gpus())) - discrete  # A container may hide some.
                for gpu in in_modules:
                    gpu.host_module_gpus = on_host
        except Unavailable as error:
            self.problem = because("NVML did not start", error.reason)
        if not self.gpus and not self.problem:
            none = Reason("no_device", "NVML shows no GPU to this user")
            self.problem = next(iter(self.lost.values()), none)

    def _add(self, index: int) -> None:
        try:
            self.gpus.append(NvidiaGpu(index, call("nvmlDeviceGetHandleByIndex", index)))
        except Unavailable as error:
            if error.reason.code != "no_permission":  # Those are other jobs': CUDA hides them too.
                self.lost[index] = because(f"GPU {index} cannot be opened", error.reason)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            optional(call, "nvmlShutdown")

    def versions(self) -> SoftwareFacts:
        cuda = optional(call, "nvmlSystemGetCudaDriverVersion")
        return {
            "nvidia_driver": text(optional(call, "nvmlSystemGetDriverVersion")) or None,
            "cuda_driver": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        }

    def is_partition(self, device_id: str) -> bool:
        return device_id.startswith("MIG-")

    def parent_of(self, partition_id: str) -> Gpu | None:
        if partition_id.startswith("MIG-GPU-"):  # Before driver 470: MIG-UUID/INSTANCE/SLICE
            return next((g for g in self.gpus if g.uuid == partition_id[4:].split("/")[0]), None)
        slices = ((gpu, each.id) for gpu in self.gpus for each in gpu.partitions() or ())
        return next((gpu for gpu, uuid in slices if uuid.startswith(partition_id)), None)

    def numbering_problem(self, env: Mapping[str, str]) -> Reason | None:
        """CUDA numbers the fastest GPU first, and NVML by the bus: unlike GPUs may swap numbers."""
        entries = env.get(self.visibility_variable, "").split(",")
        has_index = any(entry.strip().isdecimal() for entry in entries)
        are_unlike = len({gpu.name for gpu in self.gpus}) > 1
        if not has_index or not are_unlike or env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
            return None
        return Reason(
            "unsupported",
            f"{self.visibility_variable} has numbers, and CUDA may number these unlike GPUs "
            "otherwise; set CUDA_DEVICE_ORDER=PCI_BUS_ID, or give UUIDs",
        )


class NvidiaGpu(Gpu):
    def __init__(self, index: int, handle: object) -> None:
        self.index, self._handle, self.source = index, handle, "NVML"
        self._versions = {
            query: [(f"nvmlDevice{name}", arguments) for name, *arguments in versions]
            for query, versions in _VERSIONS.items()
        }
        self.uuid = text(self._call("GetUUID"))
        self.name = text(optional(self._call, "GetName")) or "NVIDIA GPU"
        try:
            self.memory_bytes = _total_bytes(self._call("GetMemoryInfo"))
        except Unavailable as error:  # GB10 has no memory of its own, and says so this way.
            self.memory_bytes, self.uses_host_memory = None, error.reason.code == "unsupported"
        limits_mw = [
            *(optional(self.power_limit_range_mw) or ()),
            *(optional(self.power_limit_mw, which) for which in ("default", "enforced")),
        ]
        self.highest_limit_w = max(filter(None, map(limit_w, limits_mw)), default=None)
        own_w = self._instant_watts(GPU_SCOPE)
        self._has_instant_power = own_w is not None
        mode = optional(self._call, "GetC2cModeInfoV")
        has_c2c = bool(mode.isC2cEnabled) if mode else None
        if self._is_in_module(has_c2c, own_w):
            self._join_module()
        self.health = NvidiaHealth(self._call, is_beside_cpu=bool(has_c2c or self.module_parts))

    def _is_in_module(self, has_c2c: bool | None, own_w: float | None) -> bool:
        """Only a Grace CPU shares a module, and it is joined to its GPUs by NVLink-C2C."""
        module_w = self._instant_watts(MODULE_SCOPE)
        if has_c2c is None:  # The driver does not say, and may also have ignored the scope.
            # The GPU is read on both sides, since its power may have changed in between.
            own_w = max(own_w or 0, (module_w and optional(self.own_power_reader())) or 0)
            return bool(module_w and own_w and module_w > own_w + _LEAST_CPU_W)
        # GB10 has that link too, but its readings are of the GPU alone.
        return has_c2c and bool(module_w or optional(self._call, "GetArchitecture") == _HOPPER)

    def _join_module(self) -> None:
        self.module_parts = ("cpu", "dram", "gpu")
        self.power_lags = True  # The GPU's own share has no counter to time a span's edges.
        if (optional(self._call, "GetArchitecture") or 0) <= _HOPPER:
            return
        # Grace Blackwell's two GPUs each report their whole module, which is a NUMA node. What
        # their energy counters cover is not documented.
        self.has_counter = False
        address = text(getattr(optional(self._call, "GetPciInfo"), "busIdLegacy", None)).lower()
        node = read_text(sysfs_root() / "bus/pci/devices" / address / "numa_node") or ""
        self.module_id = node if node.isdecimal() else UNKNOWN_MODULE

    def _instant_watts(self, scope: int) -> float | None:
        watts = optional(instant_power_reader(self._handle, scope))
        return plausible.GPU_WATTS.or_none(watts)

    def reopen(self) -> None:
        """Turning persistence off makes a handle invalid if the GPU's memory is a NUMA node."""
        self._handle = optional(call, "nvmlDeviceGetHandleByUUID", self.uuid) or self._handle

    def partitions(self) -> list[Partition] | None:
        mode = optional(self._call, "GetMigMode")  # The current one, and the pending one.
        if not mode or not mode[0]:
            return None
        slices = []
        for index in range(optional(self._call, "GetMaxMigDeviceCount") or 0):
            handle = optional(self._call, "GetMigDeviceHandleByIndex", index)
            if handle and (uuid := text(optional(call, "nvmlDeviceGetUUID", handle))):
                memory = optional(call, "nvmlDeviceGetMemoryInfo", handle)
                slices.append(Partition(uuid, _total_bytes(memory)))
        return slices

    def power_reader(self) -> Callable[[], float]:
        if self.module_parts:
            return instant_power_reader(self._handle, MODULE_SCOPE)
        return self.own_power_reader()

    def own_power_reader(self) -> Callable[[], float]:
        if self._has_instant_power:
            return instant_power_reader(self._handle, GPU_SCOPE)
        return usage_reader(self._handle)

    def energy_mj(self) -> int:
        return int(self._call("GetTotalEnergyConsumption"))

    def utilization_percent(self) -> tuple[int, int]:
        rates = call("nvmlDeviceGetUtilizationRates", self._handle)
        return rates.gpu, rates.memory

    def used_memory_bytes(self) -> int:
        return int(self._call_newest("memory").used)

    def temperature_c(self) -> float:
        return int(self._call_newest("temperature"))

    def clock_mhz(self) -> int:
        return int(self._call("GetClockInfo", _GRAPHICS_CLOCK))

    def clock_events(self) -> int:
        return int(self._call_newest("events"))

    def compute_pids(self) -> set[int]:
        return {process.pid for process in self._call_newest("processes")}

    def modes(self) -> GpuSettings:
        # Each gives the current mode and the pending one.
        ecc, mig = (optional(self._call, query) for query in ("GetEccMode", "GetMigMode"))
        return {"ecc": bool(ecc[0]) if ecc else None, "mig": bool(mig[0]) if mig else None}

    def persistence(self) -> bool:
        return bool(self._call("GetPersistenceMode"))

    def power_limit_mw(self, which: Literal["set", "enforced", "default"]) -> int:
        return int(self._call(_LIMITS[which]))

    def power_limit_range_mw(self) -> tuple[int, int]:
        low, high = self._call("GetPowerManagementLimitConstraints")
        return low, high

    def supported_clocks_mhz(self) -> set[int]:
        return {
            mhz
            for memory_mhz in self._call("GetSupportedMemoryClocks")
            for mhz in self._call("GetSupportedGraphicsClocks", memory_mhz)
        }

    def highest_clock_mhz(self) -> int:
        return int(self._call("GetMaxClockInfo", _GRAPHICS_CLOCK))

    def set_persistence(self, on: bool) -> None:
        self._call("SetPersistenceMode", int(on))
        self.reopen()

    def set_power_limit_mw(self, milliwatts: int) -> None:
        self._call("SetPowerManagementLimit", milliwatts)

    def lock_clock(self, mhz: int) -> None:
        if mhz == UNLOCKED:
            self._call("ResetGpuLockedClocks")
        else:
            self._call("SetGpuLockedClocks", mhz, mhz)

    def command_to_set(self, setting: Literal["persistence", "power_limit_w"], value: float) -> str:
        option = "-pm" if setting == "persistence" else "-pl"
        return f"sudo nvidia-smi -i {self.uuid} {option} {value:g}"

    def _call(self, function: str, *arguments: object) -> Any:
        return call("nvmlDevice" + function, self._handle, *arguments)

    def _call_newest(self, query: str) -> Any:
        versions = self._versions[query]
        while True:
            function, arguments = versions[0]
            try:
                return call(function, self._handle, *arguments)
            except Unavailable as error:
                if error.reason.code != "unsupported" or len(versions) == 1:
                    raise
                del versions[0]


def _total_bytes(memory: Any) -> int | None:
    is_sound = memory and memory.total and plausible.GPU_BYTES.holds(memory.total)
    return int(memory.total) if is_sound else None
