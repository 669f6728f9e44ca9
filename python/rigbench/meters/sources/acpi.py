"""The ACPI power meter, by which a server's firmware tells what the whole machine draws."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator
from contextlib import suppress

from rigbench.linux.acpi_power import AcpiDevice, acpi_devices
from rigbench.meters.base import Machine, Meter, NoMeter, Recording
from rigbench.meters.slow import SlowPowerMeter
from rigbench.model import plausible
from rigbench.model.metrics import NODE
from rigbench.model.reason import Reason, Unavailable

_OF_A_PART = re.compile(r"socket|module|grace|cpu|gpu|sysio|dram", re.IGNORECASE)
_PATIENCE_S = 0.05  # For a first reading, which the firmware may have to ask the BMC for.
_LONGEST_WAIT_S = 1.0
_LEAST_BELIEVED_S = 0.1  # A shorter mean says nothing of how often the firmware renews it.


class AcpiMeter(SlowPowerMeter):
    part, id, source = NODE, "acpi", "ACPI"
    name, label = "the ACPI power meter", "ACPI power meter"
    most_watts = plausible.NODE_WATTS
    watch_s = 3.0  # The driver repeats a value for a time that it does not tell.

    def __init__(self, device: AcpiDevice) -> None:
        self._device = device
        self.is_useless = False
        self._is_started = False
        self.probe = threading.Thread(target=self._try, daemon=True)
        self.probe.start()

    def read_watts(self) -> float:
        self.probe.join()
        if self.is_useless:
            raise Unavailable(Reason("unsupported", "its first reading was of no use"))
        return self._device.read_watts()

    def start(self) -> Recording:
        if not self._is_started:  # The averaging time should be known by the first window.
            self._is_started = True
            self.probe.join(_LONGEST_WAIT_S)
        return super().start()

    def _try(self) -> None:
        with suppress(Unavailable):
            if 0 < self._device.read_watts() <= self.most_watts:
                self.averaging_s = self._device.averaging_s()
                if self.averaging_s and self.averaging_s >= _LEAST_BELIEVED_S:
                    self.refresh_s = min(self.averaging_s, self.refresh_s)
                self.poll_s = self.refresh_s / 5  # A change of load is timed to one of these.
                return
        self.is_useless = True


def discover(machine: Machine) -> Iterator[Meter | NoMeter]:
    """Many servers have a meter that never works. Nobody asked for it, so nothing is said of it."""
    if machine.named:
        return
    devices = [each for each in acpi_devices(machine.sysfs) if not _OF_A_PART.search(each.label)]
    meters = [AcpiMeter(device) for device in devices]
    for meter in meters:
        meter.probe.join(_PATIENCE_S)
    if all(meter.is_useless for meter in meters):
        return
    if len(meters) == 1:
        yield meters[0]
        return
    why = (
        f"this host has {len(meters)} ACPI power meters, and they do not tell what each covers; "
        "name a meter of the whole machine in rigbench_meters"
    )
    yield NoMeter(NODE, Reason("unsupported", why))
