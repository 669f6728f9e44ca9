"""Tests between series that differ in one factor: a parameter, the workload or the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations

from rigbench.analysis.cases import grouped, value_text, varying_params
from rigbench.analysis.contrast import LEAST_DIFFERENCE, Contrast, contrast, correct
from rigbench.analysis.loads import (
    LATENCY,
    SLO_MET,
    TPOT,
    by_load,
    deciding_keys,
    judged_by,
    slo_met_percent,
    why_unlike,
)
from rigbench.analysis.quantities import RATES, WALL, derived_rate, node_key
from rigbench.analysis.series import Series
from rigbench.analysis.spans import Spans, per_item, spans_of, unequal_count
from rigbench.model.metrics import PER_COUNT, Metric, of_node
from rigbench.store.values import Key

# A study's sizes do different work, and are never compared.
SIZE = "size"
# These say what the work is, and not how it is done.
WORK_PARAMS = (SIZE, "model", "dataset")
_MOST_FOR_ALL_PAIRS = 4
# Ratios that would matter: between two means, and at an end of their interval.
_MEANS_APART = 1.1
_INTERVAL_APART = 1.5
_NAMED_BY_VALUE = ("framework", "model")


@dataclass(frozen=True)
class Factor:
    """What differs between the series that are compared."""

    name: str
    is_param: bool = True

    def side(self, series: Series) -> str:
        if self.is_param:
            if self.name not in series.params:
                return f"{self.name} unset"
            value = value_text(series.params[self.name])
            return value if self.name in _NAMED_BY_VALUE else f"{self.name}={value}"
        return series.host.label if self == HOSTS else series.label

    def short_side(self, series: Series) -> str:
        """For a place where what the sides share is said already."""
        return series.case["workload"] if self == WORKLOADS else self.side(series)


HOSTS = Factor("host", is_param=False)
WORKLOADS = Factor("workload", is_param=False)


Families = dict[Factor, list[Contrast]]


def compare_all(series: list[Series]) -> tuple[Families, Families]:
    """For each factor, the tests of the work, and the secondary tests of the whole process.

    Each of the two is corrected as one family.
    """
    series = [one for one in series if one.counted]
    groups = {
        Factor(name): alike_but_for(series, [name])
        for name in varying_params([one.params for one in series])
        if name != SIZE
    }
    labelled = [one for one in series if one.params.keys() - {SIZE} or one.load]
    groups[WORKLOADS] = list(grouped(labelled, lambda one: one.setting()).values())
    groups[HOSTS] = list(grouped(series, lambda one: one.case["case"]).values())

    deciding: Families = {}
    beside: Families = {}
    for factor, members in groups.items():
        family: list[Contrast] = []
        others: list[Contrast] = []
        rivals = (same for group in members for same in by_load(group))
        for pair in (pair for group in rivals for pair in _pairs(group)):
            if pair[0].load:
                family += _under_load(*pair)
                continue
            found = [*_reported(*pair), *_measured(spans_of(pair))]
            family += found
            others += _whole_process(*pair, {one.key for one in found})
        # What the workloads reported belongs to the whole process too.
        correct([*others, *(one for one in family if one.key.reported or not one.key.phase)])
        correct(family)
        if family:
            deciding[factor], beside[factor] = family, others
    return deciding, beside


def alike_but_for(series: list[Series], names: Collection[str]) -> list[list[Series]]:
    """Groups of two or more that differ only in these parameters."""

    def has(one: Series) -> bool:
        return not one.params.keys().isdisjoint(names)

    def side(one: Series) -> str:
        return repr([one.params.get(name, ...) for name in names])

    def place(one: Series) -> object:
        return one.case["workload"], one.setting(names)

    # A matrix's `include` can give a parameter to only some cases of a workload.
    lacking = {place(one): one for one in series if not has(one)}
    groups = []
    for group in comparable(list(filter(has, series)), names, side):
        places = set(map(place, group))
        without = lacking.get(places.pop()) if len(places) == 1 else None
        groups.append([without, *group] if without else group)
    return [group for group in groups if len(group) > 1]


def comparable(
    series: list[Series], names: Collection[str], side: Callable[[Series], object]
) -> Iterator[list[Series]]:
    """Groups whose other settings agree: across workloads, if `side` alone tells them apart."""
    for group in grouped(series, lambda one: one.setting(names)).values():
        if len(set(map(side, group))) == len(group):
            yield group
        else:
            yield from grouped(group, lambda one: one.case["workload"]).values()


def too_few_trials(found: Contrast) -> bool:
    """Whether its test is not significant, but had too little power to rule out a difference."""
    if found.p is None or found.significant:
        return found.p is None
    ratio, ends = found.difference.ratio, found.difference.ci95
    if not ratio or not ends:
        return found.difference.base_mean != found.difference.new_mean
    return fold(ratio) > _MEANS_APART or max(map(fold, ends)) > _INTERVAL_APART


def is_clear(found: Contrast) -> bool:
    """Whether it is significant, and large enough to be a finding.

    A score near its ceiling is also judged by what it lacks: from 90% to 92% is a fifth less error.
    """
    if not found.significant:
        return False
    low, high = sorted((found.difference.base_mean, found.difference.new_mean))
    if low <= 0 or high / low >= 1 + LEAST_DIFFERENCE:
        return True
    top = _ceiling(found.base.metric(found.key), high)
    return top is not None and top - low >= (top - high) * (1 + LEAST_DIFFERENCE)


def new_is_better(found: Contrast) -> bool:
    higher = found.difference.new_mean > found.difference.base_mean
    return higher == (found.base.metric(found.key).better == "higher")


def _ceiling(what: Metric, highest: float) -> float | None:
    if what.better != "higher" or what.name.endswith("_per_second"):
        return None
    if not what.unit and highest <= 1:
        return 1.0
    is_percent = what.unit == "%" or (not what.unit and "acc" in what.name.lower())
    return 100.0 if is_percent and highest <= 100 else None


def fold(ratio: float) -> float:
    """How many times the larger of two amounts is the smaller."""
    return max(ratio, 1 / ratio) if ratio > 0 else math.inf


def _pairs(group: list[Series]) -> Iterable[tuple[Series, Series]]:
    few = len(group) <= _MOST_FOR_ALL_PAIRS
    return combinations(group, 2) if few else ((group[0], one) for one in group[1:])


def _under_load(base: Series, new: Series) -> list[Contrast]:
    keys = deciding_keys((base, new))
    keys = [key for key in keys if key != TPOT or LATENCY not in keys]
    energy = Key(judged_by((base, new)).energy)
    keys += [energy, node_key(energy)]
    if slo_met_percent(base) != slo_met_percent(new) and not why_unlike(base, new, SLO_MET):
        keys.append(SLO_MET)
    return list(filter(None, (contrast(base, new, key) for key in keys)))


def _reported(base: Series, new: Series) -> list[Contrast]:
    """The spec's metrics that have a direction, and throughput."""
    rate = base.rate.name if base.rate else None
    stated = [k.name for k in base.stated if base.metric(k).better]
    found = []
    for name in dict.fromkeys([rate, *stated] if rate in stated else [*stated, rate]):
        where = Series.of_work if name in RATES else Series.reported
        if name and (ours := where(base, name)) and (theirs := where(new, name)):
            found.append(contrast(base, new, ours, theirs))
    return list(filter(None, found))


def _measured(spans: Spans) -> list[Contrast]:
    """Totals say little of unequal work, so that is compared by its rate and energy per item."""
    base, new = spans
    rated = base.rate and new.of_work(base.rate.name)
    unequal = unequal_count(spans, fixed=True)
    names = [] if unequal else [key.name for key in (WALL, *base.energies)]
    if unequal_count(spans):
        counted, item = per_item(spans)
        if item and (unequal or counted == spans):
            spans = counted
            names += [] if rated else [derived_rate(item).name]
            names += [PER_COUNT[item], of_node(PER_COUNT[item])]
        elif unequal and not rated:
            names.append(WALL.name)
    return _contrasts(spans, names)


def _whole_process(base: Series, new: Series, tested: set[Key]) -> list[Contrast]:
    spans = {base: "", new: ""}
    names = [key.name for key in (WALL, *base.energies)]
    if unequal_count(spans, fixed=True):
        per_one = []
        for choices in (PER_COUNT.values(), map(of_node, PER_COUNT.values())):
            per_one += [name for name in choices if Key(name) in base.by_repetition][-1:]
        names = per_one if base.rate else [WALL.name, *per_one]
    return _contrasts(spans, [name for name in names if Key(name) not in tested])


def _contrasts(spans: Spans, names: list[str]) -> list[Contrast]:
    (base, ours), (new, theirs) = spans.items()
    found = (contrast(base, new, Key(name, ours), Key(name, theirs)) for name in names)
    return list(filter(None, found))
