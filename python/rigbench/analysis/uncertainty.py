"""What a quantity's interval must respect beside its trials: its range, and a shared error."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING

from rigbench.analysis.quantities import NET_ENERGY
from rigbench.analysis.statistics import SharedError, Summary, mean, summarize
from rigbench.model.metrics import metric
from rigbench.store.idle import idle_of
from rigbench.store.values import Key

if TYPE_CHECKING:
    from rigbench.analysis.series import Series


def is_signed(key: Key) -> bool:
    """Whether it can be negative even where every trial's value was positive."""
    return key == Key(NET_ENERGY.name, key.phase)


def summary_of(series: Series, key: Key) -> Summary:
    found = summarize(series.values(key), signed=is_signed(key), error=shared_error(series, key))
    if found.ci95 and not key.reported and metric(key.name).unit == "%" and found.max <= 100:
        return replace(found, ci95=(found.ci95[0], min(found.ci95[1], 100.0)))
    return found


def shared_error(series: Series, key: Key) -> SharedError | None:
    """Net energy subtracts one idle reading from every trial, and that reading's error with it."""
    if key != Key(NET_ENERGY.name, key.phase):
        return None
    joules, readings = [], set()
    for trial, values in zip(series.trials, series.all_values):
        idle = idle_of(trial.record, series.host.run)
        if trial.counted and values.get(key) is not None:
            if idle["standard_error_w"] is None:
                return SharedError(math.inf, 1)
            joules.append(idle["standard_error_w"] * (values[Key("wall_s", key.phase)] or 0.0))
            readings.add((idle["readings"], idle["power_w"], idle["standard_error_w"]))
    if not readings:
        return None
    # The several readings of a resumed run are taken as correlated, which widens the interval.
    source = (series.host.run, series.host.name, readings) if len(readings) == 1 else None
    return SharedError(mean(joules), max(1, min(count for count, *_ in readings) - 1), source)


def has_unknown_error(series: Series, key: Key) -> bool:
    error = shared_error(series, key)
    return error is not None and math.isinf(error.standard_error)
