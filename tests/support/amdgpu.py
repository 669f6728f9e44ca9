"""A sysfs tree of AMD GPUs as amdgpu and KFD lay it out, with a known power.

    host = SimulatedAmdgpu(tmp_path / "sys", [radeon(0x03, 200), *mi250(0xC1, 500)])
    host.set_watts(0, 250)
    host.advance(0.1)  # Moves the energy counters, for a test that keeps its own clock.

The cards are listed in KFD's order, which need not be that of the bus.
"""

from __future__ import annotations

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

GIB = 2**30
# By gpu_metrics' content version: the fields before the counter, as the kernel's header has them.
_BEFORE_ENERGY = {3: "10H", 4: "10H", 5: "42H", 6: "6H", 7: "6HQ", 8: "6HQ"}


@dataclass
class Card:
    bus: int
    watts: float | None  # None: it has no power file.
    chip: int = 0x744C
    unique_id: int = 0
    power_file: str = "power1_average"
    metrics_version: tuple[int, int] = (1, 3)
    counter_gain: float = 0.0  # What its counter counts of each joule.
    memory_bytes: int = 24 * GIB
    busy_percent: int = 90
    partitions: int = 1
    files: dict[str, object] = field(default_factory=dict)  # Further ones. None removes one.
    joules: float = 1e6

    @property
    def address(self):
        return f"0000:{self.bus:02x}:00.0"


def radeon(bus, watts, **more):
    return Card(bus, watts, **{"unique_id": 0xABC000 + bus, **more})


def mi250(bus, watts, *, serial=True):
    """The first die reports both."""
    files = {"product_name": "AMD Instinct MI250X", "serial_number": (serial and f"S{bus}") or None}
    same = {"chip": 0x7408, "memory_bytes": 64 * GIB}
    second = {**files, **{f"hwmon/power1_cap{end}": 0 for end in ("", "_default", "_max")}}
    return [
        Card(bus, watts, unique_id=0x250000 + bus, counter_gain=1, files=files, **same),
        Card(bus + 5, 0, unique_id=0x251000 + bus, busy_percent=50, joules=0, files=second, **same),
    ]


def mi300(bus, watts, *, chip=0x74A1, partitions=1, counter_gain=1.0, version=5):
    files = {
        "product_name": "AMD Instinct MI300",
        "current_compute_partition": {1: "SPX", 2: "DPX", 8: "CPX"}[partitions],
        "hwmon/temp1_input": None,
    }
    return Card(
        bus,
        watts,
        chip,
        0x300000 + bus,
        "power1_input",
        (1, version),
        counter_gain,
        192 * GIB,
        partitions=partitions,
        files=files,
    )


def integrated(bus, watts):
    files = {"mem_busy_percent": None, "mem_info_gtt_total": 8 * GIB, "mem_info_gtt_used": GIB}
    files |= {f"hwmon/power1_cap{end}": None for end in ("", "_default", "_min", "_max")}
    return Card(bus, watts, 0x15BF, metrics_version=(2, 1), memory_bytes=2 * GIB, files=files)


def metrics_table(version, joules):
    body = struct.Struct("@HBB" + _BEFORE_ENERGY.get(version[1], "10H") + "Q")
    others = [7] * (len(body.unpack(bytes(body.size))) - 4)
    return body.pack(body.size + 64, *version, *others, int(joules * 2**16)) + b"\xff" * 64


class SimulatedAmdgpu:
    def __init__(self, root, cards, *, kfd=True):
        self.root, self.cards = Path(root), cards
        self.env = {"RIGBENCH_SYSFS": str(self.root)}
        self.nodes = self.root / "class/kfd/kfd/topology/nodes"
        if kfd:
            _write(self.nodes / "0/properties", "cpu_cores_count 16\nsimd_count 0")
        self.minors = []  # Of the render nodes, in ROCm's order.
        for number, card in enumerate(cards):
            self._lay_out(number, card)
            for partition in range(card.partitions):
                self.minors.append(128 + len(self.minors))
                if not partition:
                    (self.device(number) / f"drm/renderD{self.minors[-1]}").mkdir(parents=True)
                if kfd:
                    self._add_node(card, partition)

    def slot(self, number):
        return self.root / f"devices/pci0000:00/0000:00:{number + 1:02x}.1"

    def port(self, number):
        """The outer side of the card's own PCIe switch."""
        return self.slot(number) / "upstream"

    def device(self, number):
        return self.port(number) / "downstream" / self.cards[number].address

    def file(self, number, name):
        return self.device(number) / name.replace("hwmon/", f"hwmon/hwmon{number}/")

    def write(self, number, name, value):
        _write(self.file(number, name), value)

    def set_watts(self, number, watts):
        card = self.cards[number]
        card.watts = watts
        self.write(number, f"hwmon/{card.power_file}", watts and round(watts * 1e6))

    def advance(self, seconds):
        for number, card in enumerate(self.cards):
            card.joules += (card.watts or 0) * seconds * card.counter_gain
            self.write(number, "gpu_metrics", metrics_table(card.metrics_version, card.joules))

    def hide(self, place):
        """As a cgroup does: the node is listed, and its files cannot be read."""
        for name in ("properties", "gpu_id"):
            (self.nodes / f"{place + 1}/{name}").unlink()

    def _lay_out(self, number, card):
        link = {"max_link_speed": "16.0 GT/s PCIe", "max_link_width": 16}
        link |= {"current_link_speed": "16.0 GT/s PCIe", "current_link_width": 16}
        for folder in (self.slot(number), self.port(number), self.port(number) / "downstream"):
            vendor = "0x1022" if folder == self.slot(number) else "0x1002"
            for name, value in {"vendor": vendor, **link}.items():
                _write(folder / name, value)
        files = {
            "vendor": "0x1002",
            "device": f"{card.chip:#06x}",
            "uevent": f"DRIVER=amdgpu\nPCI_ID=1002:{card.chip:04X}\nPCI_SLOT_NAME={card.address}",
            "unique_id": f"{card.unique_id:016x}" if card.unique_id else None,
            "gpu_busy_percent": card.busy_percent,
            "mem_busy_percent": 30,
            "mem_info_vram_total": card.memory_bytes,
            "mem_info_vram_used": GIB,
            "gpu_metrics": metrics_table(card.metrics_version, card.joules),
            "power/runtime_status": "active",
            "power_dpm_force_performance_level": "auto",
            "hwmon/temp1_input": 61000,
            "hwmon/temp2_input": 75000,
            "hwmon/freq1_input": 2100 * 10**6,
            "hwmon/freq2_input": 1200 * 10**6,
            "hwmon/power1_cap": 560 * 10**6,
            "hwmon/power1_cap_default": 560 * 10**6,
            "hwmon/power1_cap_min": 0,
            "hwmon/power1_cap_max": 600 * 10**6,
            **link,
            **card.files,
        }
        for name, value in files.items():
            self.write(number, name, value)
        self.set_watts(number, card.watts)
        # Cards are numbered in yet another order, and their outputs are listed beside them.
        folder = self.root / f"class/drm/card{len(self.cards) - number}"
        for each in (folder, folder.with_name(f"{folder.name}-DP-1")):
            each.mkdir(parents=True)
            (each / "device").symlink_to(self.device(number))

    def _add_node(self, card, partition):
        folder = self.nodes / str(len(self.minors))
        properties = {
            "cpu_cores_count": 0,
            "simd_count": 192,
            "location_id": card.bus << 8 | partition,
            "domain": 0,
            "drm_render_minor": self.minors[-1],
            "unique_id": card.unique_id,
        }
        _write(folder / "properties", "\n".join(f"{k} {v}" for k, v in properties.items()))
        _write(folder / "gpu_id", 1000 + self.minors[-1])
        size = card.memory_bytes // card.partitions
        _write(folder / "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {size}")


def _write(file, value):
    """In place and in one step: a sampler may be reading, and a rename waits for the disk."""
    if value is None:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    data = value if isinstance(value, bytes) else f"{value}\n".encode()
    with open(os.open(file, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as opened:
        opened.write(data.ljust(file.stat().st_size))
