"""Servers under load: each one's curve, which loads met the limits, and which took least energy."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from rigbench.analysis.cases import grouped, varying_params
from rigbench.analysis.comparisons import SIZE
from rigbench.analysis.contrast import contrast, correct
from rigbench.analysis.evidence import failures
from rigbench.analysis.loads import (
    FAILED,
    FEW_FAILURES,
    REQUESTS,
    failed_share,
    fell_behind,
    has_throughput,
    judged_by,
    slo_met_percent,
)
from rigbench.analysis.node_energy import NodeGap, node_gap
from rigbench.analysis.quantities import node_key
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series
from rigbench.model.records import Load
from rigbench.model.serving import SLO_MET_PERCENT, Judged
from rigbench.store.values import Key

Outcome = Literal["met", "missed", "overloaded", "failed", "unknown", "no_slo"]


@dataclass(eq=False)
class Point:
    """A case under load."""

    series: Series
    load: Load

    @property
    def is_open_loop(self) -> bool:
        return self.load["concurrency"] is None

    @property
    def level(self) -> float:
        return self.load["concurrency"] or self.load["rate"] or 0

    @property
    def work(self) -> tuple[object, ...]:
        """Equal where the requests and their limits are."""
        lengths = self.load["input_tokens"], self.load["prompts"], self.load["output_tokens"]
        return *lengths, *sorted(self.load["slo"].items()), repr(self.series.params.get(SIZE))

    @cached_property
    def requests(self) -> int:
        return round(sum(self.series.values(REQUESTS)))

    @cached_property
    def failed_requests(self) -> int:
        return round(sum(self.series.values(FAILED)))

    @property
    def failed_trials(self) -> int:
        return len(failures(self.series))

    @cached_property
    def met_percent(self) -> float | None:
        return slo_met_percent(self.series)

    @cached_property
    def outcome(self) -> Outcome:
        if self.failed_trials:
            return "failed"
        if fell_behind(self.series):
            return "overloaded"
        if not self.load["slo"]:
            return "no_slo"
        if self.met_percent is None:
            return "unknown"
        return "met" if self.met_percent >= SLO_MET_PERCENT else "missed"

    @property
    def qualifies(self) -> bool:
        """It met its limits; or, having none, it kept up and failed few of its requests."""
        kept_up = self.outcome == "no_slo" and failed_share(self.series) <= FEW_FAILURES
        return has_throughput(self.series) and (kept_up or self.outcome == "met")


@dataclass(eq=False)
class Curve:
    """One server at each of its loads, the lowest first."""

    points: list[Point]
    params: list[str]  # Those that set the load.

    @property
    def highest_met(self) -> Point | None:
        return next((one for one in reversed(self.points) if one.outcome == "met"), None)


@dataclass(eq=False)
class LeastEnergy:
    """Among settings of like work that qualify, and whose energy covers the same parts."""

    key: Key
    ranked: list[Point]  # The best first.
    ties: list[Point]  # Not significantly worse.
    left_out: list[Point]  # They qualify, but have no energy that is like the others'.
    too_slow: list[Point]  # They qualify, but `max_slowdown` rules them out.
    node_gap: NodeGap | None  # Why the node's energy does not decide, although it is measured.


def judged_in_common(points: Iterable[Point]) -> Judged:
    """By token only if all that have a throughput have tokens."""
    return judged_by(one.series for one in points if has_throughput(one.series))


def points_of(series: Iterable[Series]) -> list[Point]:
    """A case that was only cancelled says nothing of its load."""
    return [Point(one, one.load) for one in series if one.load and (one.counted or failures(one))]


def curves(series: list[Series]) -> list[Curve]:
    found = []
    for family in grouped(series, _workload).values():
        for alike in grouped(points_of(family), lambda one: one.is_open_loop).values():
            params = _load_params(alike, family)
            found += [Curve(group, params) for group in _servers(alike, params)]
    return found


def of_fixed_work(series: list[Series]) -> list[Series]:
    """Those that their time and energy describe: not under load, nor meant to be."""
    served = {_workload(one) for one in series if one.load}
    return [one for one in series if not one.load and (one.counted or _workload(one) not in served)]


def has_client(series: Series) -> bool:
    """Whether a command of the spec's, and not a load, was its server's client."""
    return not series.load and any("startup_s" in t.record["metrics"] for t in series.counted[:1])


def _workload(series: Series) -> object:
    return series.host, series.case["workload"], series.case["task"]


def _servers(points: list[Point], params: list[str]) -> list[list[Point]]:
    groups = grouped(points, lambda one: (one.series.setting(params), one.work)).values()
    return [sorted(group, key=lambda one: one.level) for group in groups]


def _is_level(name: str, points: list[Point]) -> bool:
    return all(one.series.params.get(name) in (one.level, f"{one.level:g}") for one in points)


def _load_params(points: list[Point], family: list[Series]) -> list[str]:
    """The parameter along which the load changes, then those that an `include` ties to it."""
    first = family[0]
    cases = (c for c in first.host.run.record["cases"] if c["workload"] == first.case["workload"])
    planned = [*(case["params"] for case in cases), *(one.params for one in family)]
    varying = varying_params(planned)

    def follows(other: str, name: str) -> bool:
        pairs = {(repr(own.get(name, ...)), repr(own.get(other, ...))) for own in planned}
        return len(pairs) == len(dict(pairs))

    choices = []
    for name in varying:
        names = [name, *(other for other in varying if other != name and follows(other, name))]
        groups = _servers(points, names)
        distinct = all(len({one.level for one in group}) == len(group) for group in groups)
        if distinct and (len(groups) < len(points) or _is_level(name, points)):
            choices.append((not _is_level(name, points), name in WORKER_PARAMS, len(groups), names))
    return min(choices)[-1] if choices else []


def like_work(found: list[Curve]) -> list[list[Point]]:
    """The settings that compete: those of one workload on one host, with the same work."""
    points = (one for curve in found for one in curve.points)
    return list(grouped(points, lambda one: (_workload(one.series), one.work)).values())


def least_energy(points: list[Point], too_slow: Collection[Series] = ()) -> list[LeastEnergy]:
    """One by the node's energy, if all have it; else one for each kind of energy that they have."""
    slow = [one for one in points if one.qualifies and one.series in too_slow]
    able = [one for one in points if one.qualifies and one not in slow]
    keys = {one.series: Key(one.series.judged.energy) for one in able}
    is_metered = any(one.has_node_meter for one in keys)
    gap = node_gap(keys) if is_metered else None

    def kind(point: Point) -> tuple[bool, str] | None:
        """Whether it goes by the node's energy, and what that or its total covers."""
        series, key = point.series, keys[point.series]
        if key in series.summaries and (gap or not is_metered):
            return False, series.covers(key)
        return None if node_gap({series: key}) else (True, series.covers(node_key(key)))

    found = []
    for same, alike in grouped(able, kind).items():
        if same:
            key = Key(judged_in_common(alike).energy)
            key = node_key(key) if same[0] else key
            left_out = [one for one in able if one not in alike]
            why = None if same[0] else gap
            found.append(LeastEnergy(key, *_ranked(alike, key), left_out, slow, why))
    return found


def _ranked(points: list[Point], key: Key) -> tuple[list[Point], list[Point]]:
    """With those that tie with the best."""
    having = (one for one in points if key in one.series.summaries)
    best, *others = ranked = sorted(having, key=lambda one: one.series.summaries[key].mean)
    tests = {one: found for one in others if (found := contrast(best.series, one.series, key))}
    correct(list(tests.values()))
    return ranked, [one for one, found in tests.items() if not found.significant]
