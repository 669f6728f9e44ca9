"""What a workload said about itself, and whether that is within the spec's limits."""

from __future__ import annotations

import math
from collections.abc import Mapping

from rigbench.host.plan import MetricRule
from rigbench.results.records import Measurement, Reported
from rigbench.results.trials import PER_COUNT
from rigbench.sensors.reading import Missing, Value, ratio

MOST_NAMES = 1000
MOST_VALUES = 10_000


class Reports:
    """The metrics of a trial or of one phase."""

    def __init__(self) -> None:
        self._values: Reported = {}
        self.missing: dict[str, str] = {}

    def add(self, name: str, value: float | str) -> None:
        if name not in self._values and len(self._values) + len(self.missing) >= MOST_NAMES:
            self.missing["reported"] = f"only the first {MOST_NAMES} names of metrics are kept"
            return
        if isinstance(value, float) and not math.isfinite(value):
            self.missing[name] = f"the workload reported {value}"
            return
        before = self._values.get(name)
        if name not in PER_COUNT:  # A later value stands, but a sum stays spoilt.
            self.missing.pop(name, None)
        if isinstance(value, str) or before is None or isinstance(before, str):
            self._values[name] = value
        elif isinstance(before, list):
            if len(before) == MOST_VALUES:
                before.pop()  # The last value is the one that counts.
            before.append(value)
        elif name in PER_COUNT and not math.isfinite(before + value):
            self.missing[name] = "the workload reported more than a number can hold"
        else:
            self._values[name] = before + value if name in PER_COUNT else [before, value]

    def values(self) -> Reported:
        return {name: value for name, value in self._values.items() if name not in self.missing}


def energy_per_count(energy_j: Value, reported: Reported) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for counted, name in PER_COUNT.items():
        if counted in reported:
            count = _last(reported[counted])
            if isinstance(count, str) or count < 1e-9:
                values[name] = Missing(f"the workload reported {count!r} {counted}")
            else:
                values[name] = ratio(energy_j, count)
    return values


def broken_limit(measurement: Measurement, rules: Mapping[str, MetricRule]) -> str | None:
    """The first `min` or `max` that the trial does not meet, as a sentence."""
    for name, rule in rules.items():
        least, most = rule["min"], rule["max"]
        if least is None and most is None:
            continue
        # A workload's word cannot stand in for a measurement, even a missing one.
        measured = name in measurement["metrics"]
        value = measurement["metrics"][name] if measured else measurement["reported"].get(name)
        if value is None:
            why = measurement["missing"].get(name, "the workload did not report it")
            return f"{name} has a limit, but no value: {why}"
        last = _last(value)
        if isinstance(last, str):
            return f"{name} has a limit, but is the text {last!r}"
        if least is not None and last < least:
            return f"{name} is {last:.12g}, below its minimum of {least:.12g}"
        if most is not None and last > most:
            return f"{name} is {last:.12g}, above its maximum of {most:.12g}"
    return None


def _last(value: float | str | list[float]) -> float | str:
    return value[-1] if isinstance(value, list) else value
