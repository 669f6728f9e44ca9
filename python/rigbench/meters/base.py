"""What a meter offers. Most need only subclass PowerMeter or CounterMeter."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from rigbench.gpu.base import Gpu
from rigbench.model import plausible
from rigbench.model.meters import NamedMeter
from rigbench.model.reading import Value
from rigbench.model.reason import Reason, Unavailable

GPU = "gpu"  # Each meter of this part has a GPU's UUID as its id, and is read if that GPU is used.
LEAST_PERIODS = 5  # A meter that lags has no figure for a span of fewer refresh periods.
Pause = Callable[[float], bool]  # Sleeps for up to so many seconds. False: wait no more.
Method = Literal["counter", "power"]


class Machine(NamedTuple):
    """What a source's `discover` is given."""

    sysfs: Path
    gpus: Sequence[Gpu]
    named: Sequence[NamedMeter] = ()


class NoMeter(NamedTuple):
    """From `discover`: this part cannot be measured, or not all of it."""

    part: str
    reason: Reason


class Meter(Protocol):
    """One device's meter, found once for any number of windows. A part's meters are added up."""

    part: str  # It names the metric PART_energy_j.
    id: str
    most_watts: float  # A reading above this is impossible.
    refresh_s: float  # How often its reading changes.
    source: str = "a meter"  # What is read, such as RAPL, for the report's methods.
    covers: Sequence[str] = ()  # Every other part whose whole energy this part includes.
    is_device_only: bool = False  # It has a device's record, and no metric, column or idle power.

    @cached_property
    def name(self) -> str:
        """In reasons and flags."""
        return f"the {self.part} meter {self.id}"

    @cached_property
    def label(self) -> str:
        """In the doctor's list."""
        return self.id

    @cached_property
    def column(self) -> str:
        """Its power is COLUMN_power_w in samples.csv. Meters that share a column are added up."""
        return self.part

    @cached_property
    def shortest_span_s(self) -> float:
        """A shorter trial or phase is flagged."""
        return 10 * self.refresh_s

    def check(self) -> Reason | None:
        """Why it cannot be read now. It must not block."""

    def start(self) -> Recording: ...

    def close(self) -> None:
        """End what it keeps between windows, such as a thread or a session. It must not block."""
        return


class Mark(NamedTuple):
    """One meter's running totals at a moment. Only differences between marks have a meaning."""

    moment: float
    joules: float
    counted_j: float | None = None  # By a second method, where the meter has two.
    paused_s: float = 0.0

    def skipping(self, since: Mark, until: Mark) -> Mark:
        """This beginning of a span, adjusted so that the span leaves out a pause."""
        joules = self.joules + until.joules - since.joules
        return Mark(self.moment, joules, None, self.paused_s + until.moment - since.moment)


class Recording(Protocol):
    """One meter's readings over one window. No method may raise, and only `settle` may block."""

    meter: Meter
    period_s: float  # The longest that `poll` may go uncalled.
    extra_poll_at: float = math.inf  # When it wants a `poll` that comes sooner than that.
    lost: Reason | None = None  # If set, none of the device's figures can be trusted.
    impossible: Reason | None = None  # The latest such reading.
    thread_cpu_s: float = 0.0  # Used by a thread of its own.

    def poll(self, for_row: bool = False) -> float | None:
        """Take a reading. For a row of samples.csv, return the power if it is known."""

    def poll_costly(self) -> None:
        """Called about once a second, and at the edges of phases while those are rare."""
        return

    def close(self) -> None:
        """Called after the last `poll`, and before any figure is asked for."""

    def release(self) -> None:
        """Free its files and threads, also if the window was abandoned."""
        return

    def mark(self, moment: float) -> Mark:
        """The moment is a recent one, before the latest `poll`."""

    def first_mark(self, moment: float) -> Mark:
        return self.mark(moment)

    def last_mark(self, moment: float) -> Mark:
        return self.mark(moment)

    def settle(self, begin: Mark, end: Mark, chips_w: Value, pause: Pause) -> None:
        """With the window's edges, before its figures. A meter that lags may wait here."""
        return

    def programs_cpu_s(self) -> float:
        """Used since the window opened by programs that it runs."""
        return 0.0

    def shortest_span_s(self, seconds: float) -> float:
        """A span of these seconds is flagged if it is shorter than this."""
        return self.meter.shortest_span_s

    def energy_j(self, begin: Mark, end: Mark) -> Value: ...

    def method(self, begin: Mark, end: Mark) -> Method: ...

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        """Between each two marks, unchecked: for the scatter of idle power."""
        return [end.joules - begin.joules for begin, end in zip(marks, marks[1:])]

    def details(self, begin: Mark, end: Mark) -> dict[str, Value]:
        """Further metrics for its device's record."""
        return {}

    def flags(self, begin: Mark, end: Mark) -> list[tuple[str, str]]:
        return [plausible.flag(self.impossible)] if self.impossible else []


def reason_for(error: Exception) -> Reason:
    """Of whatever a source's code raised."""
    if isinstance(error, Unavailable):
        return error.reason
    if isinstance(error, OSError):
        is_denied = isinstance(error, PermissionError)
        return Reason("no_permission" if is_denied else "unreadable", error.strerror or str(error))
    return Reason("unreadable", f"{type(error).__name__}: {error}")
