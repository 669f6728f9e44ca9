"""What all sensors share: a value that may be missing, and a total that grows with time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Union

from rigbench.model.reason import Reason
from rigbench.model.records import Metrics

RECENT_READINGS = 512  # Half a second at the fastest rate.


Value = Union[float, Reason]


def total(values: Iterable[Value]) -> Value:
    """The sum, or the first reason why a term is missing: a partial total is a wrong one."""
    result: float = 0
    for value in values:
        if isinstance(value, Reason):
            return value
        result += value
    return result


def ratio(value: Value, divisor: float) -> Value:
    return value if isinstance(value, Reason) else value / divisor


def split(values: Mapping[str, Value]) -> tuple[Metrics, dict[str, str]]:
    """The `metrics` and `missing` of a record."""
    metrics = {name: None if isinstance(v, Reason) else v for name, v in values.items()}
    return metrics, {name: str(v) for name, v in values.items() if isinstance(v, Reason)}


class Track:
    """The latest readings of a running total, which give its value at any recent moment."""

    def __init__(self) -> None:
        self.points: deque[tuple[float, float]] = deque(maxlen=RECENT_READINGS)

    def at(self, moment: float) -> float:
        later_time, later = self.points[-1]
        if moment >= later_time:
            return later
        for time, value in reversed(self.points):
            if time <= moment:
                return value + (later - value) * (moment - time) / (later_time - time)
            later_time, later = time, value
        return later
