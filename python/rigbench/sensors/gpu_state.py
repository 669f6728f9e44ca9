"""One GPU's slow readings: utilisation, memory, temperature, throttling and other users."""

from __future__ import annotations

import time
from typing import Any

from rigbench.sensors.nvml import FUNCTION_NOT_FOUND, NOT_SUPPORTED, Gpu, NvmlFailure, call
from rigbench.sensors.reading import Missing, Value

_MEMORY_V2 = 0x02000028  # Unlike version 1, its `used` leaves out what the driver reserves.
_GPU_SENSOR = 0
# Each query's functions, in order of preference, with their arguments after the handle.
_QUERIES: dict[str, list[tuple[Any, ...]]] = {
    "utilisation": [("nvmlDeviceGetUtilizationRates",)],
    "memory": [("nvmlDeviceGetMemoryInfo", _MEMORY_V2), ("nvmlDeviceGetMemoryInfo",)],
    "temperature": [
        ("nvmlDeviceGetTemperatureV", _GPU_SENSOR),
        ("nvmlDeviceGetTemperature", _GPU_SENSOR),
    ],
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


class GpuState:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.slowdowns: set[str] = set()
        self._queries = {name: list(functions) for name, functions in _QUERIES.items()}
        self._errors: dict[str, str] = {}
        self._polled = time.monotonic()
        self._peaks: dict[str, float] = {}
        self._sums: dict[str, tuple[float, float]] = {}  # Value times seconds, and seconds.

    def begin(self) -> None:
        """The window opens now: the first reading must not stand for the time before it."""
        self._polled = time.monotonic()

    def poll(self) -> dict[str, float]:
        """Read everything, and return it by the names of samples.csv."""
        now = time.monotonic()
        seconds, self._polled = now - self._polled, now
        row: dict[str, float] = {}
        if (rates := self._ask("utilisation")) is not None:
            row = {"utilization_percent": rates.gpu, "memory_utilization_percent": rates.memory}
        averaged = dict(row)
        if (events := self._ask("clock events")) is not None:
            self.slowdowns.update(why for bit, why in _SLOWDOWNS.items() if events & bit)
            averaged["power_capped_percent"] = 100 if events & _POWER_CAP else 0
        for name, value in averaged.items():  # Weighted, since the readings thin out.
            weighted, covered = self._sums.get(name, (0.0, 0.0))
            self._sums[name] = (weighted + value * seconds, covered + seconds)
        if (memory := self._ask("memory")) is not None:
            row["memory_bytes"] = memory.used
            self._peaks["memory"] = max(memory.used, self._peaks.get("memory", 0))
        if (celsius := self.temperature_c()) is not None:
            row["temperature_c"] = celsius
            self._peaks["temperature"] = max(celsius, self._peaks.get("temperature", celsius))
        return row

    def temperature_c(self) -> int | None:
        celsius: int | None = self._ask("temperature")
        return celsius

    def compute_pids(self) -> set[int]:
        return {process.pid for process in self._ask("processes") or ()}

    def values(self) -> dict[str, Value]:
        return {
            "peak_memory_bytes": self._peaks.get("memory", self._missing("memory")),
            "utilization_percent": self._mean("utilization_percent", "utilisation"),
            "memory_utilization_percent": self._mean("memory_utilization_percent", "utilisation"),
            "peak_temperature_c": self._peaks.get("temperature", self._missing("temperature")),
            "power_capped_percent": self._mean("power_capped_percent", "clock events"),
        }

    def _mean(self, name: str, query: str) -> Value:
        weighted, covered = self._sums.get(name, (0.0, 0.0))
        return round(weighted / covered, 6) if covered else self._missing(query)

    def _missing(self, query: str) -> Missing:
        why = self._errors.get(query, "it was never asked")
        return Missing(f"GPU {self.gpu.index} gave no {query} reading: {why}")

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
