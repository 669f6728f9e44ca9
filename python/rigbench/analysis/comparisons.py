"""Which series answer a question together: the values of a parameter, or the hosts."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import combinations

from rigbench.analysis.contrast import Contrast, contrast, correct
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series, grouped, value_text, varying_params
from rigbench.results.values import WORK, Key

# A study's sizes are different experiments.
SIZE = "size"
_MOST_FOR_ALL_PAIRS = 4
_SPEAK_FOR_THEMSELVES = ("framework", "model")


@dataclass(frozen=True)
class Question:
    """What differs between the series that are compared."""

    name: str
    is_param: bool = True

    def side(self, series: Series) -> str:
        if self.is_param:
            value = value_text(series.params[self.name])
            return value if self.name in _SPEAK_FOR_THEMSELVES else f"{self.name}={value}"
        return series.site.label if self == HOSTS else series.label


HOSTS = Question("host", is_param=False)
WORKLOADS = Question("workload", is_param=False)


def compare_all(series: list[Series]) -> dict[Question, list[Contrast]]:
    """Each question's tests are corrected together."""
    series = [one for one in series if one.counted]
    groups = {
        Question(name): alike_but_for(series, [name])
        for name in varying_params([one.params for one in series])
        if name != SIZE
    }
    labelled = [one for one in series if one.params.keys() - {SIZE}]
    groups[WORKLOADS] = list(grouped(labelled, lambda one: _setting(one, ())).values())
    groups[HOSTS] = list(grouped(series, lambda one: one.case["case"]).values())

    answers = {}
    for question, members in groups.items():
        family = [found for group in members for found in _contrasts(group)]
        if family:
            correct(family)
            answers[question] = family
    return answers


def alike_but_for(series: list[Series], names: Collection[str]) -> list[list[Series]]:
    """Groups on one host whose task and other parameters agree, across workloads if need be."""

    def values(one: Series) -> str:
        return repr([one.params.get(name) for name in names])

    having = [one for one in series if not one.params.keys().isdisjoint(names)]
    groups = []
    for group in grouped(having, lambda one: _setting(one, names)).values():
        if len(set(map(values, group))) == len(group):
            groups.append(group)
        else:  # The parameters alone do not tell these workloads apart.
            groups += grouped(group, lambda one: one.case["workload"]).values()
    return [group for group in groups if len(group) > 1]


def same_work(one: Series, other: Series) -> bool:
    """False if they were set different numbers of samples or tokens.

    A number that varies between trials is an outcome, as in training to a target accuracy.
    """
    for name in WORK:
        key, other_key = one.reported(name), other.reported(name)
        if key and other_key:
            ours, theirs = one.summaries[key], other.summaries[other_key]
            if not (ours.sd or theirs.sd or math.isclose(ours.mean, theirs.mean, rel_tol=0.01)):
                return False
    return True


def _setting(series: Series, ignored: Collection[str]) -> tuple[object, ...]:
    others = sorted((name, repr(v)) for name, v in series.params.items() if name not in ignored)
    return (series.site, series.case["task"], *others)


def _contrasts(group: list[Series]) -> Iterator[Contrast]:
    few = len(group) <= _MOST_FOR_ALL_PAIRS
    for base, new in combinations(group, 2) if few else ((group[0], one) for one in group[1:]):
        yield from filter(None, (contrast(base, new, key) for key in _telling(base, new)))


def _telling(base: Series, new: Series) -> list[Key]:
    """Totals say little of unequal work, so that is compared by its rate and energy per item."""
    stated = [key for key in base.stated if base.quantity(key).better]
    keys = [base.rate, *stated] if base.rate in stated else [*stated, base.rate]
    if same_work(base, new):
        keys += [WALL, ENERGY]
    else:
        per_item = [Key(name) for name in WORK.values() if Key(name) in base.by_repetition]
        keys += per_item[-1:] if base.rate else [WALL, *per_item[-1:]]
    return list(dict.fromkeys(key for key in keys if key))
