"""NVIDIA Grace and Grace Hopper, whose sockets and modules are ACPI power meters."""

from __future__ import annotations

import re
from collections.abc import Iterator

from rigbench.linux.acpi_power import AcpiDevice, acpi_devices
from rigbench.linux.sysfs import read_text
from rigbench.linux.system import socket_count
from rigbench.meters.base import GPU, Machine, Meter, NoMeter
from rigbench.meters.lagging import LaggingPowerMeter
from rigbench.model import plausible
from rigbench.model.metrics import MODULE
from rigbench.model.reason import Reason

# The rails CPU and SysIO are inside Grace, which is inside Module, so they only show a socket.
_LABEL = re.compile(r"(module|grace|cpu|sysio) power socket (\d+)", re.IGNORECASE)
_SOC_ID = "jep106:036b:0241"
_USUAL_MEAN_S = 0.05
_NO_DRIVER = Reason(
    "no_driver", "Grace's power meters need a kernel module", "sudo modprobe acpi_power_meter"
)
_NO_DRAM = Reason("no_device", "Grace's memory has no meter of its own: its socket's includes it")


class GraceMeter(LaggingPowerMeter):
    source = "Grace's sensors"

    def __init__(self, part: str, socket: int, device: AcpiDevice) -> None:
        self.part, self._device = part, device
        if part == MODULE:
            self.id, self.covers = f"module-{socket}", ("cpu", "dram", GPU)
            self.most_watts = plausible.GPU_WATTS.most
        else:
            self.id, self.covers = f"grace-{socket}", ("dram",)
            self.most_watts = plausible.PACKAGE_WATTS
        self.name, self.label = f"the meter {device.label!r}", device.label
        self.refresh_s = max(device.averaging_s() or 0, _USUAL_MEAN_S)

    def read_watts(self) -> float:
        return self._device.read_watts()


def discover(machine: Machine) -> Iterator[Meter | NoMeter]:
    by_kind: dict[str, dict[int, AcpiDevice]] = {}
    for device in acpi_devices(machine.sysfs):
        if label := _LABEL.fullmatch(device.label):
            by_kind.setdefault(label[1].lower(), {})[int(label[2])] = device
    if not by_kind:
        if read_text(machine.sysfs / "devices/soc0/soc_id") == _SOC_ID:
            yield from (NoMeter("cpu", _NO_DRIVER), NoMeter("dram", _NO_DRAM))
        return
    sockets = max(socket_count(machine.sysfs), *(max(each) + 1 for each in by_kind.values()))
    yield NoMeter("dram", _NO_DRAM)
    kinds = {"cpu": "grace", MODULE: "module"}
    if len({bool(gpu.module_parts) for gpu in machine.gpus}) > 1:
        del kinds[MODULE]  # In energy_j it would replace a GPU that is outside the modules too.
    for part, kind in kinds.items():
        devices = by_kind.get(kind, {})
        if len(devices) == sockets:
            yield from (GraceMeter(part, socket, devices[socket]) for socket in sorted(devices))
        elif devices or part == "cpu":  # A superchip with no GPU has no module meter.
            why = f"{len(devices)} of this host's {sockets} sockets show a meter {kind.title()!r}"
            yield NoMeter(part, Reason("no_device", why))
