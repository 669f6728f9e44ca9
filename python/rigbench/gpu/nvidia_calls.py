"""Calling NVML, with its errors as reasons."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from rigbench.model.reason import Reason, Unavailable

LIBRARY = "libnvidia-ml.so.1"
TIMEOUT, FUNCTION_NOT_FOUND = 10, 13
GPU_SCOPE, MODULE_SCOPE = 0, 1
_POWER_INSTANT = 186
_REBOOT = "sudo reboot"
_ERRORS = {
    3: Reason("unsupported", "this GPU does not support it"),
    4: Reason("no_permission", "this user may not; check the permissions of /dev/nvidia*"),
    9: Reason("no_driver", "the NVIDIA driver is not loaded", "sudo modprobe nvidia"),
    FUNCTION_NOT_FOUND: Reason("unsupported", "the NVIDIA driver is too old for it"),
    15: Reason("device_lost", "the GPU has fallen off the bus; see `dmesg`", _REBOOT),
    18: Reason("no_driver", "driver/library version mismatch, as after an upgrade", _REBOOT),
    25: Reason("unsupported", "the NVIDIA driver lacks this version of the query"),
    27: Reason("unreadable", "the GPU was not ready"),
}


class NvmlError(Unavailable):
    def __init__(self, code: int) -> None:
        known = _ERRORS.get(code) or Reason("unreadable", "the query failed")
        super().__init__(Reason(known.code, f"{known.text} (NVML error {code})", known.fix))
        self.code = code


class _Field(ctypes.Structure):
    """nvmlFieldValue_t, for a field whose value is an unsigned int."""

    _fields_ = (
        ("id", ctypes.c_uint),
        ("scope", ctypes.c_uint),
        ("timestamp", ctypes.c_longlong),
        ("latency", ctypes.c_longlong),
        ("type", ctypes.c_uint),
        ("error", ctypes.c_uint),
        ("value", ctypes.c_uint),
        ("rest_of_value", ctypes.c_uint),
    )


def call(function: str, *arguments: object) -> Any:
    """Call one of pynvml's functions, whichever its version. Raises NvmlError."""
    import pynvml

    if not (found := getattr(pynvml, function, None)):
        raise NvmlError(FUNCTION_NOT_FOUND)
    try:
        return found(*arguments)
    except pynvml.NVMLError as error:
        raise NvmlError(error.value) from None
    except getattr(pynvml, "NVMLLibraryMismatchError", ()):  # No NVMLError, despite its name.
        raise NvmlError(FUNCTION_NOT_FOUND) from None
    except UnicodeDecodeError:  # Some drivers return names that are not text.
        return ""


def text(value: bytes | str | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""


def instant_power_reader(handle: object, scope: int) -> Callable[[], float]:
    """Like `usage_reader` it runs at every sample, so it bypasses pynvml."""
    function = _function("nvmlDeviceGetFieldValues")
    field = _Field(_POWER_INSTANT, scope)
    arguments = (handle, 1, ctypes.byref(field))

    def watts() -> float:
        if code := function(*arguments) or field.error:
            raise NvmlError(code)
        milliwatts: int = field.value
        return milliwatts / 1000

    return watts


def usage_reader(handle: object) -> Callable[[], float]:
    """The mean of the last second on Ampere and later GPUs, except the A100 and A30."""
    function = _function("nvmlDeviceGetPowerUsage")
    milliwatts = ctypes.c_uint()
    arguments = (handle, ctypes.byref(milliwatts))

    def watts() -> float:
        if code := function(*arguments):
            raise NvmlError(code)
        return milliwatts.value / 1000

    return watts


def _function(name: str) -> Callable[..., int]:
    try:
        return ctypes.CDLL(LIBRARY)[name]
    except (OSError, AttributeError):
        return lambda *_: FUNCTION_NOT_FOUND
