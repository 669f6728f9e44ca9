"""Which comparisons are news, and whether each factor is told in sentences or as a table."""

from __future__ import annotations

import re

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import hardware_used
from rigbench.analysis.comparisons import (
    HOSTS,
    SIZE,
    WORK_PARAMS,
    WORKLOADS,
    Factor,
    is_clear,
    new_is_better,
)
from rigbench.analysis.contrast import Contrast, contrast
from rigbench.analysis.like_hosts import LEAST_HOSTS
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, same_versions
from rigbench.analysis.spans import own_rates
from rigbench.analysis.standings import ENERGY_USE, OTHER, SPEED, corrected, measure_of
from rigbench.model.metrics import PER_COUNT
from rigbench.report.comparisons import in_order
from rigbench.report.findings.pair_findings import PairFindings
from rigbench.report.findings.phrases import pair_of
from rigbench.report.findings.ranking import Conclusion, Rank
from rigbench.report.findings.winners import Winners
from rigbench.store.values import Key

_MOST_PAIRS = 3
_MOST_RIVALS = 4
_MOST_TABLES = 2  # A further factor keeps its sentence, and its table only for a reversal.
_AMOUNT = re.compile("batch|size|len|layers|steps|epochs|iterations|samples|tokens")


def comparison_findings(analysis: Analysis) -> list[Conclusion]:
    """A factor that scaling or a sweep already covers gets no second finding."""
    said = [name for sweep in analysis.sweeps if sweep.tunes_host for name in sweep.params]
    for scaling in analysis.scalings:
        said += [scaling.param] if scaling.over_nodes else WORKER_PARAMS
    found: list[Conclusion] = []
    for factor, family in in_order(analysis):
        if not (factor.is_param and factor.name in said):
            found += _of_factor(analysis, factor, family)
    further = [one for one in found if one.table and one.rank < Rank.EXPECTED][_MOST_TABLES:]
    bare = {id(one) for one in further if one.rank != Rank.REVERSALS}
    return [one._replace(table=None) if id(one) in bare else one for one in found]


def _of_factor(analysis: Analysis, factor: Factor, family: list[Contrast]) -> list[Conclusion]:
    family = [one for one in family if one.key.reported or not _times_itself(one)]
    family, of_peers = _between_hosts(analysis, family) if factor == HOSTS else (family, [])
    sentences = PairFindings(analysis, factor)
    found = _of_rivals(sentences, family)
    found += [sentences.largest(of_peers)] if of_peers else []
    if _is_expected(factor, family):
        return [one._replace(rank=Rank.EXPECTED) for one in found]
    return found


def _of_rivals(sentences: PairFindings, family: list[Contrast]) -> list[Conclusion]:
    """A table, unless nobody wins or sentences are as clear: a few pairs in one place."""
    # Hosts that are judged together may show a win that none of them shows alone.
    if not any(map(is_clear, family)) and len(sentences.analysis.hosts) < LEAST_HOSTS:
        return sentences.findings(family)
    winners = Winners(sentences.analysis, sentences.factor, family)
    is_many = len(winners.rows) > 1 or len(winners.standings) > 2
    is_many |= len(set(map(pair_of, family))) > _MOST_PAIRS
    if is_many and winners.won:
        return [winners.conclusion()]
    # Together they may also rule out a difference that each of them leaves open.
    if any(row.is_pooled for row in winners.rows):
        family = [test for row in winners.rows for test in row.deciding_tests]
    return sentences.findings(family)


def _times_itself(found: Contrast) -> bool:
    return all(map(own_rates, pair_of(found)))


def _between_hosts(
    analysis: Analysis, family: list[Contrast]
) -> tuple[list[Contrast], list[Contrast]]:
    """The tests to tell of, and the clear ones between a fleet's like hosts, which get one finding.

    The speed of like hosts, and in a fleet their energy, is judged over all their cases by the
    search for stragglers. A host that it names is not named for either again.
    """
    hardware = {one: hardware_used(one) for one in analysis.measured}
    odd = {*analysis.fleet.named, *analysis.odd_in_energy}
    is_fleet = len(analysis.hosts) >= LEAST_HOSTS

    def are_alike(found: Contrast) -> bool:
        base, new = pair_of(found)
        same_work = base.host.run.work == new.host.run.work and same_versions((base, new))
        return bool(hardware[base]) and hardware[base] == hardware[new] and same_work

    def is_news(found: Contrast) -> bool:
        of_what = measure_of(found).kind
        is_told = of_what == SPEED and not _times_itself(found)
        is_told |= of_what == ENERGY_USE and is_fleet
        is_told |= of_what != OTHER and not odd.isdisjoint(one.host for one in pair_of(found))
        return not are_alike(found) or (is_clear(found) and not is_told)

    tests, family = len(family), list(filter(is_news, family))
    if not is_fleet:
        return family, []

    def kind(one: Series) -> object:
        return one.case["case"], hardware[one] or one, one.host.run.work, *one.earlier

    # In a fleet, the first sound host of each kind stands for it.
    kinds = grouped(analysis.measured, kind).values()
    chosen = {kind(own[0]): min(own, key=lambda one: one.host in odd) for own in kinds}

    def between_chosen(found: Contrast) -> tuple[Series, Series, Key]:
        return chosen[kind(found.base)], chosen[kind(found.new)], found.key

    unlike = []
    apart = (one for one in family if not are_alike(one))
    for (base, new, key), own in grouped(apart, between_chosen).items():
        # Of many hosts each was tested only against the first, which need not be sound.
        known = [one for one in own if pair_of(one) == (base, new)]
        if not known and (found := contrast(base, new, key, own[0].new_key)):
            known = [corrected(found, tests)]
        unlike += known
    return unlike, list(filter(are_alike, family))


def _is_expected(factor: Factor, family: list[Contrast]) -> bool:
    """That two models differ is no news, nor that more work costs more."""
    if factor == WORKLOADS:
        return _is_suite(family)
    if not factor.is_param or factor.name in WORK_PARAMS:
        return factor.is_param
    clear = list(filter(is_clear, family)) if _AMOUNT.search(factor.name) else []
    return bool(clear) and all(_more_costs_more(factor.name, one) for one in clear)


def _is_suite(family: list[Contrast]) -> bool:
    """Many workloads that name no model in common are different work, and not rivals."""
    series = {side for one in family for side in pair_of(one)}
    named = set(WORK_PARAMS) - {SIZE}
    if any(one.load or named & one.params.keys() for one in series):
        return False
    return len({one.case["workload"] for one in series}) > _MOST_RIVALS


def _more_costs_more(param: str, found: Contrast) -> bool:
    base, new = (one.params.get(param) for one in pair_of(found))
    if not (isinstance(base, int | float) and isinstance(new, int | float)):
        return False
    # Where they counted their work, what is compared is equal work, or each item of it.
    counted = any(found.base.count(item, found.base.span) for item in PER_COUNT)
    return not counted and new_is_better(found) == (new < base)
