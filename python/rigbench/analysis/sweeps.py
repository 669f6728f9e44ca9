"""The best of several settings for the same work, and the front of time against energy."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean

from rigbench.analysis.cases import grouped, params_text, varying_params
from rigbench.analysis.comparisons import WORK_PARAMS
from rigbench.analysis.contrast import contrast, correct
from rigbench.analysis.loads import by_load, deciding_keys, has_throughput, judged_by
from rigbench.analysis.node_energy import NodeGap, node_gap
from rigbench.analysis.quantities import ENERGY, WALL, derived_rate, node_key, quantity
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series
from rigbench.analysis.serving import Point, points_of
from rigbench.analysis.spans import Spans, per_item, spans_of, unequal_count
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import CLOCK_NOT_HELD, CLOCK_UNREAD, LOCKED_CLOCK, MEAN_CLOCK, PER_COUNT
from rigbench.store.values import Key

ENERGY_DELAY = Key("energy_delay_js")
_TUNING_PARAMS = ("gpu_power_limit", "gpu_clock", "governor")
_SAME_TIME = 1.1
_SAME_CLOCK = 0.97


@dataclass(frozen=True)
class Best:
    series: Series
    ties: list[Series]  # Not significantly worse.


@dataclass(frozen=True)
class Sweep:
    params: list[str]
    tunes_host: bool
    spans: Spans  # The settings, each with what was judged.
    item: str | None  # Where they did unequal work: samples or tokens, for each of which it counts.
    best: dict[Key, Best]  # By wall time, and by energy and energy-delay where all have them.
    front: list[Series]  # Nothing else is both faster and cheaper. Fastest first.
    under_load: dict[Key, Key] = field(default_factory=dict)  # What stands for time and energy.
    unfit: list[Point] = field(default_factory=list)  # They did not serve the load.
    by_node: bool = False  # Its energies are the whole machine's, and not the parts' total.
    node_gap: NodeGap | None = None  # Why not, although a setting has a node meter.

    @property
    def max_slowdown(self) -> float | None:
        return _max_slowdown(self.members[0])

    @property
    def too_slow(self) -> list[Series]:
        """The candidates that `max_slowdown` rules out."""
        if (most := self.max_slowdown) is None or not self.candidates:
            return []
        times = {one: self.cost(one, WALL) for one in self.candidates}
        bound = (1 + most) * min(times.values())
        return [
            one for one, time in times.items() if time > bound and not math.isclose(time, bound)
        ]

    @property
    def allowed(self) -> list[Series]:
        too_slow = self.too_slow
        return [one for one in self.candidates if one not in too_slow]

    def cheapest(self, among: list[Series]) -> Series:
        return min(among, key=lambda one: self.cost(one, ENERGY))

    def is_alike(self, total: Key) -> bool:
        """Whether every setting has this figure, and it covers the same in all."""
        keys = {one: self.key(one, total) for one in self.members}
        covered = {one.covers(key) for one, key in keys.items()}
        return len(covered) == 1 and all(key in one.by_repetition for one, key in keys.items())

    @property
    def members(self) -> list[Series]:
        return list(self.spans)

    @property
    def candidates(self) -> list[Series]:
        unfit = {one.series for one in self.unfit}
        return [one for one in self.members if one not in unfit]

    def key(self, series: Series, total: Key) -> Key:
        """What stands for the total time, energy or energy-delay product of a setting."""
        span = self.spans[series]
        if self.under_load:
            key = self.under_load[total]
        elif self.item:
            key = (
                derived_rate(self.item, span) if total == WALL else Key(PER_COUNT[self.item], span)
            )
        else:
            key = Key(total.name, span)
        return node_key(key) if self.by_node and total != WALL else key

    def summary(self, series: Series, total: Key) -> Summary:
        return series.summaries[self.key(series, total)]

    def cost(self, series: Series, total: Key) -> float:
        """The lower the better: for unequal work, the time and energy of one item."""
        mean = self.summary(series, total).mean
        is_rate = quantity(self.key(series, total)).better == "higher"
        return (1 / mean if mean else math.inf) if is_rate else mean

    def setting(self, series: Series) -> str:
        own = {name: series.params[name] for name in self.params if name in series.params}
        return params_text(own) or f"{' and '.join(self.params)} unset"


def sweeps(series: list[Series]) -> list[Sweep]:
    """Over a workload's tuning; failing that, over its matrix, if that has energies to trade."""
    tried = [one for one in series if _has_speed(one) or points_of([one])]
    found = []
    for family in (same for cases in grouped(tried, _work).values() for same in by_load(cases)):
        varying = varying_params([one.params for one in family])
        least = 3 if _max_slowdown(family[0]) is None else 2  # A bound asks for a best setting.
        if tuning := [name for name in varying if _tunes(name, family)]:
            groups = grouped(family, partial(Series.setting, ignored=tuning)).values()
            swept = (group for group in groups if len(group) > 1 and any(map(_has_speed, group)))
            found += [_sweep(tuning, True, group) for group in swept]
        elif sum(map(_has_speed, family)) >= least and not unequal_count(
            spans_of(family), fixed=True
        ):
            sweep = _sweep(varying, False, family)
            found += [sweep] if sweep.front else []
    return sorted(found, key=lambda sweep: not sweep.tunes_host)


def has_doubtful_clock(series: Series) -> bool:
    flags = {flag for trial in series.counted for flag in trial.record["flags"]}
    return bool(flags & {CLOCK_NOT_HELD, CLOCK_UNREAD})


def limited_clock_mhz(series: Series) -> float | None:
    """The mean clock, if that was well below the lock, as it is at the power limit."""
    of_devices = (d["metrics"] for trial in series.counted for d in trial.record["devices"])
    pairs = [(metrics.get(MEAN_CLOCK), metrics.get(LOCKED_CLOCK)) for metrics in of_devices]
    read = [(mean, locked) for mean, locked in pairs if mean and locked]
    if read and fmean(mean / locked for mean, locked in read) < _SAME_CLOCK:
        return fmean(mean for mean, _ in read)
    return None


def _work(series: Series) -> tuple[object, ...]:
    """Only cases that do the same work compete: a model is no setting."""
    named = (repr(series.params.get(name)) for name in WORK_PARAMS)
    return series.host, series.case["workload"], series.case["task"], *named


def _max_slowdown(series: Series) -> float | None:
    return series.host.run.record["spec"].get("max_slowdown")


def _has_speed(series: Series) -> bool:
    return has_throughput(series) if series.load else WALL in series.by_repetition


def _tunes(name: str, family: list[Series]) -> bool:
    """By its name, or because the settings that were recorded change with it."""
    if name in _TUNING_PARAMS or name in WORKER_PARAMS:
        return name in _TUNING_PARAMS
    return any(
        len({repr(one.counted[0].record.get("tuning")) for one in group if one.counted}) > 1
        for group in grouped(family, lambda one: one.setting([name])).values()
    )


def _sweep(params: list[str], tunes_host: bool, tried: list[Series]) -> Sweep:
    members = list(filter(_has_speed, tried))
    spans = spans_of(members)
    if members[0].load:
        judged = judged_by(members)
        speed = next(iter(deciding_keys(members)), Key(judged.throughput))
        keys = {WALL: speed, ENERGY: Key(judged.energy)}
        unfit = [one for one in points_of(tried) if not one.qualifies]
        sweep = Sweep(params, tunes_host, spans, None, {}, [], keys, unfit)
        return _ranked(sweep, [ENERGY, WALL])
    # A matrix may change how much work reaches a goal, as with optimisers: there totals count.
    # In a workload that runs for a fixed time they never do, as the slowest would look cheapest.
    times = [one.summaries[Key(WALL.name, span)].mean for one, span in spans.items()]
    by_item = (tunes_host or max(times) < _SAME_TIME * min(times)) and unequal_count(spans)
    spans, item = per_item(spans) if by_item else (spans, None)
    sweep = Sweep(params, tunes_host, spans, item, {}, [])
    return _ranked(sweep, [ENERGY, WALL] if item else [ENERGY, WALL, ENERGY_DELAY])


def _ranked(sweep: Sweep, wanted: list[Key]) -> Sweep:
    members = sweep.members
    if any(one.has_node_meter for one in members):
        gap = node_gap({one: sweep.key(one, ENERGY) for one in members})
        sweep = replace(sweep, by_node=not gap, node_gap=gap)
    alike = all(map(sweep.is_alike, wanted))
    if sweep.candidates:
        sweep.best.update((key, _best(sweep, key)) for key in (wanted if alike else [WALL]))
    if alike:
        costs = {one: (sweep.cost(one, WALL), sweep.cost(one, ENERGY)) for one in members}
        for one in sorted(members, key=costs.__getitem__):
            if not sweep.front or costs[one][1] < costs[sweep.front[-1]][1]:
                sweep.front.append(one)
    return sweep


def _best(sweep: Sweep, total: Key) -> Best:
    among = sweep.allowed if total == ENERGY else sweep.candidates
    winner, *others = sorted(among, key=lambda one: sweep.cost(one, total))
    key = sweep.key(winner, total)
    family = [c for one in others if (c := contrast(winner, one, key, sweep.key(one, total)))]
    correct(family)
    return Best(winner, [found.new for found in family if not found.significant])
