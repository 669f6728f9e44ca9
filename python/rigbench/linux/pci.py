"""NVIDIA hardware on the PCI bus, which can be seen before there is a driver."""

from __future__ import annotations

from pathlib import Path

from rigbench.linux.sysfs import read_text, sysfs_root

_NVIDIA = "0x10de"
_DISPLAY_CLASS = "0x03"
_BRIDGE_CLASS = "0x0680"


def gpus() -> list[str]:
    """Their device ids, such as 0x2330."""
    return [read_text(device / "device") or "0" for device in _devices(_DISPLAY_CLASS)]


def gpu_drivers() -> set[str]:
    """The kernel drivers that are bound to a GPU, not merely loaded."""
    links = (device / "driver" for device in _devices(_DISPLAY_CLASS))
    return {link.resolve().name for link in links if link.is_symlink()}


def has_nvswitch() -> bool:
    return bool(_devices(_BRIDGE_CLASS))


def _devices(class_prefix: str) -> list[Path]:
    return [
        device
        for device in sorted((sysfs_root() / "bus/pci/devices").glob("*"))
        if read_text(device / "vendor") == _NVIDIA
        and (read_text(device / "class") or "").startswith(class_prefix)
        and (device / "driver").resolve().name != "vfio-pci"  # Passed through to a virtual machine.
    ]
