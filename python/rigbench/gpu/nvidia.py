"""NVIDIA GPUs, through NVML."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
from typing import Any, Literal

from rigbench.gpu.base import UNLOCKED, Driver, Gpu, limit_w, optional
from rigbench.linux import pci
from rigbench.model import plausible
from rigbench.model.reading import because
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import GpuSettings, SoftwareFacts

LIBRARY = "libnvidia-ml.so.1"
FUNCTION_NOT_FOUND = 13
_REBOOT = "sudo reboot"
_ERRORS = {
    3: Reason("unsupported", "this GPU does not support it"),
    4: Reason("no_permission", "this user may not; check the permissions of /dev/nvidia*"),
    9: Reason("no_driver", "the NVIDIA driver is not loaded", "sudo modprobe nvidia"),
    FUNCTION_NOT_FOUND: Reason("unsupported", "the NVIDIA driver is too old for it"),
    15: Reason("device_lost", "the GPU has fallen off the bus; see `dmesg`", _REBOOT),
    18: Reason("no_driver", "driver/library version mismatch, as after an upgrade", _REBOOT),
    25: Reason("unsupported", "the NVIDIA driver lacks this version of the query"),
    27: Reason("unreadable", "the GPU was not ready"),
}
_MEMORY_V2 = 0x02000028  # Unlike version 1, its `used` leaves out what the driver reserves.
_GPU_SENSOR = _GRAPHICS_CLOCK = 0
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
            self.problem = Reason("no_device", "this host has no NVIDIA GPU")
            if pci.gpus():
                fix = "rigbench provision --tags nvidia"
                self.problem = Reason("no_driver", "the NVIDIA driver is not installed", fix)
            return
        try:
            _call("nvmlInit")
            self.is_open = True
            for index in range(_call("nvmlDeviceGetCount")):
                self._add(index)
        except Unavailable as error:
            self.problem = because("NVML did not start", error.reason)
        if not self.gpus and not self.problem:
            none = Reason("no_device", "NVML shows no GPU to this user")
            self.problem = next(iter(self.lost.values()), none)

    def _add(self, index: int) -> None:
        try:
            self.gpus.append(NvidiaGpu(index, _call("nvmlDeviceGetHandleByIndex", index)))
        except Unavailable as error:
            if error.reason.code != "no_permission":  # Those are other jobs': CUDA hides them too.
                self.lost[index] = because(f"GPU {index} cannot be opened", error.reason)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            optional(_call, "nvmlShutdown")

    def versions(self) -> SoftwareFacts:
        cuda = optional(_call, "nvmlSystemGetCudaDriverVersion")
        return {
            "nvidia_driver": _text(optional(_call, "nvmlSystemGetDriverVersion")) or None,
            "cuda_driver": f"{cuda // 1000}.{cuda % 1000 // 10}" if cuda else None,
        }

    def is_partition(self, device_id: str) -> bool:
        return device_id.startswith("MIG-")

    def parent_of(self, partition_id: str) -> Gpu | None:
        if partition_id.startswith("MIG-GPU-"):  # Before driver 470: MIG-UUID/INSTANCE/SLICE
            return next((g for g in self.gpus if g.uuid == partition_id[4:].split("/")[0]), None)
        return next((gpu for gpu in self.gpus if gpu.has_slice(partition_id)), None)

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
        self.uuid = _text(self._call("GetUUID"))
        self.name = _text(optional(self._call, "GetName")) or "NVIDIA GPU"
        memory = optional(self._call, "GetMemoryInfo")
        is_sound = memory and memory.total and plausible.GPU_BYTES.holds(memory.total)
        self.memory_bytes = memory.total if memory and is_sound else None
        limits_mw = [
            *(optional(self.power_limit_range_mw) or ()),
            *(optional(self.power_limit_mw, which) for which in ("default", "enforced")),
        ]
        self.highest_limit_w = max(filter(None, map(limit_w, limits_mw)), default=None)

    def reopen(self) -> None:
        """Turning persistence off makes a handle invalid if the GPU's memory is a NUMA node."""
        self._handle = optional(_call, "nvmlDeviceGetHandleByUUID", self.uuid) or self._handle

    def has_slice(self, mig_id: str) -> bool:
        for index in range(optional(self._call, "GetMaxMigDeviceCount") or 0):
            handle = optional(self._call, "GetMigDeviceHandleByIndex", index)
            if handle and _text(optional(_call, "nvmlDeviceGetUUID", handle)).startswith(mig_id):
                return True
        return False

    def power_reader(self) -> Callable[[], float]:
        function = ctypes.CDLL(LIBRARY).nvmlDeviceGetPowerUsage  # Quicker than through pynvml.
        milliwatts = ctypes.c_uint()
        arguments = (self._handle, ctypes.byref(milliwatts))

        def watts() -> float:
            if code := function(*arguments):
                raise _error(code)
            return milliwatts.value / 1000

        return watts

    def energy_mj(self) -> int:
        return int(self._call("GetTotalEnergyConsumption"))

    def utilization_percent(self) -> tuple[int, int]:
        rates = _call("nvmlDeviceGetUtilizationRates", self._handle)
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
        return _call("nvmlDevice" + function, self._handle, *arguments)

    def _call_newest(self, query: str) -> Any:
        versions = self._versions[query]
        while True:
            function, arguments = versions[0]
            try:
                return _call(function, self._handle, *arguments)
            except Unavailable as error:
                if error.reason.code != "unsupported" or len(versions) == 1:
                    raise
                del versions[0]


def _call(function: str, *arguments: object) -> Any:
    """Call one of pynvml's functions, whichever its version. Raises Unavailable."""
    import pynvml

    if not (found := getattr(pynvml, function, None)):
        raise _error(FUNCTION_NOT_FOUND)
    try:
        return found(*arguments)
    except pynvml.NVMLError as error:
        raise _error(error.value) from None
    except getattr(pynvml, "NVMLLibraryMismatchError", ()):  # No NVMLError, despite its name.
        raise _error(FUNCTION_NOT_FOUND) from None
    except UnicodeDecodeError:  # Some drivers return names that are not text.
        return ""


def _error(code: int) -> Unavailable:
    known = _ERRORS.get(code) or Reason("unreadable", "the query failed")
    return Unavailable(Reason(known.code, f"{known.text} (NVML error {code})", known.fix))


def _text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
