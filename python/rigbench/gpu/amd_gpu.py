"""One AMD GPU's readings and settings, through amdgpu's files."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NoReturn

from rigbench.gpu import amd_files
from rigbench.gpu.amd_health import AmdHealth
from rigbench.gpu.amd_topology import Card, Node
from rigbench.gpu.base import Gpu, limit_w, optional
from rigbench.linux.sysfs import read_number, read_text
from rigbench.model import plausible
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import GpuSettings

_NO_METER = "another die of its board reports the power of both, and was not found"


class AmdGpu(Gpu):
    """A card, a die of an MI250, or a compute partition: whatever ROCm shows as a device."""

    power_limit_step_mw = 1000
    checks_counter = power_lags = True
    least_span_s = 0.2

    def __init__(self, index: int, card: Card, node: Node, mode: str | None, sysfs: Path) -> None:
        """`mode` names the card's division into partitions, if it has several."""
        self.index, self.source, self.card, self.node = index, "amdgpu", card, node
        self._device, self._mode, self._processes = card.device, mode, sysfs / "class/kfd/kfd/proc"
        self.uuid = f"{card.id}-{node.partition}" if mode else card.id
        model = read_text(card.device / "product_name") or f"AMD GPU {card.chip:04x}"
        self.name = f"{model} ({mode} partition)" if mode else model
        self.health, self.is_integrated = AmdHealth(card), card.is_integrated
        if card.is_apu:
            self.module_id, self.uses_host_memory = card.id, True
            self.module_parts = ("cpu", "gpu") if card.is_integrated else ("cpu", "dram", "gpu")
        else:
            self.sleeps = amd_files.sleeps(card.device)
        self._busy, self._memory_busy = map(self._reader, ("gpu_busy_percent", "mem_busy_percent"))
        self._hz, self._used = self._reader(card.hwmon / "freq1_input"), self._memory("used")
        # At the chip's edge. An MI300 has only the second sensor, at its hottest spot.
        sensors = [card.hwmon / f"temp{number}_input" for number in (1, 2)]
        self._millidegrees = self._reader(next(filter(Path.exists, sensors), sensors[0]))
        size = node.memory_bytes if mode else optional(self._memory("total")) or node.memory_bytes
        self.memory_bytes = size if size and plausible.GPU_BYTES.holds(size) else None
        self._power_file = card.metered_by and card.metered_by.power_file()
        self.has_counter = card.has_counter and optional(self.energy_mj) is not None
        limits_mw = (optional(self._cap_mw, which) for which in ("_max", "_default", ""))
        self.highest_limit_w = max(filter(None, map(limit_w, limits_mw)), default=None)

    def power_reader(self) -> Callable[[], float]:
        if not (meter := self.card.metered_by):
            return lambda: _lacks(_NO_METER)
        file = self._power_file or meter.hwmon / "power1_average"
        microwatts = amd_files.number_reader(meter.device, file)
        return lambda: microwatts() / 1e6

    def energy_mj(self) -> int:
        device = self._meter().device
        counted = amd_files.energy_mj(amd_files.read(device, device / "gpu_metrics"))
        if counted is None:
            _lacks("gpu_metrics has no energy counter in a known place")
        return counted

    def utilization_percent(self) -> tuple[int, int | None]:
        return self._busy(), optional(self._memory_busy)

    def used_memory_bytes(self) -> int:
        if self._mode:
            _lacks("amdgpu gives the memory in use only for the whole card, not for a partition")
        return self._used()

    def temperature_c(self) -> float:
        return self._millidegrees() / 1000

    def clock_mhz(self) -> int:
        return self._hz() // 10**6

    def clock_events(self) -> int:
        _lacks("rigbench does not read what limits an AMD GPU's clock")

    def compute_pids(self) -> set[int]:
        if self.node.gpu_id is None:
            _lacks("only KFD lists a GPU's processes, and it does not have this GPU")
        with suppress(OSError):  # A process may end while it is listed.
            queues = self._processes.glob("[0-9]*/queues/*/gpuid")
            return {int(q.parents[2].name) for q in queues if read_number(q) == self.node.gpu_id}
        return set()

    def modes(self) -> GpuSettings:
        return {
            "performance_level": read_text(self._device / "power_dpm_force_performance_level"),
            "memory_partition": read_text(self._device / "current_memory_partition"),
        }

    def persistence(self) -> bool:
        _lacks("AMD GPUs have no persistence mode")

    def power_limit_mw(self, which: Literal["set", "enforced", "default"]) -> int:
        if not (milliwatts := self._cap_mw("_default" if which == "default" else "")):
            _lacks("amdgpu gives no power limit for this GPU")
        return milliwatts

    def power_limit_range_mw(self) -> tuple[int, int]:
        """Many cards give 0 as the least, but take that to mean their default."""
        return max(self._cap_mw("_min"), self.power_limit_step_mw), self._cap_mw("_max")

    def supported_clocks_mhz(self) -> set[int]:
        self.lock_clock(0)

    def highest_clock_mhz(self) -> int:
        self.lock_clock(0)

    def set_persistence(self, on: bool) -> None:
        self.persistence()

    def set_power_limit_mw(self, milliwatts: int) -> None:
        try:
            (self._meter().hwmon / "power1_cap").write_text(f"{milliwatts * 1000}\n")
        except OSError as error:
            text = f"amdgpu refused {milliwatts / 1000:g} W: {error.strerror}"
            is_denied = isinstance(error, PermissionError)
            raise Unavailable(
                Reason("no_permission" if is_denied else "unreadable", text)
            ) from None

    def lock_clock(self, mhz: int) -> NoReturn:
        _lacks("rigbench cannot lock an AMD GPU's clock; remove `gpu_clock`, or use a power limit")

    def command_to_set(self, setting: Literal["persistence", "power_limit_w"], value: float) -> str:
        return amd_files.command_to_write(self._meter().hwmon / "power1_cap", round(value * 1e6))

    def _meter(self) -> Card:
        if not self.card.metered_by:
            _lacks(_NO_METER)
        return self.card.metered_by

    def _cap_mw(self, which: str) -> int:
        meter = self._meter()
        return amd_files.number(meter.device, meter.hwmon / f"power1_cap{which}") // 1000

    def _memory(self, which: str) -> Callable[[], int]:
        """An APU works in the host's memory too, beyond what the firmware set aside for it."""
        kinds = ("vram", "gtt") if self.card.is_apu else ("vram",)
        files = [self._device / f"mem_info_{kind}_{which}" for kind in kinds]
        readers = list(map(self._reader, list(filter(Path.exists, files)) or files))
        return lambda: sum(read() for read in readers)

    def _reader(self, file: str | Path) -> Callable[[], int]:
        return amd_files.number_reader(self._device, self._device / file)


def _lacks(why: str) -> NoReturn:
    raise Unavailable(Reason("unsupported", why))
