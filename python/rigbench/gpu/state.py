"""One GPU's slow readings: utilisation, memory, temperature, clock and other users."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from rigbench.gpu.base import IDLE, POWER_CAP, SLOWDOWNS, UNLOCKED, Gpu
from rigbench.gpu.clock import LockedClock
from rigbench.gpu.health import Health
from rigbench.model import plausible
from rigbench.model.metrics import MEAN_CLOCK
from rigbench.model.reading import Value, because
from rigbench.model.reason import Reason, Unavailable
from rigbench.store.samples import GPU_CLOCK

T = TypeVar("T")

_EVENT_BITS = plausible.Bounds(0, 0xFFFE)
# Clocks that are only recorded are read less often than the rest, to keep the sampler quiet.
_FIRST_CLOCK_POLLS, _CLOCK_EVERY = 4, 4
_MEMORY_BUSY = "memory utilisation"
_MEAN_MEMORY_CLOCK = "mean_memory_clock_mhz"
_LOADED_PERCENT = 20  # A desktop's GPU shows a few percent at rest.


class GpuState:
    def __init__(self, gpu: Gpu, locked_mhz: int = UNLOCKED, health: Health | None = None) -> None:
        self.gpu, self.health = gpu, health
        self.clock = LockedClock(gpu.index, locked_mhz) if locked_mhz else None
        self.slowdowns: set[str] = set()
        self._errors: dict[str, Reason] = {}
        self._polled = time.monotonic()
        self._peaks: dict[str, float] = {}
        self._sums: dict[str, tuple[float, float]] = {}  # Value times seconds, and seconds.
        self._impossible: dict[str, Reason] = {}  # By reading: the first that was left out.
        self._left_out: Counter[str] = Counter()
        self._polls = self._busy_polls = 0
        most_bytes = gpu.memory_bytes or plausible.GPU_BYTES.most
        self._memory_bounds = plausible.GPU_BYTES._replace(most=most_bytes)
        self._clocks = [(_MEAN_MEMORY_CLOCK, "memory clock", gpu.health.memory_clock_mhz)]
        if not self.clock:
            self._clocks.append((MEAN_CLOCK, "clock", gpu.clock_mhz))
        self._is_divided = bool(health) and gpu.partitions() is not None

    def begin(self) -> None:
        """The window opens now: the first reading's weight must not include earlier time."""
        self._polled = time.monotonic()

    def poll(self) -> dict[str, float]:
        """Read everything, and return it by the names of samples.csv."""
        now = time.monotonic()
        seconds, self._polled = now - self._polled, now
        self._polls += 1
        row: dict[str, float] = {}
        gpu = self.gpu
        if (rates := self._ask("utilisation", gpu.utilization_percent)) is not None:
            if self._is_sound("utilisation", rates[0], plausible.PERCENT):
                row["utilization_percent"] = rates[0]
            if rates[1] is None:
                self._errors[_MEMORY_BUSY] = Reason("unsupported", "it does not report it")
            elif self._is_sound(_MEMORY_BUSY, rates[1], plausible.PERCENT):
                row["memory_utilization_percent"] = rates[1]
        averaged = dict(row)
        events = self._ask("clock events", gpu.clock_events)
        if events is not None and self._is_sound("clock events", events, _EVENT_BITS):
            if events:
                self.slowdowns.update(why for bit, why in SLOWDOWNS.items() if events & bit)
            # A busy GPU normally runs at its power cap, so that is recorded but not flagged.
            averaged["power_capped_percent"] = 100 if events & POWER_CAP else 0
        else:
            events = None
        mhz = self._ask("clock", gpu.clock_mhz) if self.clock else None
        if self.clock and mhz is not None and self._is_sound("clock", mhz, plausible.GPU_MHZ):
            row[GPU_CLOCK] = mhz
            self.clock.add(mhz, seconds, row.get("utilization_percent"), events)
        percent = row.get("utilization_percent")
        if self.health and percent != 0 and not (events or 0) & IDLE:
            self._read_while_busy(self.health, percent, averaged)
        for name, value in averaged.items():  # Weighted, since the readings' spacing varies.
            weighted, covered = self._sums.get(name, (0.0, 0.0))
            self._sums[name] = (weighted + value * seconds, covered + seconds)
        used = self._ask("memory", gpu.used_memory_bytes)
        if used is not None and self._is_sound("memory", used, self._memory_bounds):
            row["memory_bytes"] = used
            self._peaks["memory"] = max(used, self._peaks.get("memory", 0))
        celsius = self._ask("temperature", gpu.temperature_c)
        if celsius is not None and self._is_sound("temperature", celsius, plausible.CHIP_CELSIUS):
            row["temperature_c"] = celsius
            self._peaks["temperature"] = max(celsius, self._peaks.get("temperature", celsius))
        return row

    def _read_while_busy(
        self, health: Health, percent: float | None, averaged: dict[str, float]
    ) -> None:
        """An idle GPU lowers its clocks and its link."""
        if percent and percent >= _LOADED_PERCENT:
            health.note_load()
        self._busy_polls += 1
        if self._busy_polls > _FIRST_CLOCK_POLLS and self._busy_polls % _CLOCK_EVERY:
            return
        for metric, reading, query in self._clocks:
            mhz = self._ask(reading, query)
            if mhz is not None and self._is_sound(reading, mhz, plausible.GPU_MHZ):
                averaged[metric] = mhz

    def temperature_c(self) -> Value | None:
        celsius = self._ask("temperature", self.gpu.temperature_c)
        what = f"GPU {self.gpu.index}'s temperature"
        return None if celsius is None else plausible.CHIP_CELSIUS.check(celsius, what)

    def compute_pids(self) -> set[int]:
        return self._ask("processes", self.gpu.compute_pids) or set()

    def values(self) -> dict[str, Value]:
        means = {name: round(total / s, 6) for name, (total, s) in self._sums.items() if s}
        figures = {
            "peak_memory_bytes": (self._peaks.get("memory"), "memory"),
            "utilization_percent": (means.get("utilization_percent"), "utilisation"),
            "memory_utilization_percent": (means.get("memory_utilization_percent"), _MEMORY_BUSY),
            "peak_temperature_c": (self._peaks.get("temperature"), "temperature"),
            "power_capped_percent": (means.get("power_capped_percent"), "clock events"),
        }
        values = {name: self._figure(*figure) for name, figure in figures.items()}
        if self.clock:
            values |= self.clock.values(self._why_none("clock"))
        if self.health:
            idle = Reason("not_measured", f"GPU {self.gpu.index} was idle at every reading")
            for metric, reading, _ in self._clocks:
                was_asked = metric in means or reading in {*self._errors, *self._impossible}
                values[metric] = self._figure(means.get(metric), reading) if was_asked else idle
            values |= self.health.values()
        return values

    def flags(self) -> list[tuple[str, str]]:
        flags = [plausible.flag(reason) for reason in self._impossible.values()]
        if self._is_divided:
            detail = "is divided into slices, so the speed is a slice's and the energy the board's"
            flags.append(("gpu_shared", f"GPU {self.gpu.index} {detail}"))
        if self.clock:
            flags += self.clock.flags(self._why_none("clock"))
        return flags + self.health.flags() if self.health else flags

    def _figure(self, value: float | None, reading: str) -> Value:
        """Null if half of the readings were impossible, or if they ended before the window."""
        if reading in self._impossible and 2 * self._left_out[reading] >= self._polls:
            return self._impossible[reading]
        has_ended = self._has_ended("utilisation" if reading == _MEMORY_BUSY else reading)
        return self._why_none(reading) if value is None or has_ended else value

    def _has_ended(self, query: str) -> bool:
        return query in self._errors and self._errors[query].code == "unsupported"

    def _why_none(self, reading: str) -> Reason:
        query = (
            "utilisation" if reading == _MEMORY_BUSY and reading not in self._errors else reading
        )
        why = self._errors.get(query) or Reason("not_measured", "it was never asked")
        unread = because(f"GPU {self.gpu.index} gave no {query} reading", why)
        return self._impossible.get(reading, unread)

    def _is_sound(self, reading: str, value: float, bounds: plausible.Bounds) -> bool:
        if bounds.least <= value <= bounds.most:
            return True
        what = f"GPU {self.gpu.index}'s {reading}"
        self._impossible.setdefault(reading, bounds.why_not(value, what))
        self._left_out[reading] += 1
        return False

    def _ask(self, name: str, query: Callable[[], T]) -> T | None:
        if self._has_ended(name):
            return None
        try:
            return query()
        except Unavailable as error:
            self._errors[name] = error.reason
            return None
