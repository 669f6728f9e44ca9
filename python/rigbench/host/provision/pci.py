"""NVIDIA hardware on the PCI bus, which can be seen before there is a driver."""

from __future__ import annotations

from rigbench.sensors.sysfs import read_text, sysfs_root

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
_BRIDGE_CLASS = "0x0680"


def gpus() -> list[str]:
    """Their device ids, such as 0x2330."""
    return _devices(_DISPLAY_CLASS)


def has_nvswitch() -> bool:
    return bool(_devices(_BRIDGE_CLASS))


def _devices(class_prefix: str) -> list[str]:
    return [
        read_text(device / "device") or "0"
        for device in sorted((sysfs_root() / "bus/pci/devices").glob("*"))
        if read_text(device / "vendor") == _NVIDIA
        and (read_text(device / "class") or "").startswith(class_prefix)
        and (device / "driver").resolve().name != "vfio-pci"  # That one belongs to a guest.
    ]
