"""What a workload said about itself, and whether that is within the spec's limits."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import cast

from rigbench.model.metrics import PER_COUNT
from rigbench.model.plan import MetricRule, reductions_of
from rigbench.model.reading import Value, ratio, set_value
from rigbench.model.reason import Reason, reason_of, set_reason
from rigbench.model.records import Measurement, Reported
from rigbench.store.reductions import NOT_REPORTED, STATISTICS, reduce_reported, work_done
from rigbench.store.trials import MOST_VALUES

MOST_NAMES = 1000
_TOO_MANY = Reason("bad_value", f"only the first {MOST_NAMES} names of metrics are kept")
_NOT_REPORTED = Reason("not_reported", NOT_REPORTED)


class Reports:
    """The metrics of a trial or of one phase."""

    def __init__(self) -> None:
        self._series: dict[str, list[float | None]] = {}  # A count's holds only its sum.
        self._texts: dict[str, str] = {}  # Where the last value is one.
        self.missing: dict[str, Reason] = {}

    def add(self, name: str, value: float | str) -> None:
        if name not in self._series and len(self._series) >= MOST_NAMES:
            self.missing["reported"] = _TOO_MANY
            return
        series = self._series.setdefault(name, [])
        number = None if isinstance(value, str) or not math.isfinite(value) else value
        text = self._texts.pop(name, None)
        if name in PER_COUNT and series and number is not None:
            self._count(name, number, text)
            return
        if name in PER_COUNT or len(series) == MOST_VALUES:
            del series[-1:]  # The last value is always kept.
        series.append(number)
        self.missing.pop(name, None)
        if isinstance(value, str):
            self._texts[name] = value
        elif number is None:
            self.missing[name] = _bad_value(value)

    def _count(self, name: str, number: float, text: str | None) -> None:
        """A sum stays null once a term was no number."""
        before = self._series[name][0]
        if before is None:
            self.missing.setdefault(name, _bad_value(f"the text {text!r}"))
        elif math.isfinite(before + number):
            self._series[name][0] = before + number
        else:
            self.missing[name] = _bad_value("more than a number can hold")

    def values(self) -> Reported:
        values: Reported = {}
        for name, series in self._series.items():
            if name in self._texts:
                values[name] = self._texts[name]
            elif name not in self.missing:
                values[name] = series if len(series) > 1 else cast(float, series[0])
        return values


def energy_per_count(energy_j: Value, reported: Reported) -> dict[str, Value]:
    """By the last value of each count. `apply_rules` corrects it where the spec chooses another."""
    values: dict[str, Value] = {}
    for counted, name in PER_COUNT.items():
        if counted in reported:
            said = reported[counted]
            count = said[-1] if isinstance(said, list) else said
            if count is None or isinstance(count, str):
                values[name] = _bad_value(f"{count!r} {counted}")
            else:
                values[name] = _energy_per(energy_j, counted, count)
    return values


def apply_rules(measurement: Measurement, rules: Mapping[str, MetricRule]) -> None:
    """Say why each reported figure is null, and divide the energy by the reduced counts."""
    metrics, missing = measurement["metrics"], measurement["missing"]
    figures = _figures(measurement, rules)
    for name, figure in figures.items():
        said_of_its_series = figure == figures.get(name.rpartition(".")[0])
        is_known = name in metrics or name in missing or said_of_its_series
        if isinstance(figure, Reason) and not is_known:
            set_reason(measurement, name, figure)
    for name in rules:
        if not any(name in known for known in (metrics, missing, measurement["reported"], figures)):
            series, _, statistic = name.rpartition(".")
            why = reason_of(measurement, series) if statistic in STATISTICS else None
            set_reason(measurement, name, why or _NOT_REPORTED)
    for counted, name in PER_COUNT.items():
        if counted in figures and metrics["energy_j"] is not None:
            value = _energy_per(metrics["energy_j"], counted, figures[counted])
            set_value(measurement, name, value)


def broken_limit(measurement: Measurement, rules: Mapping[str, MetricRule]) -> str | None:
    """The first `min` or `max` that the trial does not meet, as a sentence."""
    limited = [name for name, rule in rules.items() if (rule["min"], rule["max"]) != (None, None)]
    figures = _figures(measurement, rules) if limited else {}
    for name in limited:
        rule = rules[name]
        # A reported value cannot stand in for a measurement, even a missing one.
        measured = name in measurement["metrics"]
        if not measured and isinstance(text := measurement["reported"].get(name), str):
            return f"{name} has a limit, but is the text {text!r}"
        value = measurement["metrics"][name] if measured else figures.get(name)
        if value is None:
            value = reason_of(measurement, name) or _NOT_REPORTED
        if isinstance(value, Reason):
            return f"{name} has a limit, but no value: {value.text}"
        shown = name
        if "reduction" in rule and not measured:
            shown = f"{name} ({rule['reduction']['reduce']})"
        if rule["min"] is not None and value < rule["min"]:
            return f"{shown} is {value:.12g}, below its minimum of {rule['min']:.12g}"
        if rule["max"] is not None and value > rule["max"]:
            return f"{shown} is {value:.12g}, above its maximum of {rule['max']:.12g}"
    return None


def _bad_value(what: object) -> Reason:
    return Reason("bad_value", f"the workload reported {what}")


def _figures(measurement: Measurement, rules: Mapping[str, MetricRule]) -> dict[str, Value]:
    reduced = reduce_reported([measurement], reductions_of(rules))
    return {name: each.figure for name, each in reduced.items()}


def _energy_per(energy_j: Value, counted: str, count: Value) -> Value:
    done = work_done(counted, count)
    return done if isinstance(done, Reason) else ratio(energy_j, done)
