"""One GPU's slow readings: utilisation, memory, temperature, clock and other users."""

from __future__ import annotations

import time
from collections import Counter
from typing import Any

from rigbench.gpu.clock import UNLOCKED, LockedClock
from rigbench.gpu.nvidia import FUNCTION_NOT_FOUND, NOT_SUPPORTED, Gpu, NvmlFailure, call
from rigbench.model import plausible
from rigbench.model.reading import Value
from rigbench.model.reason import Reason
from rigbench.store.samples import GPU_CLOCK

_MEMORY_V2 = 0x02000028  # Unlike version 1, its `used` leaves out what the driver reserves.
_GPU_SENSOR = 0
_GRAPHICS_CLOCK = 0
# Each query's functions, in order of preference, with their arguments after the handle.
_QUERIES: dict[str, list[tuple[Any, ...]]] = {
    "utilisation": [("nvmlDeviceGetUtilizationRates",)],
    "memory": [("nvmlDeviceGetMemoryInfo", _MEMORY_V2), ("nvmlDeviceGetMemoryInfo",)],
    "temperature": [
        ("nvmlDeviceGetTemperatureV", _GPU_SENSOR),
        ("nvmlDeviceGetTemperature", _GPU_SENSOR),
    ],
    "clock": [("nvmlDeviceGetClockInfo", _GRAPHICS_CLOCK)],
    "clock events": [
        ("nvmlDeviceGetCurrentClocksEventReasons",),
        ("nvmlDeviceGetCurrentClocksThrottleReasons",),
    ],
    "processes": [
        ("nvmlDeviceGetComputeRunningProcesses",),
        ("nvmlDeviceGetComputeRunningProcesses_v2",),  # Older drivers lack the first's version 3.
    ],
}
_VERSION_MISMATCH = 25
# A power cap (0x4) is how a busy GPU normally runs, so it is recorded but is no disturbance.
_POWER_CAP = 0x4
_SLOWDOWNS = {0x8: "hardware slowdown", 0x20: "heat", 0x40: "heat", 0x80: "power brake"}
_EVENT_BITS = plausible.Bounds(0, 0xFFFE)
_MEMORY_BUSY = "memory utilisation"


class GpuState:
    def __init__(self, gpu: Gpu, locked_mhz: int = UNLOCKED) -> None:
        self.gpu = gpu
        self.clock = LockedClock(gpu.index, locked_mhz) if locked_mhz else None
        self.slowdowns: set[str] = set()
        self._queries = {name: list(functions) for name, functions in _QUERIES.items()}
        self._errors: dict[str, str] = {}
        self._polled = time.monotonic()
        self._peaks: dict[str, float] = {}
        self._sums: dict[str, tuple[float, float]] = {}  # Value times seconds, and seconds.
        self._impossible: dict[str, str] = {}  # By reading: the first that was left out.
        self._left_out: Counter[str] = Counter()
        self._polls = 0
        self._fits = plausible.GPU_BYTES._replace(most=gpu.memory_bytes or plausible.GPU_BYTES.most)

    def begin(self) -> None:
        """The window opens now: the first reading must not stand for the time before it."""
        self._polled = time.monotonic()

    def poll(self) -> dict[str, float]:
        """Read everything, and return it by the names of samples.csv."""
        now = time.monotonic()
        seconds, self._polled = now - self._polled, now
        self._polls += 1
        row: dict[str, float] = {}
        if (rates := self._ask("utilisation")) is not None:
            if self._is_sound("utilisation", rates.gpu, plausible.PERCENT):
                row["utilization_percent"] = rates.gpu
            if self._is_sound(_MEMORY_BUSY, rates.memory, plausible.PERCENT):
                row["memory_utilization_percent"] = rates.memory
        averaged = dict(row)
        events = self._ask("clock events")
        if self._is_sound("clock events", events, _EVENT_BITS):
            self.slowdowns.update(why for bit, why in _SLOWDOWNS.items() if events & bit)
            averaged["power_capped_percent"] = 100 if events & _POWER_CAP else 0
        else:
            events = None
        if self.clock and self._is_sound("clock", mhz := self._ask("clock"), plausible.GPU_MHZ):
            row[GPU_CLOCK] = mhz
            self.clock.add(mhz, seconds, row.get("utilization_percent"), events)
        for name, value in averaged.items():  # Weighted, since the readings thin out.
            weighted, covered = self._sums.get(name, (0.0, 0.0))
            self._sums[name] = (weighted + value * seconds, covered + seconds)
        memory = self._ask("memory")
        if memory is not None and self._is_sound("memory", used := memory.used, self._fits):
            row["memory_bytes"] = used
            self._peaks["memory"] = max(used, self._peaks.get("memory", 0))
        celsius = self._ask("temperature")
        if self._is_sound("temperature", celsius, plausible.CHIP_CELSIUS):
            row["temperature_c"] = celsius
            self._peaks["temperature"] = max(celsius, self._peaks.get("temperature", celsius))
        return row

    def temperature_c(self) -> Value | None:
        celsius, what = self._ask("temperature"), f"GPU {self.gpu.index}'s temperature"
        return None if celsius is None else plausible.CHIP_CELSIUS.check(celsius, what)

    def compute_pids(self) -> set[int]:
        return {process.pid for process in self._ask("processes") or ()}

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
        return values | self.clock.values(self._why_none("clock")) if self.clock else values

    def flags(self) -> list[tuple[str, str]]:
        flags = [plausible.flag(reason) for reason in self._impossible.values()]
        return flags + self.clock.flags(self._why_none("clock")) if self.clock else flags

    def _figure(self, value: float | None, reading: str) -> Value:
        """A few impossible readings are only left out; with more, the rest stand for too little."""
        if reading in self._impossible and 2 * self._left_out[reading] >= self._polls:
            return Reason("impossible_reading", self._impossible[reading])
        return Reason("unreadable", self._why_none(reading)) if value is None else value

    def _why_none(self, reading: str) -> str:
        query = "utilisation" if reading == _MEMORY_BUSY else reading
        why = self._errors.get(query, "it was never asked")
        return self._impossible.get(reading, f"GPU {self.gpu.index} gave no {query} reading: {why}")

    def _is_sound(self, reading: str, value: float | None, bounds: plausible.Bounds) -> bool:
        if value is None:
            return False
        if bounds.least <= value <= bounds.most:
            return True
        self._impossible.setdefault(
            reading, bounds.why_not(value, f"GPU {self.gpu.index}'s {reading}")
        )
        self._left_out[reading] += 1
        return False

    def _ask(self, query: str) -> Any:
        functions = self._queries[query]
        while functions:
            function, *arguments = functions[0]
            try:
                return call(function, self.gpu.handle, *arguments)
            except NvmlFailure as failure:
                self._errors[query] = str(failure)
                if failure.code not in (NOT_SUPPORTED, FUNCTION_NOT_FOUND, _VERSION_MISMATCH):
                    return None
                del functions[0]
        return None
