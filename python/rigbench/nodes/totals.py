"""A job's figures, from its nodes' own records. A sum that lacks a node is null, never partial."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rigbench.measuring.reported import energy_per_count
from rigbench.model.coverage import coverage_of
from rigbench.model.metrics import NODE_ENERGY, PER_COUNT, metric, part_energy
from rigbench.model.reading import Value, all_known, because, split, value_of
from rigbench.model.reason import Reason, gaps, reason_of
from rigbench.model.records import Measurement, Metrics, Reduction, Reported, TrialIdle
from rigbench.store.idle import no_idle
from rigbench.store.reductions import Span, absence, reduce_reported
from rigbench.text import listed

Records = Mapping[str, Sequence[Span]]  # By node, in the order of their ranks: those of one span.

# Any other is summed if it is an energy, and else stays in the nodes' own records.
_COMBINED: dict[str, Callable[[list[float]], float]] = {
    "cpu_s": math.fsum,
    "peak_memory_bytes": math.fsum,
    "gpu_peak_memory_bytes": math.fsum,
    "host_peak_memory_bytes": math.fsum,
    "gpu_mean_power_w": math.fsum,
    "gpu_utilization_percent": fmean,
    "gpu_memory_utilization_percent": fmean,
    "host_cpu_percent": fmean,
    "gpu_peak_temperature_c": max,
}


def is_energy(name: str) -> bool:
    return metric(name).additive and metric(name).unit == "J"


def unlike_energies(nodes: Mapping[str, Measurement]) -> dict[str, Reason]:
    """By metric. Where one node's energy covers less than another's, their sum covers neither."""
    covered = {name: coverage_of(node) for name, node in nodes.items()}
    found = {}
    for part in dict.fromkeys(part for own in covered.values() for part in own):
        if why := _unlike({name: own[part] for name, own in covered.items() if part in own}):
            found[part_energy(part).name] = why
    summed = {name: node["energy_parts"] for name, node in nodes.items() if node["energy_parts"]}
    of_parts = (found.get(part_energy(p).name) for parts in summed.values() for p in parts)
    why = _unlike({name: ", ".join(parts) for name, parts in summed.items()})
    if why := why or next(filter(None, of_parts), None):
        found["energy_j"] = why
    lacking = [name for name, node in nodes.items() if NODE_ENERGY not in node["metrics"]]
    if 0 < len(lacking) < len(nodes):
        found[NODE_ENERGY] = Reason("no_device", f"there is no node meter on {listed(lacking, 3)}")
    return found


def _unlike(covered: Mapping[str, str]) -> Reason | None:
    first = next(iter(covered), "")
    for name, theirs in covered.items():
        if theirs != (ours := covered[first]):
            why = f"the nodes measure different parts: {ours} on {first}, and {theirs} on {name}"
            return Reason("no_parts", why)
    return None


def combined(values: Mapping[str, Value], how: Callable[[list[float]], float] = math.fsum) -> Value:
    """By node. A reason names its node, unless all have the same."""
    if len(set(values.values())) == 1 and isinstance(same := next(iter(values.values())), Reason):
        return same
    named = (because(f"on {n}", v) if isinstance(v, Reason) else v for n, v in values.items())
    numbers = all_known(named)
    return numbers if isinstance(numbers, Reason) else how(numbers)


def measured(nodes: Mapping[str, Measurement]) -> dict[str, Value]:
    leader = next(iter(nodes.values()))
    values = {"wall_s": value_of(leader, "wall_s")}
    for name in dict.fromkeys(name for node in nodes.values() for name in node["metrics"]):
        if name in _COMBINED or is_energy(name):
            each = {node: value_of(record, name) for node, record in nodes.items()}
            values[name] = combined(each, _COMBINED.get(name, math.fsum))
    return values | unlike_energies(nodes)


def figures(
    values: Mapping[str, Value], records: Records, reductions: Mapping[str, Reduction]
) -> tuple[Metrics, Reported, dict[str, Reason]]:
    """A span's `metrics`, `reported` and reasons. Of what was reported, only counts are added."""
    reported, reasons = _first_said(records)
    for name in PER_COUNT:
        if each := counts(records, name, reductions):
            reported.pop(name, None)
            reasons.pop(name, None)
            if isinstance(summed := combined(each), Reason):
                reasons[name] = summed
            else:
                reported[name] = summed
    metrics, missing = split({**values, **energy_per_count(values["energy_j"], reported)})
    return metrics, reported, {k: v for k, v in reasons.items() if k not in metrics} | missing


def counts(records: Records, name: str, reductions: Mapping[str, Reduction]) -> dict[str, Value]:
    """Of the nodes that reported one."""
    found: dict[str, Value] = {}
    for node, own in records.items():
        reasons = (absence(record, name) for record in own)
        if reduced := reduce_reported(own, reductions).get(name):
            found[node] = reduced.figure
        elif bad := next((why for why in reasons if why and why.code == "bad_value"), None):
            found[node] = bad
    return found


def _first_said(records: Records) -> tuple[Reported, dict[str, Reason]]:
    """Each name as the first node that has it gave it. Most ranks print less than the first."""
    said: dict[str, Any] = {}
    unsaid: dict[str, Reason] = {}
    for rank, own in enumerate(records.values()):
        values: dict[str, list[Any]] = {}
        for record in own:
            for name, value in record["reported"].items():
                values.setdefault(name, []).append(value)
            for name in record["missing"].keys() - record["metrics"].keys():
                if (why := reason_of(record, name)) and why.code == "bad_value":
                    values.setdefault(name, []).append(why)
                elif why and rank == 0:
                    unsaid[name] = why
        said = {name: _joined(each) for name, each in values.items()} | said
    reasons = {name: why for name, why in said.items() if isinstance(why, Reason)}
    for name, why in unsaid.items():
        if name not in said and (why.code != "not_reported" or name.rpartition(".")[0] not in said):
            reasons[name] = why
    return {name: value for name, value in said.items() if name not in reasons}, reasons


def _joined(values: list[Any]) -> Any:
    """What the records of one node and phase have under one name, as one series."""
    if len(values) == 1 or isinstance(values[-1], (str, Reason)):
        return values[-1]
    lists = (value if isinstance(value, list) else [value] for value in values)
    return [None if isinstance(v, (str, Reason)) else v for series in lists for v in series]


def idle(nodes: Mapping[str, TrialIdle | None]) -> TrialIdle:
    for name, one in nodes.items():
        if not one or one["power_w"] is None:
            return no_idle(f"on {name}: {one['missing']['power_w'] if one else 'nothing was read'}")
    known = [one for one in nodes.values() if one]
    return {
        "power_w": math.fsum(one["power_w"] or 0 for one in known),
        "standard_error_w": math.hypot(*(one["standard_error_w"] or 0 for one in known)),
        "readings": min(one["readings"] for one in known),
        **gaps({}),
    }
