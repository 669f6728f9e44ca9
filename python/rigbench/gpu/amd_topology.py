"""The host's AMD cards, and the devices that ROCm makes of them, in ROCm's order."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rigbench.linux.sysfs import read_bytes, read_number, read_text

VENDOR = "0x1002"
DEVICE_FILES = Path("/dev")
_ADDRESS = re.compile(r"[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_TWO_DIES = (0x7408, 0x740C)  # MI250X and MI250
_MI300A = 0x74A0
# Other chips' counters are 32-bit fields in no known unit, and often 0.
_WITH_COUNTER = (*_TWO_DIES, 0x740F, *range(0x74A0, 0x74C0), *range(0x75A0, 0x75C0))
_APU_METRICS_FORMATS = (b"\2", b"\3")


class Card:
    """One PCI device that amdgpu drives."""

    def __init__(self, folder: Path, uevent: dict[str, str]) -> None:
        self.folder, self.device = folder, folder / "device"
        named = (uevent.get("PCI_SLOT_NAME", "").lower(), self.device.resolve().name)
        self.address = next(filter(_ADDRESS.fullmatch, named), folder.name)
        self.chip = _hex(read_text(self.device / "device") or uevent.get("PCI_ID", "")[5:])
        self.unique_id = _hex(read_text(self.device / "unique_id"))
        self.hwmon = min(self.device.glob("hwmon/hwmon*"), default=self.device / "hwmon")
        self.id = ""  # Given once all cards are known, since it must be unique.
        self.metered_by: Card | None = self  # None: by a die that was not found.
        self.has_counter = self.chip in _WITH_COUNTER
        self.has_two_dies = self.chip in _TWO_DIES
        self.is_integrated = self._is_integrated()
        self.is_apu = self.is_integrated or self.chip == _MI300A

    def render_minor(self) -> int | None:
        node = min(self.device.glob("drm/renderD[0-9]*"), default=None)
        return int(node.name.removeprefix("renderD")) if node else None

    def power_file(self) -> Path | None:
        """The mean misses less between two readings. Some kernels list a file that always fails."""
        files = [
            p for name in ("average", "input") if (p := self.hwmon / f"power1_{name}").exists()
        ]
        return next(filter(read_number, files), files[0] if files else None)

    def _is_integrated(self) -> bool:
        if (self.hwmon / "in1_input").exists():  # The northbridge's voltage.
            return True
        if self.has_counter or (self.device / "mem_busy_percent").exists():
            return False
        with suppress(OSError):
            return read_bytes(self.device / "gpu_metrics")[2:3] in _APU_METRICS_FORMATS
        return False


class Node(NamedTuple):
    """One device of ROCm's: a card, or a compute partition of one."""

    card: Card | None  # None: sysfs does not show it.
    render_minor: int | None
    unique_id: int  # 0: it has none.
    gpu_id: int | None = None  # KFD's name for it. None: KFD does not have it.
    memory_bytes: int | None = None
    partition: int = 0


def cards(sysfs: Path) -> list[Card]:
    """In the order of the bus."""
    found = []
    for folder in (sysfs / "class/drm").glob("card[0-9]*"):
        if folder.name[4:].isdecimal() and read_text(folder / "device/vendor") == VENDOR:
            lines = (read_text(folder / "device/uevent") or "").split()
            uevent = dict(line.partition("=")[::2] for line in lines)
            if uevent.get("DRIVER", "amdgpu") == "amdgpu":
                found.append(Card(folder, uevent))
    found.sort(key=lambda card: (card.address, card.folder.name))
    _name(found)
    _pair_dies([card for card in found if card.has_two_dies])
    return found


def nodes(sysfs: Path, found: Sequence[Card]) -> tuple[list[Node], bool]:
    """Those that this process may use, and whether there are others.

    Without KFD there is no ROCm, and the bus gives the order.
    """
    listed: list[Node] = []
    has_hidden = False
    folders = (sysfs / "class/kfd/kfd/topology/nodes").glob("[0-9]*")
    for folder in sorted(folders, key=lambda folder: int(folder.name)):
        if not (properties := _properties(folder)):  # As a cgroup does to another job's.
            has_hidden = True
        elif properties.get("simd_count", read_number(folder / "gpu_id")):
            node = _node(folder, properties, found)
            if _is_left_out(node.render_minor):
                has_hidden = True
            else:
                listed.append(node)
    if listed or has_hidden:
        return listed, has_hidden
    return [Node(card, card.render_minor(), card.unique_id) for card in found], False


def kfd_file() -> Path:
    return DEVICE_FILES / "kfd"


def render_file(minor: int) -> Path:
    return DEVICE_FILES / f"dri/renderD{minor}"


def _is_left_out(minor: int | None) -> bool:
    """A container has the whole topology, but only its own GPUs' files."""
    return minor is not None and os.path.exists(kfd_file()) and not render_file(minor).exists()


def _node(folder: Path, properties: dict[str, int], found: Sequence[Card]) -> Node:
    location, minor = properties.get("location_id", 0), properties.get("drm_render_minor")
    slot = f"{properties.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 31:02x}"
    by_address, function = {card.address: card for card in found}, location & 7
    card = by_address.get(f"{slot}.{function}")
    card = card or next((c for c in found if minor and c.render_minor() == minor), None)
    # A partition's number takes the place of the PCI function.
    partition = 0 if card else function
    return Node(
        card or by_address.get(f"{slot}.0"),
        minor,
        properties.get("unique_id", 0),
        read_number(folder / "gpu_id") or 0,
        _properties(folder / "mem_banks/0").get("size_in_bytes"),
        partition,
    )


def _properties(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) ([0-9]+)\s*$", read_text(folder / "properties") or "", re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def _name(found: Sequence[Card]) -> None:
    """As ROCm names a card, else by its place on the bus."""
    choices = [
        (
            card.unique_id and f"{card.unique_id:016x}",
            "pci-" + re.sub(r"\W", "-", card.address),
            card.folder.name,
        )
        for card in found
    ]
    uses = Counter(name for names in choices for name in names)
    for card, names in zip(found, choices):
        card.id = "GPU-" + next(name for name in names if name and uses[name] == 1)


def _pair_dies(dies: Sequence[Card]) -> None:
    """One die of a board reports both, and the other gives 0, an error, or no file."""
    has_power = {die: bool((file := die.power_file()) and read_number(file)) for die in dies}
    by_serial: dict[str | None, list[Card]] = {}
    for die in dies:
        by_serial.setdefault(read_text(die.device / "serial_number"), []).append(die)
        die.metered_by = die if has_power[die] else None
    boards = [board for serial, board in by_serial.items() if serial and len(board) == 2]
    # Without serial numbers, the dies must alternate along the bus.
    rest = [die for die in dies if not any(die in board for board in boards)]
    if [has_power[die] for die in rest] == [True, False] * (len(rest) // 2):
        boards += [list(pair) for pair in zip(rest[::2], rest[1::2])]
    for board in boards:
        second, first = sorted(board, key=has_power.__getitem__)
        if has_power[first] and not has_power[second]:
            second.metered_by = first


def _hex(text: str | None) -> int:
    return int(text, 16) if text and re.fullmatch(r"(0x)?[0-9a-f]+", text, re.IGNORECASE) else 0
