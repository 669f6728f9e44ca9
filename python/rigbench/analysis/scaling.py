"""Speed-up and efficiency over the number of GPUs or processes."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.comparisons import alike_but_for, same_work
from rigbench.analysis.quantities import WALL
from rigbench.analysis.series import Series, varying_params
from rigbench.analysis.statistics import Interval, difference
from rigbench.results.values import Key

WORKER_PARAMS = ("gpus", "processes")


@dataclass(frozen=True)
class Step:
    series: Series
    workers: float
    speedup: float  # Over the first step.
    ci95: Interval | None
    ideal: float

    @property
    def efficiency(self) -> float:
        return self.speedup / self.ideal


@dataclass(frozen=True)
class Scaling:
    param: str
    key: Key  # What speed was judged by.
    steps: list[Step]


def scalings(series: list[Series]) -> list[Scaling]:
    found = []
    for group in alike_but_for([one for one in series if one.counted], WORKER_PARAMS):
        varying = varying_params([one.params for one in group])
        for param in (name for name in WORKER_PARAMS if name in varying):
            members = [one for one in group if _workers(one, param) > 0]
            if scaling := _scaling(param, members):
                found.append(scaling)
                break
    return found


def _workers(series: Series, param: str) -> float:
    try:
        return int(str(series.params.get(param)))
    except ValueError:  # Such as `all`.
        return 0


def _scaling(param: str, members: list[Series]) -> Scaling | None:
    if len(members) < 2 or len({_workers(one, param) for one in members}) < len(members):
        return None
    first, *others = members = sorted(members, key=lambda one: _workers(one, param))
    for key in (first.rate, first.reported("seconds_per_batch"), WALL):
        if key and all(min(one.values(key), default=0) > 0 for one in members):
            break
    else:
        return None
    if key != first.rate and not all(same_work(first, one) for one in others):
        return None  # Where the work grows with the workers, times are no measure of speed.
    least = _workers(first, param)
    steps = [Step(first, least, 1.0, None, 1.0)]
    for one in others:
        sides = first.values(key), one.values(key)
        gain = difference(*sides) if key == first.rate else difference(*reversed(sides))
        workers = _workers(one, param)
        speedup = gain.new_mean / gain.base_mean
        steps.append(Step(one, workers, speedup, gain.ci95, workers / least))
    return Scaling(param, key, steps)
