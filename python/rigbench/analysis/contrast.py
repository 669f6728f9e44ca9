"""One quantity of two series, side by side, and only where it means the same in both."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import fsum

from rigbench.analysis.quantities import ENERGY, energy_key, is_net_energy
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import (
    Difference,
    SharedError,
    difference,
    geometric_difference,
    holm,
    significant,
)
from rigbench.model.serving import BY_REQUEST, BY_TOKEN
from rigbench.store.values import Key

# A smaller difference of time or energy is no finding, however sure it is.
LEAST_DIFFERENCE = 0.03
# With fewer rounds, pairing costs more degrees of freedom than it saves noise.
_LEAST_PAIRS = 5

Rounds = dict[int, float]  # A value for each repetition.
Errors = tuple[SharedError | None, SharedError | None]


@dataclass(eq=False)
class Contrast:
    base: Series
    new: Series
    key: Key
    rounds: tuple[Rounds, Rounds]
    difference: Difference
    shared_parts: tuple[str, ...]  # Given when the energies were cut down to these parts.
    paired: bool
    new_key: Key  # Differs from `key` where the two name their work phases differently.
    errors: Errors
    p: float | None = None  # Corrected, by `correct`.
    geometric: bool = False  # Whether its means are.

    @property
    def counts(self) -> tuple[int, int]:
        return len(self.rounds[0]), len(self.rounds[1])

    @property
    def significant(self) -> bool:
        return significant(self.p)

    def reversed(self) -> Contrast:
        turned = self.difference.reversed()
        sides = replace(self, base=self.new, new=self.base, key=self.new_key, new_key=self.key)
        return replace(sides, rounds=self.rounds[::-1], errors=self.errors[::-1], difference=turned)

    def without(self, base_out: set[int], new_out: set[int]) -> Contrast:
        """Tested again without these repetitions: paired still, if enough whole rounds are left."""
        paired = self.paired and self.counts[0] - len(base_out | new_out) >= _LEAST_PAIRS
        if paired:
            base_out = new_out = base_out | new_out
        before, after = (
            {round_: value for round_, value in side.items() if round_ not in out}
            for side, out in zip(self.rounds, (base_out, new_out))
        )
        found = _tested((before, after), paired, self.key, self.errors)
        return replace(self, rounds=(before, after), paired=paired, difference=found, p=None)

    def on_logarithms(self) -> Contrast | None:
        """Tested again, so that a long tail counts for less. None unless all are positive."""
        sides = _in_order(self.rounds)
        if is_net_energy(self.key) or min(map(min, sides)) <= 0:
            return None
        found = geometric_difference(*sides, paired=self.paired)
        return replace(self, difference=found, geometric=True, p=None)


def contrast(
    base: Series, new: Series, key: Key, new_key: Key | None = None, *, interleaved: bool = False
) -> Contrast | None:
    """None if a side lacks the quantity, or the two are not alike.

    Interleaved series are paired round by round, which cancels the host's drift.
    """
    units = base.metric(key).unit, new.metric(key).unit
    if all(units) and units[0] != units[1]:  # As where one spec has ms, and the other s.
        return None
    new_key = new_key or key
    both = ((base, key), (new, new_key))
    shared: tuple[str, ...] = ()
    if base.covers(key) != new.covers(key):
        shared = shared_parts(base, new)
        per_item = base.load and key.name in (BY_TOKEN.energy, BY_REQUEST.energy)
        if not shared or not (per_item or key.name == ENERGY.name):
            return None
        before, after = (_energy_of(series, shared, own) for series, own in both)
    else:
        before, after = (series.by_repetition.get(own, {}) for series, own in both)
    if not before or not after:
        return None
    paired = interleaved and before.keys() == after.keys() and len(before) >= _LEAST_PAIRS
    errors = base.shared_error(key), new.shared_error(new_key)
    found = _tested((before, after), paired, key, errors)
    return Contrast(base, new, key, (before, after), found, shared, paired, new_key, errors)


def shared_parts(base: Series, new: Series) -> tuple[str, ...]:
    """Those that both totals add up, and that cover the same hardware in both."""
    both = (part for part in base.energy_parts if part in new.energy_parts)
    return tuple(p for p in both if base.covers(energy_key(p)) == new.covers(energy_key(p)))


def _tested(rounds: tuple[Rounds, Rounds], paired: bool, key: Key, errors: Errors) -> Difference:
    return difference(*_in_order(rounds), paired=paired, signed=is_net_energy(key), errors=errors)


def _in_order(rounds: tuple[Rounds, Rounds]) -> list[list[float]]:
    """Each side's values by round, so that paired ones line up."""
    return [[values[round_] for round_ in sorted(values)] for values in rounds]


def correct(family: list[Contrast]) -> None:
    for member, p in zip(family, holm([member.difference.p for member in family])):
        member.p = p


def _energy_of(series: Series, parts: tuple[str, ...], key: Key) -> dict[int, float]:
    """Those parts' share of the energy, or of the energy per item."""
    columns = [series.by_repetition.get(energy_key(part, key.phase), {}) for part in parts]
    whole = (round_ for round_ in columns[0] if all(round_ in column for column in columns))
    joules = {round_: fsum(column[round_] for column in columns) for round_ in whole}
    if key.name == ENERGY.name:
        return joules
    each, total = (series.by_repetition.get(one, {}) for one in (key, ENERGY))
    return {at: each[at] * joules[at] / total[at] for at in joules if at in each and total.get(at)}
