"""Reading amdgpu's files, and what a failure to read one means."""

from __future__ import annotations

import errno
import os
import shlex
import struct
from collections.abc import Callable
from pathlib import Path

from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.model.reason import Code, Reason, Unavailable

# Where the counter is in gpu_metrics, by that table's format and content version.
_ENERGY_OFFSETS = {
    **dict.fromkeys([(1, 1), (1, 2), (1, 3), (1, 4), (1, 7), (1, 8)], 24),
    (1, 5): 88,
    (1, 6): 16,
}
_UNITS_A_JOULE = 2**16
_NOT_FILLED_IN = (0, 2**64 - 1)


def read(device: Path, file: Path) -> bytes:
    try:
        return read_bytes(file)
    except OSError as error:
        raise Unavailable(_why_not(device, file, error)) from None


def number_reader(device: Path, file: Path) -> Callable[[], int]:
    """For the sampler. The file is opened each time, since a reset of the card may replace it."""
    path = os.fsencode(file)

    def number() -> int:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                return int(os.read(descriptor, 64).rstrip(b"\0"))
            finally:
                os.close(descriptor)
        except OSError as error:
            raise Unavailable(_why_not(device, file, error)) from None
        except ValueError:
            raise Unavailable(Reason("unreadable", f"{file} holds no number")) from None

    return number


def number(device: Path, file: Path) -> int:
    return number_reader(device, file)()


def energy_mj(table: bytes) -> int | None:
    """The counter in a gpu_metrics table. None if its version is unknown, or it has none."""
    if len(table) < 4:
        return None
    size, *version = struct.unpack_from("<HBB", table)
    offset = _ENERGY_OFFSETS.get((version[0], version[1]))
    if offset is None or offset + 8 > min(size, len(table)):
        return None
    units: int = struct.unpack_from("<Q", table, offset)[0]
    return None if units in _NOT_FILLED_IN else units * 1000 // _UNITS_A_JOULE


def command_to_write(file: Path, value: object) -> str:
    return f"echo {value} | sudo tee {shlex.quote(str(file))}"


def sleeps(device: Path) -> Reason | None:
    """By its past too, so that the answer does not depend on what has just woken the card."""
    has_slept = _is_asleep(device) or read_number(device / "power/runtime_suspended_time")
    return _asleep(device) if has_slept and read_text(device / "power/control") != "on" else None


def _is_asleep(device: Path) -> bool:
    return read_text(device / "power/runtime_status") in ("suspended", "suspending", "resuming")


def _asleep(device: Path) -> Reason:
    """This code ends a window's readings, so that the sleep is not bridged as a gap would be."""
    text = "the kernel suspends the card while it is unused, and it then gives no readings"
    return Reason("unsupported", text, command_to_write(device / "power/control", "on"))


def _why_not(device: Path, file: Path, error: OSError) -> Reason:
    if _is_asleep(device) and file.exists():
        return _asleep(device)
    if error.errno == errno.ENODEV or not (device / "vendor").exists():
        return Reason("device_lost", "the GPU has left the bus; see `dmesg`", "sudo reboot")
    if error.errno in (errno.ENOENT, errno.EOPNOTSUPP, errno.EINVAL):
        return Reason("unsupported", f"amdgpu gives no {file.name} for this GPU")
    if error.errno in (errno.EPERM, errno.EBUSY):
        return Reason("unreadable", "amdgpu refused the reading, as during a reset; see `dmesg`")
    code: Code = "no_permission" if error.errno == errno.EACCES else "unreadable"
    return Reason(code, f"{file}: {error.strerror}")
