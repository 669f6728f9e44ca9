"""A GPU's persistence mode, power limit and locked clock: setting them, and putting them back.

The first two are read back. The driver cannot be asked for a lock, so we record our own in a file,
and someone else's is lost once we set a clock.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import TypedDict, TypeVar

from rigbench.errors import InputError, RigbenchError
from rigbench.gpu.base import UNLOCKED, Gpu, limit_w
from rigbench.gpu.clock import exceeds, record_clock, recorded_clock
from rigbench.gpu.discovery import open_driver
from rigbench.model.reason import Reason, Unavailable
from rigbench.model.records import AppliedTuning
from rigbench.text import to_float

T = TypeVar("T")


class LimitOutOfRange(InputError):
    """A GPU does not take this power limit, though another model may."""

    def __init__(self, message: str, *, is_below: bool) -> None:
        super().__init__(message)
        self.is_below = is_below


class Settings(TypedDict):
    """One GPU's settings. None: the GPU does not have this one."""

    persistence: bool | None
    power_limit_mw: int | None
    clock_mhz: int  # As recorded.


def snapshot(uuids: Sequence[str] | None = None) -> dict[str, Settings]:
    """The settings of these GPUs, or of all, by UUID."""
    with _opened(uuids, "read the GPU settings") as gpus:
        return {gpu.uuid: _read(gpu) for gpu in gpus}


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
        with _opened([uuid], f"read the limits of {uuid}") as (gpu,):
            if power_limit is not None:
                settings["power_limit_mw"] = _milliwatts(gpu, power_limit)
            if clock_mhz is not None:
                settings["clock_mhz"] = _checked_clock(gpu, clock_mhz)
    return wanted


def apply(
    uuids: Sequence[str] | None,
    power_limit: float | str | None = None,
    clock_mhz: int | None = None,
    persistence: bool | None = None,
) -> AppliedTuning:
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
        with suppress(RigbenchError):
            restore(before)
        raise
    held: AppliedTuning = {"gpu_clock_mhz": clock_mhz} if clock_mhz else {}
    if power_limit is not None:
        with _opened(list(wanted), "read the enforced power limit") as gpus:
            # Another limiter, such as the chassis, can hold a GPU below what was set.
            watts = {gpu.uuid: limit_w(gpu.power_limit_mw("enforced")) for gpu in gpus}
        distinct = set(watts.values())
        held["gpu_power_limit_w"] = distinct.pop() if len(distinct) == 1 else watts
    return held


def restore(saved: dict[str, Settings]) -> None:
    problems = []
    for uuid, settings in saved.items():
        try:
            _set(uuid, settings)
        except RigbenchError as error:
            problems.append(str(error))
    if problems:
        raise RigbenchError("cannot restore the GPU settings: " + "; ".join(problems))


def has_lost_lock(uuid: str) -> bool:
    """Known only while the GPU runs above the recorded clock."""
    with _opened([uuid], f"read the clock of {uuid}") as (gpu,):
        mhz = _if_supported(gpu.clock_mhz)
    recorded = recorded_clock(uuid)
    return recorded != UNLOCKED and exceeds(mhz or 0, recorded)


def _set(uuid: str, wanted: Settings, relock: bool = False) -> None:
    """`relock` sets the clock even if our record agrees, since the lock may have been lost."""
    with _opened([uuid], f"change the settings of {uuid}") as (gpu,):
        now, limit_mw = _read(gpu), wanted["power_limit_mw"]
        if wanted["persistence"] and not now["persistence"]:
            gpu.set_persistence(True)
        if limit_mw is not None and limit_mw != now["power_limit_mw"]:
            gpu.set_power_limit_mw(limit_mw)
        if relock or wanted["clock_mhz"] != now["clock_mhz"]:
            _set_clock(gpu, wanted["clock_mhz"], now["clock_mhz"])
        if wanted["persistence"] is False and now["persistence"]:
            gpu.set_persistence(False)
        if (found := _read(gpu)) != wanted:
            raise RigbenchError(f"{uuid} reads {found} after it was set to {wanted}")


def _set_clock(gpu: Gpu, mhz: int, earlier_mhz: int) -> None:
    if mhz == UNLOCKED:
        gpu.lock_clock(mhz)
        record_clock(gpu.uuid, mhz)
        return
    record_clock(gpu.uuid, mhz)  # First, so that the lock is undone even if we die right after.
    try:
        gpu.lock_clock(mhz)
    except Unavailable:
        record_clock(gpu.uuid, earlier_mhz)
        raise


def _read(gpu: Gpu) -> Settings:
    return {
        "persistence": _if_supported(gpu.persistence),
        "power_limit_mw": _if_supported(lambda: gpu.power_limit_mw("set")),
        "clock_mhz": recorded_clock(gpu.uuid),
    }


def _milliwatts(gpu: Gpu, limit: float | str) -> int:
    text = str(limit).strip().lower()
    try:
        number = to_float(text.removesuffix("%" if text.endswith("%") else "w"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise InputError(f"a power limit is watts or a share, such as 250 or 70%; not {limit!r}")
    unit_mw = gpu.power_limit_mw("default") / 100 if text.endswith("%") else 1000
    milliwatts = round(number * unit_mw / gpu.power_limit_step_mw) * gpu.power_limit_step_mw
    low, high = gpu.power_limit_range_mw()
    if not low <= milliwatts <= high:
        share = f" ({text} of its default)" if text.endswith("%") else ""
        raise LimitOutOfRange(
            f"{gpu.uuid} takes a power limit from {low / 1000:g} to {high / 1000:g} W; "
            f"not {milliwatts / 1000:g} W{share}",
            is_below=milliwatts < low,
        )
    return milliwatts


def _checked_clock(gpu: Gpu, mhz: int) -> int:
    """The driver silently takes the nearest clock it has, which would mislabel the results."""
    if mhz == UNLOCKED:
        return mhz
    offered = _if_supported(gpu.supported_clocks_mhz)
    if offered and mhz not in offered:
        nearest = min(offered, key=lambda clock: abs(clock - mhz))
        raise InputError(f"{gpu.uuid} has no clock of {mhz} MHz; the nearest is {nearest}")
    highest = _if_supported(gpu.highest_clock_mhz)
    if not 0 < mhz <= (highest or math.inf):
        raise InputError(f"{gpu.uuid} has no clock of {mhz} MHz; its highest is {highest}")
    return mhz


def _if_supported(query: Callable[[], T]) -> T | None:
    try:
        return query()
    except Unavailable as error:
        if error.reason.code != "unsupported":
            raise
        return None


@contextmanager
def _opened(uuids: Sequence[str] | None, purpose: str) -> Iterator[list[Gpu]]:
    """These GPUs, or all. A failure inside becomes an error that names the purpose."""
    try:
        with closing(open_driver()) as driver:
            gpus = {gpu.uuid: gpu for gpu in driver.gpus}
            lost = next(iter(driver.lost.values()), None)
            if driver.problem and not driver.is_open:
                raise Unavailable(driver.problem)
            if lost and uuids is None:
                raise Unavailable(lost)
            if absent := [uuid for uuid in uuids or () if uuid not in gpus]:
                raise Unavailable(lost or Reason("no_device", f"this host has no {absent[0]}"))
            yield [gpus[uuid] for uuid in (gpus if uuids is None else uuids)]
    except Unavailable as error:
        is_denied = error.reason.code == "no_permission"
        why = "this needs root (become)" if is_denied else error
        raise RigbenchError(f"cannot {purpose}: {why}") from error
