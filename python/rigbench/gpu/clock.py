"""The clock that rigbench locked a GPU at, and whether the GPU holds it."""

from __future__ import annotations

import os
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.gpu.base import CLOCK_SETTING, IDLE, UNLOCKED
from rigbench.linux.system import boot_id
from rigbench.model.metrics import CLOCK_NOT_HELD, CLOCK_UNREAD, LOCKED_CLOCK, MEAN_CLOCK
from rigbench.model.reading import Value
from rigbench.model.reason import Reason
from rigbench.store.files import write_text

# The driver takes the nearest of its steps, and the clock may read a few MHz off that.
STEP_MHZ = 15
_TOLERATED_SHARE = 0.1  # Of the busy time.


def clock_record(uuid: str) -> Path:
    """The file with the boot's id and the clock we locked: the driver cannot be asked for it."""
    lock = os.environ.get("RIGBENCH_LOCK")
    return Path(f"{lock}.clock-{uuid}" if lock else f"/run/rigbench-clock-{uuid}")


def recorded_clock(uuid: str) -> int:
    """The lock may be gone since: a driver reload or `nvidia-smi -rgc` leaves the record."""
    try:
        boot, mhz = clock_record(uuid).read_text().split()
        return int(mhz) if boot == boot_id() else UNLOCKED
    except (OSError, ValueError):
        return UNLOCKED


def record_clock(uuid: str, mhz: int) -> None:
    try:
        if mhz == UNLOCKED:
            clock_record(uuid).unlink(missing_ok=True)
        else:
            write_text(clock_record(uuid), f"{boot_id()} {mhz}\n")
            clock_record(uuid).chmod(0o644)  # Every user's trials check the clock against it.
    except OSError as error:
        raise RigbenchError(f"cannot lock a GPU's clock without root (become): {error}") from error


def exceeds(mhz: float, other_mhz: float) -> bool:
    return mhz > other_mhz + STEP_MHZ


class LockedClock:
    """Judges a window's readings. Idleness or a limit may lower a locked clock, not raise it."""

    def __init__(self, index: int, locked_mhz: int) -> None:
        self._name, self._locked_mhz = f"GPU {index}", locked_mhz
        self._highest_mhz = 0
        self._busy_s = self._busy_mhz_s = 0.0
        self._limited_s = 0.0  # Below the lock, for a reason that the driver gave.
        self._slow_s = self._slow_mhz_s = 0.0  # Below it for no reason.
        self._slow_readings = 0

    def add(self, mhz: int, seconds: float, utilization: float | None, events: int | None) -> None:
        self._highest_mhz = max(self._highest_mhz, mhz)
        if utilization == 0 or (events or 0) & IDLE:
            return
        self._busy_s += seconds
        self._busy_mhz_s += mhz * seconds
        if not exceeds(self._locked_mhz, mhz):
            return
        if events is None or events & ~CLOCK_SETTING:  # Some drivers name the lock itself.
            self._limited_s += seconds
        else:
            self._slow_s += seconds
            self._slow_mhz_s += mhz * seconds
            self._slow_readings += 1

    def values(self, why_unread: Reason) -> dict[str, Value]:
        idle = Reason("not_measured", f"{self._name} was idle at every reading of its clock")
        mean: Value = idle if self._highest_mhz else why_unread
        if self._busy_s:
            mean = round(self._busy_mhz_s / self._busy_s, 1)
        return {LOCKED_CLOCK: self._locked_mhz, MEAN_CLOCK: mean}

    def flags(self, why_unread: Reason) -> list[tuple[str, str]]:
        lock = f"its lock at {self._locked_mhz} MHz"
        if not self._highest_mhz:
            return [(CLOCK_UNREAD, f"{why_unread.text}, so {lock} was not checked")]
        if exceeds(self._highest_mhz, self._locked_mhz):
            ran = f"at up to {self._highest_mhz} MHz, above {lock}"
            fix = "a driver reload or `nvidia-smi -rgc` frees a lock, so set it again"
        elif self._was_slow():
            ran = f"at {self._slow_mhz_s / self._slow_s:.0f} MHz while busy, below {lock}"
            fix = "the driver named no limit, so lock a lower clock, or stop what else sets it"
        else:
            return []
        return [(CLOCK_NOT_HELD, f"{self._name} ran {ran}; {fix}")]

    def _was_slow(self) -> bool:
        """Clock, utilisation and events are read at different moments, so a few may disagree."""
        tolerated_s = max(_TOLERATED_SHARE * self._busy_s, self._limited_s)
        return self._slow_readings > 1 and self._slow_s > tolerated_s
