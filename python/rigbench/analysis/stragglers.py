"""Hosts that are slower than others with the same hardware.

A host is tested over all of its cases, over each family of them, and in each case alone.
"""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import NamedTuple

from rigbench.analysis.cases import grouped, params_text
from rigbench.analysis.changes import Change, host_changes, most_usual
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.like_hosts import Gap, KeysOf, gaps, peer_groups, speed_keys
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.statistics import (
    MAD_TO_SD,
    WIDEST_LOG,
    Interval,
    combined,
    significant,
    t_critical,
    t_two_sided_p,
)

HEALTHY_SPREAD = 0.01  # The standard deviation of the steady differences between healthy hosts.
_LEAST = math.log1p(LEAST_DIFFERENCE)
# The shares of a run's 5% of false alarms that each kind of test may spend. Single cases get
# little, because skewed noise makes a t-test of so few trials err more often than it says.
_OVERALL, _FAMILIES, _CASES, _AHEAD = 0.65, 0.2, 0.05, 0.1
_LEAST_FAMILY = 4
_CLIP = 2.5  # Standard deviations.


class Estimate(NamedTuple):
    """Of a host's gap in some of its cases."""

    cases: list[Gap]
    size: float
    error: float
    df: float  # 0 where there is no interval and no test.

    @property
    def ratio(self) -> float:
        return math.exp(self.size)

    @property
    def ci95(self) -> Interval | None:
        if not self.df or (half := t_critical(round(self.df, 1)) * self.error) > WIDEST_LOG:
            return None
        return math.exp(self.size - half), math.exp(self.size + half)

    @property
    def t(self) -> float:
        """A steady difference such as healthy hosts have does not shrink with more trials."""
        steady = HEALTHY_SPREAD**2 * (1 + max(case.reference_share for case in self.cases))
        return self.size / math.sqrt(self.error**2 + steady)

    def p(self, tests: float, sign: int = 1) -> float:
        """One-sided, with Bonferroni's correction. A trivial gap is not tested."""
        if not self.df or sign * self.size <= _LEAST:
            return 1.0
        return min(1.0, t_two_sided_p(self.t, self.df) / 2 * tests)


@dataclass(frozen=True)
class Straggler:
    host: HostInRun
    slower: Estimate  # Over the cases in which it is slow, the worst first.
    rest: Estimate | None  # Over its other cases, if it is slow in only some.
    family: str  # The workload or parameter that just those cases have, if there is one.
    p: float  # Corrected for every test of the run.

    @cached_property
    def peer(self) -> HostInRun:
        return usual_peer(self.slower.cases[0])

    @cached_property
    def differences(self) -> list[Change]:
        return host_changes(self.peer, self.host)


class Fleet:
    """Each host beside its like hosts: in speed, or in whatever else `keys_of` chooses."""

    def __init__(self, series: list[Series], keys_of: KeysOf = speed_keys) -> None:
        self.groups, self._keys_of = peer_groups(series), keys_of
        self._judge(())
        # Slow hosts raise the median, which understates their gaps and flatters the others.
        if slow := self.slow_series:
            self._judge(slow)

    @property
    def slow_series(self) -> set[Series]:
        return {case.series for one in self.stragglers for case in one.slower.cases}

    @property
    def ahead(self) -> list[HostInRun]:
        """Clearly faster than the median, which may mean that most hosts are slow."""
        tests = len(self.overall) / _AHEAD
        return [host for host, own in self.overall.items() if significant(own.p(tests, -1))]

    @property
    def named(self) -> dict[HostInRun, Estimate]:
        """The stragglers and then those that are ahead, each with the gap that it is named for."""
        slow = {one.host: one.slower for one in self.stragglers}
        return slow | {host: self.overall[host] for host in self.ahead if host not in slow}

    def needs_trials(self, own: Estimate) -> bool:
        """Whether a gap of this size would be significant, if only the trials were enough."""
        return significant(own._replace(error=0, df=math.inf).p(len(self.overall) / _OVERALL))

    def _judge(self, slow: Collection[Series]) -> None:
        self.gaps = gaps(self.groups, self._keys_of, slow)
        self.overall = overall(self.gaps)
        families = {host: _families(own.cases) for host, own in self.overall.items()}
        repeated = [gap for gap in self.gaps.values() if gap.is_repeated]
        tests = _Tests(
            len(self.overall) / _OVERALL,
            sum(map(len, families.values())) / _FAMILIES,
            len(self.gaps),
            sum(gap.outliers for gap in repeated) / max(1, sum(gap.trials for gap in repeated)),
        )
        found = (_straggler(host, own, families[host], tests) for host, own in self.overall.items())
        self.stragglers = sorted(
            filter(None, found), key=lambda one: -one.slower.size * len(one.slower.cases)
        )


class _Tests(NamedTuple):
    overall: float  # What the p-values of this kind are multiplied by.
    families: float
    series: int
    outlier_share: float  # Of the run's trials.

    def p(self, own: Estimate, factor: float) -> float:
        """It adds the chance that so few trials were all disturbed, somewhere in the run."""
        trials = sum(case.trials for case in own.cases)
        return own.p(factor) + self.series * self.outlier_share**trials


def usual_peer(case: Gap) -> HostInRun:
    """The like host whose settings are the most usual."""
    return most_usual([one.host for one in case.peers if one is not case.series])


def overall(found: dict[Series, Gap]) -> dict[HostInRun, Estimate]:
    by_host = grouped(found.values(), lambda gap: gap.series.host)
    return {host: estimate(cases) for host, cases in by_host.items()}


def estimate(cases: list[Gap]) -> Estimate:
    """A mean in which a noisy case counts for less, and a case far from the rest is pulled in."""
    if len(cases) == 1 or all(case.is_the_standard for case in cases):
        one = cases[0]
        is_tested = one.is_repeated and not one.is_the_standard
        return Estimate(cases, one.size, math.sqrt(one.variance), one.df if is_tested else 0)
    middle = median(case.size for case in cases)
    scatter = MAD_TO_SD * median(abs(case.size - middle) for case in cases)
    # A case's own variance would give less weight to just those in which a host is erratic.
    noises = [case.usual_variance if case.df else scatter**2 for case in cases]
    reaches = [_CLIP * max(scatter, math.sqrt(noise), HEALTHY_SPREAD) for noise in noises]
    sizes = [min(max(c.size, middle - far), middle + far) for c, far in zip(cases, reaches)]
    inside = sum(size == case.size for size, case in zip(sizes, cases))
    weights = [1 / (noise + HEALTHY_SPREAD**2) for noise in noises]
    total = sum(weights)
    weights = [weight / total for weight in weights]
    size = sum(weight * own for weight, own in zip(weights, sizes))

    # The error that the cases' disagreement shows, corrected for the clipping as in Yuen's test.
    seen = sum((weight * (own - size)) ** 2 for weight, own in zip(weights, sizes))
    seen *= len(cases) / (len(cases) - 1) * (len(cases) / inside) ** 2
    terms = [
        (weight**2 * min(case.variance, far**2), case.df)
        for weight, case, far in zip(weights, cases, reaches)
        if case.df
    ]
    expected, df = combined(terms) if terms else (0.0, 0.0)
    if not all(case.is_repeated for case in cases):
        df = inside - 1
    return Estimate(cases, size, math.sqrt(max(seen, expected)), df)


def _families(cases: list[Gap]) -> dict[str, list[Gap]]:
    """Those of one workload, one task or one value of a parameter, but not all of them."""
    found: dict[str, list[Gap]] = {}
    for gap in cases:
        case = gap.series.case
        params = (f"with {params_text({name: value})}" for name, value in case["params"].items())
        for name in (f"of {case['workload']}", f"of the task {case['task']}", *params):
            found.setdefault(name, []).append(gap)
    return {name: own for name, own in found.items() if _LEAST_FAMILY <= len(own) < len(cases)}


def _straggler(
    host: HostInRun, whole: Estimate, families: dict[str, list[Gap]], tests: _Tests
) -> Straggler | None:
    alone = [estimate([case]) for case in whole.cases if case.size > _LEAST]
    together = {name: estimate(cases) for name, cases in families.items()}
    family_p = {name: tests.p(own, tests.families) for name, own in together.items()}
    case_p = (tests.p(own, tests.series / _CASES) for own in alone)
    p = min([tests.p(whole, tests.overall), *family_p.values(), *case_p])
    if not significant(p):
        return None

    # That it is slow is settled, so which cases show it is corrected for its own cases alone.
    slow = {own.cases[0].series for own in alone if significant(own.p(len(whole.cases)))}
    clear = (name for name in families if significant(family_p[name]))
    if family := max(clear, key=lambda name: together[name].t, default=""):
        slow |= {case.series for case in families[family]}
    ranked = sorted(whole.cases, key=lambda case: -case.size)
    others = [case for case in ranked if case.series not in slow]
    if slow and others and (rest := estimate(others)).size <= _LEAST:
        slower = estimate([case for case in ranked if case.series in slow])
        is_family = len(slow) == len(families.get(family, ()))
        return Straggler(host, slower, rest, family if is_family else "", p)
    return Straggler(host, whole._replace(cases=ranked), None, "", p)
