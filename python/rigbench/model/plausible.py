"""What a device can produce. A reading outside that is never a figure."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import NamedTuple

from rigbench.model.reading import Value
from rigbench.model.reason import Reason

FLAG = "impossible_reading"
_CPU_SLACK_S = 0.25  # The kernel counts in ticks, and CPU time is read a little off a span's edges.
_MOST_FAULTS = 64


class Bounds(NamedTuple):
    least: float
    most: float
    unit: str = ""

    def holds(self, value: float) -> bool:
        return self.least <= value <= self.most and math.isfinite(value)

    def check(self, value: float, what: str) -> Value:
        return value if self.holds(value) else self.why_not(value, what)

    def why_not(self, value: float, what: str) -> Reason:
        text = f"{what} read {value:,.12g}{self.unit}, which is impossible"
        return Reason("impossible_reading", text)

    def or_none(self, value: float | None) -> float | None:
        return value if value is not None and self.holds(value) else None


PERCENT = Bounds(0, 100, "%")
# Chips shut down below the upper bound, and an absent or failed sensor reads 0, 127 or 255.
CHIP_CELSIUS = Bounds(1, 125, " °C")
GPU_WATTS = Bounds(0.001, 5000, " W")
GPU_MHZ = Bounds(1, 10_000, " MHz")
GPU_BYTES = Bounds(0, 2**42, " bytes")
BYTES_PER_SECOND = Bounds(0, 1e13, " bytes a second")
# More than an overclocked CPU, or a socket's full set of memory, draws.
PACKAGE_WATTS, DRAM_WATTS = 2000.0, 500.0
PLATFORM_WATTS_PER_GPU = 2000.0
NODE_WATTS = 30_000.0  # Twice what the largest servers draw, and below a BMC's error value, 65,535.
_BY_UNIT = {
    "_w": Bounds(0, 1e6, " W"),
    "_c": Bounds(-273.15, 2000, " °C"),
    **dict.fromkeys(("_j", "_bytes", "_percent", "_per_second", "hz"), Bounds(0, 2**62)),
}


def by_unit(name: str) -> Bounds:
    """For a metric of which only the name is known."""
    known = (bounds for unit, bounds in _BY_UNIT.items() if name.endswith(unit))
    return next(known, Bounds(-math.inf, math.inf))


def most_watts(limits_w: Iterable[float], ceiling_w: float) -> float:
    """A chip exceeds its limits in turbo and in spikes, but not fourfold."""
    highest_w = max(limits_w, default=0)
    return min(4 * highest_w + 100, ceiling_w) if highest_w > 0 else ceiling_w


def node_energy(node_j: Value, chips_j: Value) -> Value:
    """A machine uses no less than its chips, but for the errors of both meters."""
    if isinstance(node_j, Reason) or isinstance(chips_j, Reason) or node_j >= 0.95 * chips_j:
        return node_j
    return Reason(
        "impossible_reading",
        f"the node's meter gave {node_j:,.0f} J, less than the {chips_j:,.0f} J of its chips: "
        "it measures only part of the machine, such as one supply, or another machine",
    )


def cpu_time(wall_s: float) -> Bounds:
    """The CPU seconds that all of the host's cores have in a span."""
    return Bounds(0, _CORES * (wall_s * 1.01 + _CPU_SLACK_S), f" s in {wall_s:.3g} s")


# Configured, not online: a core may be switched on or off during a trial.
_CORES = max(os.sysconf("SC_NPROCESSORS_CONF"), len(os.sched_getaffinity(0)))


class Faults:
    """The times at which a running total was wrong. Only spans that overlap them are null."""

    def __init__(self) -> None:
        self._spans: list[tuple[float, float, Reason]] = []

    def add(self, began: float, ended: float, reason: Reason) -> None:
        if self._spans:
            last_began, last_ended, last_reason = self._spans[-1]
            if (began <= last_ended and last_began <= ended) or len(self._spans) == _MOST_FAULTS:
                self._spans[-1] = (min(began, last_began), max(ended, last_ended), last_reason)
                return
        self._spans.append((began, ended, reason))

    def within(self, begin: float, end: float) -> Reason | None:
        touched = (why for began, ended, why in self._spans if began < end and begin < ended)
        return next(touched, None)


def flag(reason: Reason) -> tuple[str, str]:
    return FLAG, f"{reason.text}; no figure uses that reading, but check the sensor if this recurs"
