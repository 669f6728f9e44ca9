"""What sysfs shows of an AMD GPU's health."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path

from rigbench.gpu import amd_files
from rigbench.gpu.amd_topology import VENDOR, Card
from rigbench.gpu.health import HealthQueries, Link, Repairs
from rigbench.linux.sysfs import read_text
from rigbench.model.reason import Reason, Unavailable

_GENERATIONS = {"2.5": 1, "5": 2, "8": 3, "16": 4, "32": 5, "64": 6}  # By GT/s.


class AmdHealth(HealthQueries):
    def __init__(self, card: Card) -> None:
        self._card, self._device = card, card.device
        self._memory_hz = amd_files.number_reader(card.device, card.hwmon / "freq2_input")
        # Most cards hold a PCIe switch, whose inner link is always at its best.
        self._port = card.device.resolve()
        while read_text(self._port.parent / "vendor") == VENDOR:
            self._port = self._port.parent

    def ecc_errors(self) -> tuple[int, int]:
        """Of all blocks. A deferred error is an uncorrected one in data that is not yet used."""
        ras = self._device / "ras"
        files = list(ras.glob("*_err_count")) or list(ras.glob("aca_*"))
        if not files:
            return super().ecc_errors()
        counts: Counter[str] = Counter()
        for file in files:
            if not (found := re.findall(r"^([cud]e): *([0-9]+)", self._text(file), re.MULTILINE)):
                raise Unavailable(Reason("unreadable", f"{file} holds no counts"))
            counts.update({kind: int(count) for kind, count in found})
        return counts["ce"], counts["ue"] + counts["de"]

    def retired_pages(self) -> Repairs:
        """A line ends in R if its page is retired, P if that is pending, and F if it failed."""
        listed = self._text(self._device / "ras/gpu_vram_bad_pages")
        states = re.findall(r": ([RPF])$", listed, re.MULTILINE)
        return Repairs(len(states), 0, pending="P" in states, failed="F" in states)

    def pcie_link(self) -> Link:
        return super().pcie_link() if self._card.is_apu else self._link(self._port, "current")

    def pcie_max_link(self) -> Link:
        if self._card.is_apu:
            return super().pcie_max_link()
        ends = (self._link(end, "max") for end in (self._port, self._port.parent))
        return Link(*map(min, *ends))

    def pcie_replays(self) -> int:
        return amd_files.number(self._device, self._device / "pcie_replay_count")

    def memory_clock_mhz(self) -> int:
        return self._memory_hz() // 10**6

    def _link(self, port: Path, which: str) -> Link:
        speed = self._text(port / f"{which}_link_speed").partition(" ")[0].removesuffix(".0")
        if speed not in _GENERATIONS:
            raise Unavailable(Reason("unsupported", "the kernel does not know the link's speed"))
        width = amd_files.number(self._device, port / f"{which}_link_width")
        return Link(width, _GENERATIONS[speed])

    def _text(self, file: Path) -> str:
        return amd_files.read(self._device, file).decode(errors="replace")
