"""The devices of the kernel's driver acpi_power_meter."""

from __future__ import annotations

import errno
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.model.reason import Reason, Unavailable

_UNKNOWN = 0xFFFFFFFF  # The firmware's error value, in mW or ms.


class AcpiDevice(NamedTuple):
    file: str  # Of its power. Not a Path, which costs more in the sampler.
    label: str  # The firmware's own text, which may be empty.

    def read_watts(self) -> float:
        """After a failed read it is lost for good: on some servers each one logs kernel errors."""
        file = self.file
        try:
            microwatts = int(read_bytes(file))
        except OSError as error:
            if error.errno != errno.ENODATA:  # Newer kernels say that for the error value.
                why = Reason("device_lost", f"cannot read {file}: {error.strerror}")
                raise Unavailable(why) from error
            microwatts = _UNKNOWN * 1000
        except ValueError as error:
            raise Unavailable(Reason("unreadable", f"{file} holds no number")) from error
        if microwatts == _UNKNOWN * 1000:
            raise Unavailable(Reason("unreadable", "the firmware has no reading"))
        return microwatts / 1e6

    def averaging_s(self) -> float | None:
        """It asks the firmware, so it can be as slow as a reading."""
        milliseconds = read_number(f"{self.file}_interval") or 0
        return milliseconds / 1000 if 0 < milliseconds < _UNKNOWN else None


def acpi_devices(root: Path) -> Iterator[AcpiDevice]:
    """Less those of batteries. This asks the firmware nothing."""
    for hwmon in sorted(root.glob("class/hwmon/hwmon*")):
        places = (hwmon, hwmon / "device")  # The kernel's release decides which has the files.
        folder = next((place for place in places if (place / "power1_average").exists()), None)
        if folder is None:
            continue
        name, label, battery = (
            read_text(hwmon / file) or read_text(hwmon / "device" / file)
            for file in ("name", "power1_oem_info", "power1_is_battery")
        )
        # GPUs and power supplies have a power1_average too.
        if (name == "power_meter" or (label and not name)) and battery != "1":
            yield AcpiDevice(f"{folder}/power1_average", label or "")
