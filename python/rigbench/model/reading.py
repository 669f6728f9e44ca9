"""Arithmetic on values that may be missing, and on a total that grows with time."""

from __future__ import annotations

import math
from bisect import bisect
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Union

from rigbench.model.reason import Reason, reason_of, set_reason
from rigbench.model.records import Figures, Metrics

RECENT_READINGS = 512  # Half a second at the fastest rate.

Value = Union[float, Reason]
NOT_MEASURED = Reason("not_measured", "it was not measured")


def all_known(values: Iterable[Value]) -> list[float] | Reason:
    """The numbers, or the first reason why one is missing."""
    numbers = []
    for value in values:
        if isinstance(value, Reason):
            return value
        numbers.append(value)
    return numbers


def total(values: Iterable[Value]) -> Value:
    """The exact sum, or why a term is missing: a partial total is a wrong one."""
    numbers = all_known(values)
    try:
        return numbers if isinstance(numbers, Reason) else math.fsum(numbers)
    except (OverflowError, ValueError):
        return Reason("bad_value", "the sum is more than a number can hold")


def ratio(value: Value, divisor: float) -> Value:
    return value if isinstance(value, Reason) else value / divisor


def because(what: str, reason: Reason) -> Reason:
    """The same code and fix, with what failed in front of the text."""
    return Reason(reason.code, f"{what}: {reason.text}", reason.fix)


def split(values: Mapping[str, Value]) -> tuple[Metrics, dict[str, Reason]]:
    """A record's `metrics`, and the reason for each null."""
    metrics = {name: None if isinstance(v, Reason) else v for name, v in values.items()}
    return metrics, {name: v for name, v in values.items() if isinstance(v, Reason)}


def value_of(record: Figures, name: str) -> Value:
    """The inverse of `split`, for one name."""
    value = record["metrics"].get(name)
    return (reason_of(record, name) or NOT_MEASURED) if value is None else value


def set_value(record: Figures, name: str, value: Value) -> None:
    record["metrics"][name] = None if isinstance(value, Reason) else value
    record["missing"].pop(name, None)
    record.get("missing_codes", {}).pop(name, None)
    if isinstance(value, Reason):
        set_reason(record, name, value)


class Track:
    """Readings of a running total, interpolated. By default only the recent ones are kept."""

    def __init__(self, *, keep_all: bool = False) -> None:
        most = None if keep_all else RECENT_READINGS
        self.points: deque[tuple[float, float]] = deque(maxlen=most)

    def at(self, moment: float) -> float:
        if moment >= self.points[-1][0]:
            return self.points[-1][1]
        after = bisect(self.points, (moment, math.inf))
        if after == 0:
            return self.points[0][1]
        (time, value), (later_time, later) = self.points[after - 1], self.points[after]
        return value + (later - value) * (moment - time) / (later_time - time)
