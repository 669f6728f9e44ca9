"""NVIDIA persistence mode, power limit and locked clock: setting them, and putting them back.

The first two are read back. NVML cannot be asked for a lock, so only a note tells of our own, and
someone else's is lost once we set a clock.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

import pynvml

from rigbench.errors import InputError, RigbenchError
from rigbench.gpu.clock import UNLOCKED, boot_id, clock_record, exceeds, noted_clock
from rigbench.gpu.nvidia import limit_w
from rigbench.store.files import write_text


class Settings(TypedDict):
    """One GPU's settings. None: the GPU does not have this one."""

    persistence: bool | None
    power_limit_mw: int | None
    clock_mhz: int  # As noted.


def snapshot(uuids: Sequence[str] | None = None) -> dict[str, Settings]:
    """The settings of these GPUs, or of all, by UUID."""
    with _nvml("read the GPU settings"):
        return {uuid: _read(uuid) for uuid in (_all_uuids() if uuids is None else uuids)}


def wanted_settings(
    uuids: Sequence[str] | None,
    power_limit: float | str | None = None,
    clock_mhz: int | None = None,
    persistence: bool | None = None,
) -> dict[str, Settings]:
    """The snapshot that these settings would give, checked against what each GPU accepts."""
    wanted = snapshot(uuids)
    if persistence is None and (power_limit is not None or clock_mhz):
        persistence = True  # Without it the driver forgets the rest when its last client exits.
    for uuid, settings in wanted.items():
        if persistence is not None and settings["persistence"] is not None:
            settings["persistence"] = persistence
        with _nvml(f"read the limits of {uuid}"):
            if power_limit is not None:
                settings["power_limit_mw"] = _milliwatts(uuid, power_limit)
            if clock_mhz is not None:
                settings["clock_mhz"] = _checked_clock(uuid, clock_mhz)
    return wanted


def apply(
    uuids: Sequence[str] | None,
    power_limit: float | str | None = None,
    clock_mhz: int | None = None,
    persistence: bool | None = None,
) -> dict[str, Any]:
    """Set all these GPUs or none. `power_limit` is watts, or a share of the default, as "70%".

    Gives the clock as set, and the limit as read back: one value, or one by UUID if they differ.
    """
    wanted = wanted_settings(uuids, power_limit, clock_mhz, persistence)
    if not wanted:
        raise RigbenchError("cannot set a GPU's power limit or clock: no GPU is in use")
    before = snapshot(list(wanted))
    try:
        for uuid, settings in wanted.items():
            _set(uuid, settings, relock=bool(clock_mhz))
    except RigbenchError:
        _set_all(before)
        raise
    held: dict[str, Any] = {"gpu_clock_mhz": clock_mhz} if clock_mhz else {}
    if power_limit is not None:
        with _nvml("read the enforced power limit"):
            # Another limiter, such as the chassis, can hold a GPU below what was set.
            watts = {x: limit_w(pynvml.nvmlDeviceGetEnforcedPowerLimit(_handle(x))) for x in wanted}
        distinct = set(watts.values())
        held["gpu_power_limit_w"] = distinct.pop() if len(distinct) == 1 else watts
    return held


def restore(saved: dict[str, Settings]) -> None:
    problems = _set_all(saved)
    if problems:
        raise RigbenchError("cannot restore the GPU settings: " + "; ".join(problems))


def has_lost_lock(uuid: str) -> bool:
    """Known only while the GPU runs above the noted clock."""
    with _nvml(f"read the clock of {uuid}"):
        mhz = _if_supported(
            pynvml.nvmlDeviceGetClockInfo, _handle(uuid), pynvml.NVML_CLOCK_GRAPHICS
        )
    noted = noted_clock(uuid)
    return noted != UNLOCKED and exceeds(mhz or 0, noted)


def _set_all(saved: dict[str, Settings]) -> list[str]:
    problems = []
    for uuid, settings in saved.items():
        try:
            _set(uuid, settings)
        except RigbenchError as error:
            problems.append(str(error))
    return problems


def _set(uuid: str, wanted: Settings, relock: bool = False) -> None:
    """`relock` sets the clock even if our note agrees, since a note outlives its lock."""
    with _nvml(f"change the settings of {uuid}"):
        handle, now = _handle(uuid), _read(uuid)
        if wanted["persistence"] and not now["persistence"]:
            pynvml.nvmlDeviceSetPersistenceMode(handle, 1)
        if wanted["power_limit_mw"] not in (None, now["power_limit_mw"]):
            pynvml.nvmlDeviceSetPowerManagementLimit(handle, wanted["power_limit_mw"])
        if relock or wanted["clock_mhz"] != now["clock_mhz"]:
            _set_clock(uuid, wanted["clock_mhz"], now["clock_mhz"])
        if wanted["persistence"] is False and now["persistence"]:
            pynvml.nvmlDeviceSetPersistenceMode(handle, 0)
        if (found := _read(uuid)) != wanted:
            raise RigbenchError(f"{uuid} reads {found} after it was set to {wanted}")


def _set_clock(uuid: str, mhz: int, earlier_mhz: int) -> None:
    if mhz == UNLOCKED:
        pynvml.nvmlDeviceResetGpuLockedClocks(_handle(uuid))
        _note_clock(uuid, mhz)
        return
    _note_clock(uuid, mhz)  # First, so that a lock is undone even if we die right after taking it.
    try:
        pynvml.nvmlDeviceSetGpuLockedClocks(_handle(uuid), mhz, mhz)
    except pynvml.NVMLError:
        _note_clock(uuid, earlier_mhz)
        raise


def _note_clock(uuid: str, mhz: int) -> None:
    try:
        if mhz == UNLOCKED:
            clock_record(uuid).unlink(missing_ok=True)
        else:
            write_text(clock_record(uuid), f"{boot_id()} {mhz}\n")
            clock_record(uuid).chmod(0o644)  # Every user's trials check the clock against it.
    except OSError as error:
        raise RigbenchError(f"cannot lock a GPU's clock without root (become): {error}") from error


def _read(uuid: str) -> Settings:
    mode = _if_supported(pynvml.nvmlDeviceGetPersistenceMode, _handle(uuid))
    return {
        "persistence": None if mode is None else bool(mode),
        "power_limit_mw": _if_supported(pynvml.nvmlDeviceGetPowerManagementLimit, _handle(uuid)),
        "clock_mhz": noted_clock(uuid),
    }


def _milliwatts(uuid: str, limit: float | str) -> int:
    text = str(limit).strip().lower().replace(",", ".")
    try:
        number = float(text.removesuffix("%" if text.endswith("%") else "w"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"a power limit is watts or a share, such as 250 or 70%; not {limit!r}")
    unit_mw = 1000
    if text.endswith("%"):
        unit_mw = pynvml.nvmlDeviceGetPowerManagementDefaultLimit(_handle(uuid)) / 100
    milliwatts = round(number * unit_mw)
    low, high = pynvml.nvmlDeviceGetPowerManagementLimitConstraints(_handle(uuid))
    if not low <= milliwatts <= high:
        raise InputError(
            f"{uuid} takes a power limit from {low / 1000:g} to {high / 1000:g} W; "
            f"not {milliwatts / 1000:g} W"
        )
    return milliwatts


def _checked_clock(uuid: str, mhz: int) -> int:
    """The driver silently takes the nearest clock it has, which would mislabel the results."""
    if mhz == UNLOCKED:
        return mhz
    handle = _handle(uuid)
    memory_clocks = _if_supported(pynvml.nvmlDeviceGetSupportedMemoryClocks, handle) or []
    offered = {
        clock
        for memory in memory_clocks
        for clock in pynvml.nvmlDeviceGetSupportedGraphicsClocks(handle, memory)
    }
    if offered and mhz not in offered:
        nearest = min(offered, key=lambda clock: abs(clock - mhz))
        raise InputError(f"{uuid} has no clock of {mhz} MHz; the nearest is {nearest}")
    highest = _if_supported(pynvml.nvmlDeviceGetMaxClockInfo, handle, pynvml.NVML_CLOCK_GRAPHICS)
    if not 0 < mhz <= (highest or math.inf):
        raise InputError(f"{uuid} has no clock of {mhz} MHz; its highest is {highest}")
    return mhz


def _all_uuids() -> list[str]:
    handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
    return [pynvml.nvmlDeviceGetUUID(handle) for handle in handles]


def _handle(uuid: str) -> Any:
    """Not to be kept: turning persistence off can make it invalid."""
    return pynvml.nvmlDeviceGetHandleByUUID(uuid)


def _if_supported(query: Any, *arguments: Any) -> Any:
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if error.value in (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND):
            return None
        raise


@contextmanager
def _nvml(purpose: str) -> Iterator[None]:
    """NVML counts its users, so this leaves a sampler's own session open."""
    try:
        pynvml.nvmlInit()
        try:
            yield
        finally:
            pynvml.nvmlShutdown()
    except pynvml.NVMLError as error:
        fix = "; this needs root (become)" if error.value == pynvml.NVML_ERROR_NO_PERMISSION else ""
        raise RigbenchError(f"cannot {purpose}: {error}{fix}") from error
