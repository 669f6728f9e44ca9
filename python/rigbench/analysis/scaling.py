"""Speed-up and efficiency over the number of GPUs or processes."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.cases import varying_params
from rigbench.analysis.comparisons import alike_but_for
from rigbench.analysis.loads import (
    deciding_keys,
    demand,
    fell_behind,
    judged_by,
    same_load,
    shedding,
)
from rigbench.analysis.quantities import WALL, quantity
from rigbench.analysis.series import Series
from rigbench.analysis.spans import rate_keys, spans_of, unequal_count
from rigbench.analysis.statistics import Difference, Interval, difference
from rigbench.store.values import Key

WORKER_PARAMS = ("gpus", "processes")


@dataclass(frozen=True)
class Step:
    series: Series
    key: Key  # What speed was judged by.
    workers: float
    speedup: float  # Over the first step, or over its `bases`.
    ci95: Interval | None
    ideal: float
    # The rest is given over nodes.
    bases: tuple[Series, ...] = ()  # The smallest case, wherever it ran on this job's members.
    energy_key: Key | None = None
    energy: Difference | None = None  # From the bases', where all cover the same parts.
    same_hardware: bool = True

    @property
    def efficiency(self) -> float:
        return self.speedup / self.ideal


@dataclass(frozen=True)
class Scaling:
    param: str
    steps: list[Step]
    over_nodes: bool = False  # Several steps may then have the same number of workers.


def scalings(series: list[Series]) -> list[Scaling]:
    found = []
    for group in alike_but_for([one for one in series if one.counted], WORKER_PARAMS):
        varying = varying_params([one.params for one in group])
        for param in (name for name in WORKER_PARAMS if name in varying):
            members = [one for one in group if worker_count(one, param) > 0]
            if scaling := _scaling(param, members):
                found.append(scaling)
                break
    return found


def worker_count(series: Series, param: str) -> float:
    try:
        return int(str(series.params.get(param)))
    except ValueError:  # Such as `all`.
        return 0


def _scaling(param: str, members: list[Series]) -> Scaling | None:
    if len(members) < 2 or len({worker_count(one, param) for one in members}) < len(members):
        return None
    first, *others = members = sorted(members, key=lambda one: worker_count(one, param))
    loaded = any(one.load for one in members)
    if not (keys := _load_keys(param, members) if loaded else speed_keys(members)):
        return None
    least = worker_count(first, param)
    steps = [Step(first, keys[first], least, 1.0, None, 1.0)]
    for one in others:
        sides = first.values(keys[first]), one.values(keys[one])
        is_rate = quantity(keys[one]).better == "higher"
        gain = difference(*sides) if is_rate else difference(*reversed(sides))
        workers = worker_count(one, param)
        speedup = gain.new_mean / gain.base_mean
        steps.append(Step(one, keys[one], workers, speedup, gain.ci95, workers / least))
    return Scaling(param, steps)


def _load_keys(param: str, members: list[Series]) -> dict[Series, Key]:
    """The load must be the same, or have as many users for each worker."""

    def for_each_worker(one: Series) -> str:
        users = one.load and one.load["concurrency"]
        return repr({**demand(one), "concurrency": users and users / worker_count(one, param)})

    behind = set(map(fell_behind, members))
    if not same_load(members) and len(set(map(for_each_worker, members))) > 1:
        return {}
    if len(behind) > 1 or shedding(members):  # The ratio would measure a queue, or the failures.
        return {}
    keys = [Key(judged_by(members).throughput)] if all(behind) else deciding_keys(members)[:1]
    usable = (key for key in keys if all(min(one.values(key), default=0) > 0 for one in members))
    return {one: key for key in usable for one in members}


def speed_keys(members: list[Series], *, reported: bool = True) -> dict[Series, Key]:
    """Where the work grows with the workers, times are no measure of speed."""
    spans, rate = spans_of(members), members[0].rate
    timed = not unequal_count(spans, fixed=True)
    names = [*([rate.name] if rate else []), *(["seconds_per_batch"] if timed else [])]
    names = names if reported else []
    choices = [{one: key for one in members if (key := one.of_work(name))} for name in names]
    choices.append(rate_keys(spans))
    if timed:
        choices.append({one: Key(WALL.name, span) for one, span in spans.items()})
    for keys in choices:
        if all(one in keys and min(one.values(keys[one]), default=0) > 0 for one in members):
            return keys
    return {}
