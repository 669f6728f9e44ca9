"""A trial's numbers, flat: measured, derived from those, and reported, whole and by phase."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Optional

from rigbench.model.metrics import NODE_ENERGY, PER_COUNT, REGISTRY, REMAINDER, metric, of_node
from rigbench.model.reading import NOT_MEASURED, Value, because, total, value_of
from rigbench.model.reason import Reason
from rigbench.model.records import Phase, Reduction, Trial
from rigbench.model.work import untimed_phases
from rigbench.store.idle import idle_power_w
from rigbench.store.reductions import (
    NOT_REPORTED,
    STATISTICS,
    Reduced,
    Span,
    absence,
    reduce_reported,
    work_done,
)
from rigbench.store.stored_run import StoredRun
from rigbench.store.trials import CUT_LENGTH

_JOULES_PER_KWH = 3.6e6
_TARIFFS = {"carbon_g": "carbon_g_per_kwh", "cost": "price_per_kwh"}


class Key(NamedTuple):
    name: str
    phase: str = ""  # Empty for the whole trial.
    reported: bool = False

    def __str__(self) -> str:
        """The column in trials.csv: wall_s, reported.loss, train/wall_s, train/reported.loss."""
        name = f"reported.{self.name}" if self.reported else self.name
        return f"{self.phase}/{name}" if self.phase else name


Values = dict[Key, Optional[float]]
Figures = dict[str, Value]
_key = lru_cache(maxsize=4096)(Key)  # Thousands of trials share each key.


def trial_values(trial: Trial, run: StoredRun) -> Values:
    """`missing_reason` has the reason for a key that is None or absent."""
    values: Values = {}
    rates = {f"{count}_per_second": count for count in PER_COUNT}
    idle_w = idle_power_w(trial, run)
    for span, records in _spans(trial).items():
        measured, reported = _measured(records), _reported(trial, records)
        derived = _derive(measured, reported, idle_w, run) | _of_node(
            trial, measured, reported, run
        )
        for name, figure in {**measured, **derived}.items():
            # What cannot be derived gets no column, but for these.
            if not isinstance(figure, Reason):
                values[_key(name, span)] = figure
            elif name in measured or name == REMAINDER or rates.get(name) in reported:
                values[_key(name, span)] = None
        for name, reduced in reported.items():
            values[_key(name, span, True)] = _number(reduced.figure)
    for span in untimed_phases(trial):
        values[_key("wall_s", span)] = None
    return values


def missing_reason(trial: Trial, run: StoredRun, key: Key) -> Reason | None:
    """Why the trial has no number under this key; None if it has one."""
    if not (records := _spans(trial).get(key.phase)):
        absent = Reason("not_reported", f"the phase {key.phase!r} did not occur")
        return untimed_phases(trial).get(key.phase, absent)
    reported = _reported(trial, records)
    if not key.reported:
        measured = _measured(records)
        figures = {**measured, **_derive(measured, reported, idle_power_w(trial, run), run)}
        figures |= _of_node(trial, measured, reported, run)
        figure = figures.get(key.name, value_of(records[0], key.name))
    elif key.name in reported:
        figure = reported[key.name].figure
    else:
        figure = _unreported(records, key.name)
    return figure if isinstance(figure, Reason) else None


def series_keys(trial: Trial) -> dict[Key, Reduction]:
    """The keys whose number comes from a series, statistics included, and what each shows."""
    return {
        Key(name, span, True): reduced.reduction
        for span, records in _spans(trial).items()
        for name, reduced in _reported(trial, records).items()
        if reduced.reduction
    }


def phase_value(trial: Trial, phase: str, name: str) -> float | None:
    """One measurement of a phase, over all the times that it ran."""
    records = _spans(trial).get(phase)
    return _number(_merged(records, name)) if records else None


def _number(figure: Value) -> float | None:
    return None if isinstance(figure, Reason) else figure


def _spans(trial: Trial) -> dict[str, Sequence[Span]]:
    """The records of the whole trial (under "") and of each phase, by its name."""
    phases: dict[str, list[Phase]] = {}
    for phase in trial["phases"]:
        phases.setdefault(phase["name"] or "unnamed", []).append(phase)
    return {"": [trial], **phases}


def _reported(trial: Trial, records: Sequence[Span]) -> dict[str, Reduced]:
    if (cut := trial.get("cut_series")) is None:
        said = (item for record in records for item in record["reported"].items())
        cut = [name for name, value in said if isinstance(value, list) and len(value) == CUT_LENGTH]
    found = reduce_reported(records, trial.get("reductions", {}), cut)
    # A trial's `missing` also names monitors and files; these names are surely the workload's.
    known = [*PER_COUNT, *trial.get("reductions", {})]
    for phase in trial["phases"] if records[0] is trial else records:
        known += [*phase["reported"], *(name for name in phase["missing"] if name != "reported")]
    for name in dict.fromkeys(known):
        if name not in found and any(absence(record, name) for record in records):
            found[name] = Reduced(_unreported(records, name))
    return found


def _unreported(records: Sequence[Span], name: str) -> Reason:
    series, _, statistic = name.rpartition(".")
    for wanted in (name, series) if statistic in STATISTICS else (name,):
        for record in reversed(records):
            if absent := absence(record, wanted):
                return absent
    if statistic in STATISTICS and any(series in record["reported"] for record in records):
        return Reason("not_reported", f"the workload reported {series} once, which is no series")
    return Reason("not_reported", NOT_REPORTED)


def _measured(records: Sequence[Span]) -> Figures:
    if len(records) == 1:  # Nearly always, and this is a report's inner loop.
        return {name: value_of(records[0], name) for name in records[0]["metrics"]}
    names = dict.fromkeys(name for record in records for name in record["metrics"])
    return {name: _merged(records, name) for name in names}


def _merged(records: Sequence[Span], name: str) -> Value:
    if len(records) == 1:
        return value_of(records[0], name)
    if metric(name).additive:
        return total(value_of(record, name) for record in records)
    return Reason("not_measured", f"the phase ran {len(records)} times, and this cannot be summed")


def _derive(
    measured: Figures, reported: dict[str, Reduced], idle_w: Value, run: StoredRun
) -> Figures:
    energy, wall = (measured.get(name, NOT_MEASURED) for name in ("energy_j", "wall_s"))
    derived: Figures = {}
    for count, name in PER_COUNT.items():
        absent = Reduced(Reason("not_reported", f"no {count} were reported"))
        done = work_done(count, reported.get(count, absent).figure)
        derived[f"{count}_per_second"] = _ratio(done, wall)
        if count in reported or name not in measured:
            derived[name] = _ratio(energy, done)
    power = _ratio(energy, wall)
    if isinstance(power, Reason) or isinstance(energy, Reason) or isinstance(wall, Reason):
        rest = ("mean_power_w", "energy_delay_js", "net_energy_j", *_TARIFFS)
        return derived | dict.fromkeys(rest, power)
    derived |= {"mean_power_w": power, "energy_delay_js": energy * wall}
    derived["net_energy_j"] = idle_w if isinstance(idle_w, Reason) else energy - idle_w * wall
    electricity = run.record["spec"].get("electricity") or {}
    for name, factor in _TARIFFS.items():
        derived[name] = Reason("not_measured", f"the spec has no `electricity.{factor}`")
        if electricity.get(factor) is not None:
            derived[name] = energy / _JOULES_PER_KWH * electricity[factor]
    return derived


def _of_node(
    trial: Trial, measured: Figures, reported: dict[str, Reduced], run: StoredRun
) -> Figures:
    """What is derived from `energy_j`, from the whole machine's instead; and their difference."""
    if NODE_ENERGY not in measured:
        return {}
    node, wall = measured[NODE_ENERGY], measured.get("wall_s", NOT_MEASURED)
    derived = _derive({"energy_j": node, "wall_s": wall}, reported, NOT_MEASURED, run)
    if load := trial.get("load"):
        rate = measured.get("requests_per_second", NOT_MEASURED)
        derived["energy_per_request_j"] = _ratio(_ratio(node, load["duration_s"]), rate)
    figures = {of_node(name): one for name, one in derived.items() if of_node(name) in REGISTRY}
    return figures | {REMAINDER: _remainder(node, measured.get("energy_j", NOT_MEASURED))}


def _remainder(node: Value, parts: Value) -> Value:
    if isinstance(node, Reason):
        return node
    if isinstance(parts, Reason):
        return because("the parts have no total to subtract", parts)
    if parts > node:
        return Reason(
            "impossible_reading",
            f"the parts' energy, {parts:.1f} J, is more than the node's, {node:.1f} J; check that "
            "the node's meter covers every power supply, and that the span is long enough for it",
        )
    return node - parts


def _ratio(amount: Value, per: Value) -> Value:
    if isinstance(amount, Reason):
        return amount
    if isinstance(per, Reason):
        return per
    if per <= 0:
        return Reason("too_short", "no time passed between the span's begin and its end")
    ratio = amount / per
    return ratio if math.isfinite(ratio) else Reason("bad_value", "it is too large for a number")
