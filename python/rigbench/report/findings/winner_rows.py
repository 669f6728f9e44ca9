"""The rows and cells of a table of who wins where."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import HOSTS, Factor, too_few_trials
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.series import Series
from rigbench.analysis.standings import ENERGY_USE, OTHER, SPEED, Lead, Measure, Standing
from rigbench.report import numbers
from rigbench.report.comparisons import shared_label
from rigbench.report.document import ABSENT
from rigbench.report.findings.phrases import (
    caveats,
    is_positive,
    largest_gap,
    pair_of,
    rising,
    size_of,
)
from rigbench.report.numbers import amount, count, distinct, percent
from rigbench.text import listed

MOST_NAMED = 3  # Of places, or of sides, in one phrase.
TOO_FEW = "too few trials"
_WINS = {
    SPEED: ("is {} as fast", "as"),
    ENERGY_USE: ("uses {} less", "than"),
    OTHER: ("is better by {}", "than"),
}
Outcome = tuple[frozenset[str] | None, ...]  # The winners by each measure.


@dataclass(eq=False)
class Row:
    """One group of rivals, on the hosts that agree about its winners."""

    factor: Factor
    standings: list[Standing]
    outcome: Outcome
    is_alone: bool = True  # No other row has its name.

    @cached_property
    def groups(self) -> list[list[Series]]:
        return [group for one in self.standings for group in one.groups]

    @cached_property
    def name(self) -> str:
        group = self.groups[0]
        return (group[0].label if self.factor == HOSTS else shared_label(group)) or "all cases"

    @property
    def hosts(self) -> str:
        labels = [group[0].host.label for group in self.groups]
        return listed(labels) if len(labels) <= MOST_NAMED else count(len(labels), "host")

    @property
    def where(self) -> str:
        return self.name if self.is_alone else f"{self.name} on {self.hosts}"

    @property
    def tests(self) -> list[Contrast]:
        return [test for one in self.standings for test in one.tests]

    @property
    def deciding_tests(self) -> list[Contrast]:
        """Those behind its cells, which may have been made for them alone."""
        leads = (lead for one in self.standings for lead in one.leads.values())
        return [test for lead in leads for test in lead.tests]

    @cached_property
    def sides(self) -> frozenset[str]:
        return frozenset(map(self.factor.short_side, self.groups[0]))

    @property
    def decisive(self) -> list[Series]:
        """The best and its nearest rival, on the first host and in the spec's order."""
        pair = pair_of(next(iter(self.standings[0].leads.values())).tests[0])
        return [one for one in self.groups[0] if one in pair]

    def main(self, kind: str) -> Measure | None:
        return self.standings[0].main(kind)

    def leads(self, measure: Measure | None) -> list[Lead]:
        return [one.leads[measure] for one in self.standings if measure and measure in one.leads]

    def wins(self, measure: Measure | None) -> list[Contrast]:
        return [lead.over for lead in self.leads(measure) if lead.over]

    def winners(self, measure: Measure | None) -> frozenset[str]:
        leads = self.leads(measure)
        return leads[0].winners if leads else frozenset()

    @property
    def trades_off(self) -> bool:
        """Whether the fastest is clearly not the one with the least energy."""
        speed, energy = (self.winners(self.main(kind)) for kind in (SPEED, ENERGY_USE))
        return bool(speed and energy) and speed.isdisjoint(energy)

    @cached_property
    def caveats(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for one in {pair_of(test): test for test in self.tests}.values():
            found = caveats(self.factor, one) | found
        return found

    @property
    def is_pooled(self) -> bool:
        return any(len(one.groups) > 1 for one in self.standings)

    def adds_nothing_to(self, full: Row) -> bool:
        """Whether its hosts lack a side, as after a failure, and show no other winner for that."""
        if self.is_pooled or not self.sides < full.sides:
            return False
        pairs = zip(self.outcome, full.outcome)
        return all(
            not ours or (theirs and (ours & theirs or theirs.isdisjoint(self.sides)))
            for ours, theirs in pairs
        )

    def cell(self, measure: Measure) -> str:
        if not (leads := self.leads(measure)):
            return ABSENT
        if not (wins := self.wins(measure)):
            return _undecided([one for lead in leads for one in lead.level])
        side = self.factor.short_side
        best, *level = self.best_first(measure)
        # Hosts that agree about the winners need not agree about the best of them.
        wins = [one for one in wins if side(one.new) == best]
        beaten = distinct((side(one.base) for one in wins), 1) if len(self.sides) > 2 else ""
        size, interval = lead_of(wins, measure)
        if not size:
            text = f"{best}: {_against(wins[0])}" + (f" for {beaten}" if beaten else "")
        else:
            verb, than = _WINS[measure.kind]
            text = f"{best} {verb.format(size)}{f' {than} {beaten}' if beaten else ''} ({interval})"
        if level:
            text += f"; no clear lead over {listed(level, MOST_NAMED - 1)}"
        return f"but {text}" if self.trades_off and measure == self.main(ENERGY_USE) else text

    def best_first(self, measure: Measure) -> list[str]:
        best = self.factor.short_side(self.wins(measure)[0].new)
        return [best, *sorted(self.winners(measure) - {best})]


def rows_of(factor: Factor, standings: list[Standing], measures: list[Measure]) -> list[Row]:
    def outcome(one: Standing) -> Outcome:
        return tuple(one.leads[at].winners if at in one.leads else None for at in measures)

    agreeing = grouped(standings, lambda one: (one.rivals, outcome(one)))
    every = [Row(factor, some, won) for (_, won), some in agreeing.items()]
    rows = []
    for named in grouped(every, lambda row: row.name).values():
        pooled = [row for row in named if row.is_pooled]
        kept = [row for row in named if not any(row.adds_nothing_to(full) for full in pooled)]
        rows += [replace(row, is_alone=len(kept) == 1) for row in kept]
    return rows


def places(rows: Iterable[Row]) -> str:
    """Only those that are named are worked out, since there may be thousands."""
    every = list(rows)
    named = [row.where for row in every[: MOST_NAMED + 1]]
    return listed(named + [""] * (len(every) - len(named)), MOST_NAMED)


def either(sides: list[str]) -> str:
    """The best is one of these, and none has a clear lead."""
    if len(sides) > MOST_NAMED:
        return f"{sides[0]} or one of {len(sides) - 1:,} others"
    return " or ".join(filter(None, [", ".join(sides[:-1]), sides[-1]]))


def lead_of(wins: list[Contrast], measure: Measure) -> tuple[str, str]:
    """The range of their sizes, and that of their intervals. Empty where a ratio has no meaning."""
    if not all(map(is_positive, wins)):
        return "", ""
    sizes = list(map(size_of, wins))
    ends = [end for one in wins for end in rising(one).difference.ci95 or ()]
    widest = min(sizes + ends), max(sizes + ends)

    def shown(ratio: float, times: str = "") -> str:
        if measure.kind != ENERGY_USE:
            return numbers.ratio(ratio, widest) + times
        # "Times less" has no plain meaning, so a saving is a share of the larger amount.
        decimals = 1 if widest[0] < 1.05 else 0
        return f"{1 - 1 / ratio:.{max(decimals, math.ceil(math.log10(widest[1])) - 1)}%}"

    is_bounded = len(ends) == 2 * len(wins) and widest[0] > 0
    size = " to ".join(dict.fromkeys(shown(end(sizes), "×") for end in (min, max)))
    return size, " to ".join(map(shown, widest)) if is_bounded else "unbounded"


def _against(found: Contrast) -> str:
    means = found.difference.new_mean, found.difference.base_mean
    return " against ".join(amount(mean, found.base.metric(found.key)) for mean in means)


def _undecided(tests: list[Contrast]) -> str:
    if any(map(too_few_trials, tests)):
        return TOO_FEW
    most = largest_gap(tests)
    if any(one.significant for one in tests):
        return f"within {percent(most)}"
    return "no clear difference" + (f" (under {percent(most)})" if most else "")
