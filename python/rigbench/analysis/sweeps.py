"""The best of several settings for the same work, and the front of time against energy."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.comparisons import SIZE, same_work
from rigbench.analysis.contrast import contrast, correct
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, grouped, params_text, varying_params
from rigbench.analysis.statistics import Summary
from rigbench.results.values import WORK, Key

ENERGY_DELAY = Key("energy_delay_js")
_TUNING_PARAMS = ("gpu_power_limit", "gpu_clock", "governor")


@dataclass(frozen=True)
class Best:
    series: Series
    ties: list[Series]  # Not significantly worse.


@dataclass(frozen=True)
class Sweep:
    params: list[str]
    tunes_host: bool
    members: list[Series]
    phase: str  # What was judged; "" is the whole trial.
    best: dict[Key, Best]  # By wall time, and by energy and energy-delay where all have them.
    front: list[Series]  # Nothing else is both faster and cheaper. Fastest first.

    def key(self, whole: Key) -> Key:
        return whole._replace(phase=self.phase)

    def summary(self, series: Series, whole: Key) -> Summary:
        return series.summaries[self.key(whole)]

    def setting(self, series: Series) -> str:
        return params_text({name: series.params.get(name) for name in self.params})


def sweeps(series: list[Series]) -> list[Sweep]:
    """Over a workload's tuning; failing that, over its matrix, if that has energies to trade."""
    timed = [one for one in series if WALL in one.by_repetition]
    by_workload = grouped(
        timed, lambda s: (s.site, s.case["workload"], s.case["task"], repr(s.params.get(SIZE)))
    )
    found = []
    for family in by_workload.values():
        varying = varying_params([one.params for one in family])
        if tuning := [name for name in varying if _tunes(name, family)]:
            groups = _varying_only(tuning, family)
            found += [_sweep(tuning, True, group) for group in groups if len(group) > 1]
        elif (
            len(family) > 2
            and _energies_alike(family)
            and all(same_work(family[0], one) for one in family)
        ):
            found.append(_sweep(varying, False, family))
    return sorted(found, key=lambda sweep: not sweep.tunes_host)


def _varying_only(names: list[str], family: list[Series]) -> list[list[Series]]:
    def others(one: Series) -> str:
        return repr(sorted(item for item in one.params.items() if item[0] not in names))

    return list(grouped(family, others).values())


def _tunes(name: str, family: list[Series]) -> bool:
    """By its name, or because the settings that were read back change with it."""
    if name in _TUNING_PARAMS or name in WORKER_PARAMS:
        return name in _TUNING_PARAMS
    return any(
        len({repr(one.counted[0].record.get("tuning")) for one in group}) > 1
        for group in _varying_only([name], family)
    )


def _energies_alike(members: list[Series]) -> bool:
    parts = members[0].energy_parts
    return all(ENERGY_DELAY in one.by_repetition and one.energy_parts == parts for one in members)


def _working_phase(members: list[Series], needed: Key) -> str:
    """The one phase that reported the samples or tokens: it leaves start-up out."""
    phases = {
        key.phase
        for one in members
        for key in one.by_repetition
        if key.reported and key.phase and key.name in WORK
    }
    phase = phases.pop() if len(phases) == 1 else ""
    measured = all(Key(needed.name, phase) in one.by_repetition for one in members)
    return phase if measured else ""


def _sweep(params: list[str], tunes_host: bool, members: list[Series]) -> Sweep:
    judged = (ENERGY, WALL, ENERGY_DELAY) if _energies_alike(members) else (WALL,)
    sweep = Sweep(params, tunes_host, members, _working_phase(members, judged[-1]), {}, [])
    sweep.best.update((key, _best(members, sweep.key(key))) for key in judged)
    if ENERGY in judged:
        costs = {s: (sweep.summary(s, WALL).mean, sweep.summary(s, ENERGY).mean) for s in members}
        for one in sorted(members, key=costs.__getitem__):
            if not sweep.front or costs[one][1] < costs[sweep.front[-1]][1]:
                sweep.front.append(one)
    return sweep


def _best(members: list[Series], key: Key) -> Best:
    winner, *others = sorted(members, key=lambda one: one.summaries[key].mean)
    family = [found for one in others if (found := contrast(winner, one, key))]
    correct(family)
    return Best(winner, [found.new for found in family if not found.significant])
