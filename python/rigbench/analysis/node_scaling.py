"""Speed-up, efficiency and energy over the number of nodes, each job against its own members."""

from __future__ import annotations

import math
from functools import partial
from statistics import harmonic_mean

from rigbench.analysis.cases import grouped, varying_params
from rigbench.analysis.changes import node_hardware
from rigbench.analysis.nodes import several_report_a_rate
from rigbench.analysis.quantities import ENERGY, node_key, quantity
from rigbench.analysis.scaling import Scaling, Step, speed_keys, worker_count
from rigbench.analysis.series import Series
from rigbench.analysis.spans import per_item, spans_of, unequal_count
from rigbench.analysis.statistics import (
    Difference,
    SharedError,
    combined,
    difference,
    mean,
    variance,
)
from rigbench.model.metrics import PER_COUNT
from rigbench.store.values import Key

NODES = "nodes"


def node_scalings(series: list[Series]) -> list[Scaling]:
    placed = (one for one in series if one.counted and one.nodes and not one.load)
    found: list[Scaling] = []
    for family in grouped(placed, lambda one: (one.host.run, one.case["workload"])).values():
        if axis := _axis(family):
            groups = grouped(family, partial(_setting, axis=axis)).values()
            found += filter(None, (_scaling(axis, group) for group in groups))
    return found


def _setting(series: Series, axis: str) -> tuple[object, ...]:
    _host, *rest = series.setting([axis])
    return tuple(rest)


def _axis(family: list[Series]) -> str | None:
    """The parameter that sets `nodes`, whatever its name: equal to it, or else a multiple."""
    multiples = {}
    for name in varying_params([one.params for one in family]):
        ratios = {worker_count(one, name) / one.nodes for one in family}
        if len(ratios) == 1 and (ratio := ratios.pop()):
            multiples[name] = ratio
    return min(multiples, key=lambda name: (multiples[name] != 1, name != NODES), default=None)


def _scaling(axis: str, group: list[Series]) -> Scaling | None:
    least = min(one.nodes for one in group)
    smallest = [one for one in group if one.nodes == least]
    bases = {
        job: own
        for job in sorted(group, key=lambda one: one.nodes)
        if job.nodes > least and (own := [one for one in smallest if _is_part(one, job)])
    }
    used = [one for one in smallest if any(one in own for own in bases.values())]
    members = [*used, *bases]
    if not bases or not (keys := speed_keys(members, reported=_trusts_reports(members))):
        return None
    energies = _energy_keys(members)
    steps = [Step(one, keys[one], least, 1.0, None, 1.0, energy_key=energies[one]) for one in used]
    for job, own in bases.items():
        is_rate = quantity(keys[job]).better == "higher"
        change = _against(own, job, keys, harmonic=not is_rate)
        gain = change if is_rate else change.reversed()
        is_alike = all(
            one.covers(energies[one]) == job.covers(energies[job])
            and min(one.values(energies[one]), default=0) > 0
            for one in (*own, job)
        )
        classes = {kind for one in (*own, job) for kind in node_hardware(one).values()}
        steps.append(
            Step(
                job,
                keys[job],
                job.nodes,
                gain.new_mean / gain.base_mean,
                gain.ci95,
                job.nodes / least,
                bases=tuple(own),
                energy_key=energies[job],
                energy=_against(own, job, energies) if is_alike else None,
                same_hardware=len(classes) < 2,
            )
        )
    return Scaling(axis, steps, over_nodes=True)


def _is_part(base: Series, job: Series) -> bool:
    """Under Slurm both have the login node's name."""
    return set(base.host.members) <= set(job.host.members)


def _trusts_reports(members: list[Series]) -> bool:
    """Counts are summed over the nodes, and reported rates are not, so counts go first."""
    counted, item = per_item(spans_of(members))
    return not item or not (all(counted.values()) or any(map(several_report_a_rate, members)))


def _energy_keys(members: list[Series]) -> dict[Series, Key]:
    """For each item wherever speed is, as when every trial does what it can in a set time."""
    spans = spans_of(members)
    counted, item = per_item(spans) if unequal_count(spans) else (spans, None)
    name = PER_COUNT[item] if item else ENERGY.name
    keys = {one: Key(name, span) for one, span in counted.items()}
    by_node = not any(one.energy_parts for one in members) and members[0].has_node_meter
    return {one: node_key(key) for one, key in keys.items()} if by_node else keys


def _against(
    bases: list[Series], job: Series, keys: dict[Series, Key], *, harmonic: bool = False
) -> Difference:
    """From the mean of the bases' means. The harmonic mean of times is that of the speeds."""
    sides = [one.values(keys[one]) for one in bases]
    means = list(map(mean, sides))
    centre = harmonic_mean(means) if harmonic else mean(means)
    if min(map(len, sides)) < 2:
        return difference([centre], job.values(keys[job]))
    # How far the centre moves with each base's mean.
    slopes = [((centre / own) ** 2 if harmonic else 1) / len(bases) for own in means]
    spread, df = combined(
        [(slope**2 * variance(v) / len(v), len(v) - 1) for slope, v in zip(slopes, sides)]
    )
    errors = SharedError(math.sqrt(spread), df), None
    return difference([centre, centre], job.values(keys[job]), errors=errors)
