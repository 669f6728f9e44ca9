"""Finding NVIDIA GPUs, and asking NVML about one."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rigbench.linux.sysfs import read_text
from rigbench.model import plausible

LIBRARY = "libnvidia-ml.so.1"

NOT_SUPPORTED = 3
NO_PERMISSION = 4
DRIVER_NOT_LOADED = 9
FUNCTION_NOT_FOUND = 13
GPU_IS_LOST = 15
DRIVER_MISMATCH = 18
_MEANINGS = {
    NOT_SUPPORTED: "this GPU does not support it",
    NO_PERMISSION: "this user may not ask; check the permissions of /dev/nvidia*",
    DRIVER_NOT_LOADED: "the NVIDIA driver is not loaded; run `sudo modprobe nvidia` or reboot",
    FUNCTION_NOT_FOUND: "the NVIDIA driver is too old for it",
    GPU_IS_LOST: "the GPU has fallen off the bus; see `dmesg`, and reboot",
    DRIVER_MISMATCH: "driver/library version mismatch, as after an upgrade; reboot the host",
    27: "the GPU was not ready",
}


class NvmlFailure(Exception):
    def __init__(self, code: int) -> None:
        super().__init__(f"{_MEANINGS.get(code, 'the query failed')} (NVML error {code})")
        self.code = code


@dataclass(frozen=True)
class Gpu:
    uuid: str
    index: int
    name: str
    memory_bytes: int | None
    handle: Any = field(default=None, compare=False, repr=False)
    highest_limit_w: float | None = field(default=None, compare=False)  # That it can be set to.


class Nvml:
    """The host's GPUs. If there are none, `problem` says why."""

    def __init__(self, sysfs: Path) -> None:
        self.gpus: list[Gpu] = []
        self.problem: str | None = None
        self.lost: dict[
            int, str
        ] = {}  # By index: GPUs that workloads could use but we cannot read.
        self._started = False
        try:
            self._library = ctypes.CDLL(LIBRARY)  # Spares hosts without it pynvml's import.
        except OSError:
            self.problem = _why_no_library(sysfs)
            return
        try:
            call("nvmlInit")
            self._started = True
            for index in range(call("nvmlDeviceGetCount")):
                self._add(index)
        except NvmlFailure as failure:
            self.problem = f"NVML did not start: {failure}"
        if not self.gpus and not self.problem:
            self.problem = next(iter(self.lost.values()), "NVML shows no GPU to this user")

    def close(self) -> None:
        if self._started:
            self._started = False
            with suppress(NvmlFailure):
                call("nvmlShutdown")

    def renew_handles(self) -> None:
        """Turning persistence off makes a handle invalid if the GPU's memory is a NUMA node."""
        self.gpus[:] = [
            replace(gpu, handle=optional("nvmlDeviceGetHandleByUUID", gpu.uuid) or gpu.handle)
            for gpu in self.gpus
        ]

    def power_reader(self, gpu: Gpu) -> Callable[[], float]:
        """A function that gives watts. It runs at every sample, so it skips pynvml's layers."""
        function = self._library.nvmlDeviceGetPowerUsage
        milliwatts = ctypes.c_uint()
        arguments = (gpu.handle, ctypes.byref(milliwatts))

        def watts() -> float:
            if code := function(*arguments):
                raise NvmlFailure(code)
            return milliwatts.value / 1000

        return watts

    def why_unmetered(self, gpu: Gpu) -> str | None:
        """Why this GPU gives neither power nor energy, as a virtual one may not."""
        try:
            self.power_reader(gpu)()
        except NvmlFailure as failure:
            if optional("nvmlDeviceGetTotalEnergyConsumption", gpu.handle) is None:
                return f"GPU {gpu.index} gives neither energy nor power: {failure}"
        return None

    def mig_parent(self, mig_id: str) -> Gpu | None:
        if mig_id.startswith("MIG-GPU-"):  # Before driver 470: MIG-<GPU's UUID>/<instance>/<slice>
            return next((g for g in self.gpus if g.uuid == mig_id[4:].split("/")[0]), None)
        return next((gpu for uuid, gpu in self._mig_devices() if uuid.startswith(mig_id)), None)

    def _mig_devices(self) -> Iterator[tuple[str, Gpu]]:
        for gpu in self.gpus:
            for index in range(optional("nvmlDeviceGetMaxMigDeviceCount", gpu.handle) or 0):
                handle = optional("nvmlDeviceGetMigDeviceHandleByIndex", gpu.handle, index)
                if handle is not None:
                    yield _text(optional("nvmlDeviceGetUUID", handle)), gpu

    def _add(self, index: int) -> None:
        try:
            handle = call("nvmlDeviceGetHandleByIndex", index)
            uuid = _text(call("nvmlDeviceGetUUID", handle))
        except NvmlFailure as failure:
            if failure.code != NO_PERMISSION:  # Those belong to other jobs: CUDA hides them too.
                self.lost[index] = f"GPU {index} cannot be opened: {failure}"
            return
        memory = optional("nvmlDeviceGetMemoryInfo", handle)
        name = _text(optional("nvmlDeviceGetName", handle)) or "NVIDIA GPU"
        total = memory.total if memory and plausible.GPU_BYTES.holds(memory.total) else None
        limits_mw = [
            *(optional("nvmlDeviceGetPowerManagementLimitConstraints", handle) or ()),
            optional("nvmlDeviceGetPowerManagementDefaultLimit", handle),
            optional("nvmlDeviceGetEnforcedPowerLimit", handle),
        ]
        highest_w = max(filter(None, map(limit_w, limits_mw)), default=None)
        self.gpus.append(Gpu(uuid, index, name, total or None, handle, highest_w))


def limit_w(milliwatts: int | None) -> float | None:
    return plausible.GPU_WATTS.or_none((milliwatts or 0) / 1000)


def call(function: str, *arguments: object) -> Any:
    """Call one of pynvml's functions, whichever its version. Raises NvmlFailure."""
    import pynvml

    if not hasattr(pynvml, function):
        raise NvmlFailure(FUNCTION_NOT_FOUND)
    try:
        return getattr(pynvml, function)(*arguments)
    except pynvml.NVMLError as error:
        raise NvmlFailure(error.value) from None
    except getattr(pynvml, "NVMLLibraryMismatchError", ()):  # No NVMLError, despite its name.
        raise NvmlFailure(FUNCTION_NOT_FOUND) from None
    except UnicodeDecodeError:  # Some drivers return names that are not text.
        return ""


def optional(function: str, *arguments: object) -> Any:
    try:
        return call(function, *arguments)
    except NvmlFailure:
        return None


def _text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def _why_no_library(sysfs: Path) -> str:
    for device in sysfs.glob("bus/pci/devices/*"):
        is_display = (read_text(device / "class") or "").startswith("0x03")
        if is_display and read_text(device / "vendor") == "0x10de":
            return "the NVIDIA driver is not installed; run `rigbench provision --tags nvidia`"
    return "this host has no NVIDIA GPU"
