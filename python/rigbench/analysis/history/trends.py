"""A trend: one metric of one case on one host, with a value from each run that measured it."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import NamedTuple

from rigbench.analysis.cases import case_labels, grouped
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.history import keys
from rigbench.analysis.history.alarms import Alarms
from rigbench.analysis.history.change_points import ChangePoint, Segmentation
from rigbench.analysis.history.results import PastRun, Result, statistics_of
from rigbench.analysis.limits import Limit
from rigbench.analysis.quantities import RATES, quantity, split_statistic
from rigbench.errors import InputError
from rigbench.model.metrics import Metric
from rigbench.model.records import Case, MetricMeaning
from rigbench.model.same_host import hardware_class
from rigbench.store.values import Key


class Place(NamedTuple):
    label: str  # Of a case, and of no other.
    host: str


class Point(NamedTuple):
    run: PastRun
    result: Result
    value: float


@dataclass(eq=False)
class Trend:
    case: str
    label: str  # Of the case.
    host: str
    key: Key
    covers: str  # Empty unless it is an energy.
    conditions: str
    metric: Metric
    least: float
    points: list[Point] = field(default_factory=list)
    cases: Counter[PastRun] = field(default_factory=Counter)  # How many each run followed in all.

    @property
    def place(self) -> Place:
        return Place(self.label, self.host)

    @cached_property
    def values(self) -> list[float]:
        return [point.value for point in self.points]

    @cached_property
    def alarms(self) -> Alarms:
        return Alarms(self.values, self.least, [self.cases[point.run] for point in self.points])

    @property
    def segmentation(self) -> Segmentation:
        return self.alarms.segmentation(len(self.points))

    def is_worse(self, change: ChangePoint) -> bool | None:
        """None where nothing says which way is better."""
        return change.rose == (self.metric.better == "lower") if self.metric.better else None


_Found = tuple[PastRun, Result]


def trends_of(runs: Sequence[PastRun], named: Sequence[Limit], by_hardware: bool) -> list[Trend]:
    """`runs` are in order of time. Without `named` metrics, each case has its defaults."""
    found = [(run, result) for run in runs for result in run.results]
    cases = {result["case"]: result for _, result in found}
    labels = case_labels([_case(result) for result in cases.values()])
    shared = grouped(labels, labels.__getitem__)
    labels = {case: label if len(shared[label]) == 1 else case for case, label in labels.items()}
    groups = grouped(found, lambda one: (one[1]["case"], _host(*one, by_hardware)))
    trends = [
        trend
        for (case, host), group in groups.items()
        for trend in _of_case(labels[case], host, group, named)
    ]
    followed = {(point.run, trend.place) for trend in trends for point in trend.points}
    cases_by_run = Counter(run for run, _ in followed)
    for trend in trends:
        trend.cases = cases_by_run
    for limit in named:
        if found and not any(_has(result, limit.metric) for _, result in reversed(found)):
            raise _unknown(limit.metric, list(cases.values()))
    return trends


def _case(result: Result) -> Case:
    return Case(
        case=result["case"],
        workload=result["workload"],
        task=result["task"],
        params=result["params"],
        metrics={},
    )


def _host(run: PastRun, result: Result, by_hardware: bool) -> str:
    """A host whose hardware is not known keeps its name."""
    names = []
    for member in run.members(result["host"]) if by_hardware else ():
        if not (facts := run.hosts.get(member)) or not hardware_class(facts):
            return result["host"]
        hardware = facts["hardware"]
        cores = f"{hardware['cpu_cores']} cores" if hardware.get("cpu_cores") else ""
        gpus = grouped(hardware.get("gpus", ()), lambda gpu: str(gpu.get("name")))
        cards = sorted(f"{len(alike)} × {name}" for name, alike in gpus.items())
        names.append(", ".join(filter(None, [hardware["cpu_model"], cores, *cards])))
    return " + ".join(sorted(names)) or result["host"]


def _of_case(label: str, host: str, group: list[_Found], named: Sequence[Limit]) -> list[Trend]:
    trends: dict[tuple[Key, str, str], Trend] = {}
    for (run, result), followed in zip(group, _followed(group, named)):
        for key, limit in followed.items():
            if not (found := statistics_of(result, key)):
                continue
            stated = _stated(run, result["case"], key)
            covers = "" if key.reported else result.get("covers", {}).get(key.name, "")
            identity = key, covers, keys.conditions(result, key, stated["unit"] if stated else None)
            metric = _metric(key, stated, limit)
            if identity not in trends:
                least = LEAST_DIFFERENCE if not limit or limit.share is None else limit.share
                trends[identity] = Trend(result["case"], label, host, *identity, metric, least)
            trends[identity].metric = metric  # The newest spec says which way is better.
            trends[identity].points.append(Point(run, result, found["mean"]))
    for trend in trends.values():
        # Hosts of like hardware may have shared a run.
        by_run = grouped(trend.points, lambda point: point.run).values()
        trend.points = [on[0]._replace(value=median(p.value for p in on)) for on in by_run]
    return list(trends.values())


def _followed(group: list[_Found], named: Sequence[Limit]) -> Iterator[dict[Key, Limit | None]]:
    results = [result for _, result in group]
    if named:
        for result in results:
            yield {key: one for one in named if (key := keys.named_key(result, one.metric))}
        return
    cases = (run.cases.get(result["case"]) for run, result in group)
    stated = {name: one for case in cases if case for name, one in case["metrics"].items()}
    names = [name for name, meaning in stated.items() if meaning["better"]]
    rates = [name for name in RATES if name not in names]
    for result, defaults in zip(results, keys.default_keys(results)):
        own = [keys.reported_key(result, name) for name in names]
        own += [keys.reported_rate(result, name) for name in rates]
        yield dict.fromkeys([*defaults, *filter(None, own)])


def _stated(run: PastRun, case: str, key: Key) -> MetricMeaning | None:
    if not key.reported or case not in run.cases:
        return None
    stated = run.cases[case]["metrics"]
    return stated.get(key.name) or stated.get(split_statistic(key.name)[0])


def _metric(key: Key, stated: MetricMeaning | None, limit: Limit | None) -> Metric:
    metric = quantity(key, stated)
    if not limit or not limit.better:
        return metric
    if metric.better not in (None, limit.better):
        raise InputError(f"--metric {limit.metric}: {metric.better} is better, so drop the sign")
    return metric._replace(better=limit.better)


def _has(result: Result, name: str) -> bool:
    key = keys.named_key(result, name)
    return bool(key and statistics_of(result, key))


def _unknown(name: str, results: list[Result]) -> InputError:
    names = {
        str(Key(known, phase))
        for result in results
        for phase, span in {"": result, **result["phases"]}.items()
        for known, found in (span["metrics"] | span["reported"]).items()
        if found
    }
    near = difflib.get_close_matches(name, sorted(names), n=1, cutoff=0.8)
    fix = f"did you mean {near[0]}?" if near else "name a column of trials.csv that has numbers"
    return InputError(f"--metric {name}: no run has a value of it; {fix}")
