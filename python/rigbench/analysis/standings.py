"""Who wins among the values of one factor: in each group of rivals, and by each measure."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import geometric_mean, median
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import hardware_used
from rigbench.analysis.comparisons import HOSTS, Factor, is_clear
from rigbench.analysis.contrast import LEAST_DIFFERENCE, Contrast, contrast
from rigbench.analysis.like_hosts import LEAST_HOSTS
from rigbench.analysis.loads import LATENCY, TPOT, TTFT
from rigbench.analysis.quantities import (
    SPEEDS,
    WALL,
    is_energy,
    is_of_machine,
    sums_parts,
)
from rigbench.analysis.series import Series
from rigbench.analysis.spans import own_rates
from rigbench.analysis.statistics import geometric_difference
from rigbench.model.serving import BY_REQUEST
from rigbench.store.values import Key

SPEED, ENERGY_USE, OTHER = "speed", "energy", "other"
_MOST_NEW_TESTS = 20
_SPEEDS = (*SPEEDS, BY_REQUEST.throughput, *(key.name for key in (WALL, LATENCY, TPOT, TTFT)))


class Measure(NamedTuple):
    """What a test is of, whatever each side calls its work phase."""

    name: str
    reported: bool
    of_phase: bool
    parts: tuple[str, ...]  # If only these parts' energy was compared.
    kind: str


@dataclass(frozen=True)
class Lead:
    """The outcome of one measure. Each test has the side with the best mean as its `new`."""

    level: list[Contrast]  # Against those that it does not clearly beat.
    over: Contrast | None  # Against the nearest one that it does.
    winners: frozenset[str]  # The best and those level with it; empty if it beats none.

    @property
    def tests(self) -> list[Contrast]:
        return [self.over, *self.level] if self.over else self.level


@dataclass(eq=False)
class Standing:
    """The same rivals on one host, or on several like hosts that were judged together."""

    groups: list[list[Series]]  # One for each host.
    leads: dict[Measure, Lead]  # The most telling first.
    tests: list[Contrast]  # Those of the factor's own that it rests on.

    @property
    def rivals(self) -> tuple[tuple[str, str], ...]:
        """The same on every host that ran these cases."""
        return tuple((series.case["case"], series.label) for series in self.groups[0])

    def main(self, kind: str) -> Measure | None:
        return next((measure for measure in self.leads if measure.kind == kind), None)


def measure_of(found: Contrast) -> Measure:
    key = found.key
    if key in own_rates(found.base) or key.name in _SPEEDS:
        kind = SPEED
    else:
        kind = ENERGY_USE if is_energy(key) else OTHER
    of_phase = bool(key.phase) and not key.reported
    return Measure(key.name, key.reported, of_phase, found.shared_parts, kind)


def standings(factor: Factor, family: list[Contrast], slow: set[Series]) -> list[Standing]:
    """`slow` has the cases in which a host is a straggler."""
    alone = [_on_one_host(factor, tests, len(family)) for tests in _by_rivals(family)]
    if factor == HOSTS or len({one.groups[0][0].host for one in alone}) < LEAST_HOSTS:
        return alone

    def likeness(one: Standing) -> object:
        (group,) = one.groups
        tested = frozenset(
            (measure_of(c), c.base.case["case"], c.new.case["case"]) for c in one.tests
        )
        # Being slow on only some sides changes a host's ratios.
        is_skewed = 0 < len(slow.intersection(group)) < len(group)
        hardware = None if is_skewed else hardware_used(group[0])
        return one.rivals, tested, hardware or one, group[0].host.run

    fleets = grouped(alone, likeness).values()
    size = sum(len(fleet[0].tests) for fleet in fleets)
    return [one for fleet in fleets for one in _together(factor, fleet, size)]


def _by_rivals(family: list[Contrast]) -> Iterable[list[Contrast]]:
    """The tests of each group, whose first series is the base of its first test."""
    first: dict[Series, Series] = {}
    for one in family:
        home = first.get(one.base) or first.get(one.new) or one.base
        first.setdefault(one.base, home)
        first.setdefault(one.new, home)
    return grouped(family, lambda one: first[one.base]).values()


def _on_one_host(factor: Factor, tests: list[Contrast], family_size: int) -> Standing:
    group = list(dict.fromkeys(side for one in tests for side in (one.base, one.new)))
    by_measure = grouped(tests, measure_of)

    def telling(measure: Measure) -> tuple[object, ...]:
        # One that all of them have; of the work alone; and of the most hardware.
        key = by_measure[measure][0].key
        of_work = 0 if measure.of_phase else 1 if measure.reported else 2
        return (
            -len(_sides(by_measure[measure])),
            of_work,
            not is_of_machine(key),
            not sums_parts(key),
        )

    leads = {
        one: _lead(factor, by_measure[one], family_size) for one in sorted(by_measure, key=telling)
    }
    return Standing([group], leads, tests)


def _sides(tests: list[Contrast]) -> dict[Series, tuple[Key, float]]:
    found = {}
    for one in tests:
        found[one.base] = one.key, one.difference.base_mean
        found[one.new] = one.new_key, one.difference.new_mean
    return found


def _best_first(sides: dict[Series, tuple[Key, float]]) -> list[Series]:
    first = next(iter(sides))
    higher = first.metric(sides[first][0]).better == "higher"
    return sorted(sides, key=lambda one: sides[one][1], reverse=higher)


def _lead(factor: Factor, tests: list[Contrast], family_size: int) -> Lead:
    sides = _sides(tests)
    best, *others = _best_first(sides)
    known = {one.base: one for one in tests if one.new is best}
    known |= {one.new: one.reversed() for one in tests if one.base is best}
    level, over = [], None
    for at, rival in enumerate(others):
        found = known.get(rival)
        # Of many values each was tested only against the first, which need not be the best.
        if not found and not over and (at < _MOST_NEW_TESTS or rival is others[-1]):
            found = contrast(rival, best, sides[rival][0], sides[best][0])
            found = found and corrected(found, family_size)
        if found and is_clear(found):
            over = over or found
        elif found:
            level.append(found)
    winners = [best, *(one.base for one in level)] if over else []
    return Lead(level, over, frozenset(map(factor.short_side, winners)))


def corrected(found: Contrast, tests: int) -> Contrast:
    """By Bonferroni, which needs only the number of the other tests."""
    p = found.difference.p
    return replace(found, p=None if p is None else min(1.0, p * tests))


def _together(factor: Factor, fleet: list[Standing], family_size: int) -> list[Standing]:
    """Like hosts as one, with a host as the unit: few trials on each still give a sure ratio.

    A host whose own trials show a win that the typical host does not have stays apart.
    """
    if len(fleet) < LEAST_HOSTS:
        return fleet
    means = {one: _means(one) for one in fleet}
    if min(mean for own in means.values() for mean in own.values()) <= 0:
        return fleet

    def is_typical(measure: Measure, won: Contrast) -> bool:
        new, base = ((measure, side.case["case"]) for side in (won.new, won.base))
        typical = median(math.log(own[new] / own[base]) for own in means.values())
        own = math.log(won.difference.new_mean / won.difference.base_mean)
        return typical * math.copysign(1, own) >= min(abs(own), LEAST_DIFFERENCE) / 2

    def agrees(one: Standing) -> bool:
        return all(is_typical(at, lead.over) for at, lead in one.leads.items() if lead.over)

    alike = list(filter(agrees, fleet))
    if len(alike) < LEAST_HOSTS:
        return fleet
    on_hosts = [means[one] for one in alike]
    leads = {
        measure: _over_hosts(factor, own, measure, on_hosts, family_size)
        for measure, own in grouped(alike[0].tests, measure_of).items()
    }
    # One odd host can widen the test so far that it loses a win which most hosts show alone.
    lost = (measure for measure, lead in leads.items() if not lead.over)
    if any(2 * sum(bool(one.leads[at].over) for one in alike) > len(alike) for at in lost):
        return fleet
    pooled = Standing(
        [one.groups[0] for one in alike],
        {measure: leads[measure] for measure in alike[0].leads},
        [test for one in alike for test in one.tests],
    )
    return [pooled, *(one for one in fleet if one not in alike)]


def _means(standing: Standing) -> dict[tuple[Measure, str], float]:
    return {
        (measure, series.case["case"]): mean
        for measure, tests in grouped(standing.tests, measure_of).items()
        for series, (_, mean) in _sides(tests).items()
    }


def _over_hosts(
    factor: Factor,
    tests: list[Contrast],
    measure: Measure,
    on_hosts: list[dict[tuple[Measure, str], float]],
    family_size: int,
) -> Lead:
    """`tests` are those of the first host, whose series stand for their cases on all."""
    keys = {one: key for one, (key, _) in _sides(tests).items()}
    values = {one: [own[measure, one.case["case"]] for own in on_hosts] for one in keys}
    best, *others = _best_first({one: (keys[one], geometric_mean(values[one])) for one in keys})
    found = [
        replace(
            tests[0],
            base=rival,
            new=best,
            key=keys[rival],
            new_key=keys[best],
            rounds=(dict(enumerate(values[rival])), dict(enumerate(values[best]))),
            difference=geometric_difference(values[rival], values[best], paired=True),
            paired=True,
            geometric=True,
        )
        for rival in others
    ]
    return _lead(factor, [corrected(one, family_size) for one in found], family_size)
