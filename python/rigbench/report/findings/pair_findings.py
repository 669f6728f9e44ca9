"""A few comparisons, in sentences. Each sentence keeps to one span, and names it."""

from __future__ import annotations

from itertools import islice

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import (
    HOSTS,
    WORKLOADS,
    Factor,
    is_clear,
    new_is_better,
    too_few_trials,
)
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import ENERGY, WALL, WHOLE_MACHINE
from rigbench.analysis.standings import ENERGY_USE, SPEED, measure_of
from rigbench.report import comparisons, versions
from rigbench.report.comparisons import context, load_caveat
from rigbench.report.document import Finding
from rigbench.report.findings import finding_links
from rigbench.report.findings.phrases import (
    caveats,
    evidence,
    is_positive,
    label_of,
    largest_gap,
    pair_of,
    predicate,
    rising,
    size_of,
    span_of,
    unequal_work,
)
from rigbench.report.findings.ranking import Conclusion, Rank
from rigbench.report.numbers import amount, capital, count, percent, span_text
from rigbench.store.values import Key
from rigbench.text import listed

_MOST_CITED = 24
_MOST_NAMED = 3


class PairFindings:
    """The sentences about the tests of one factor."""

    def __init__(self, analysis: Analysis, factor: Factor) -> None:
        self.analysis, self.factor = analysis, factor
        self.several_hosts = factor != HOSTS and len(analysis.hosts) > 1
        self.beside = grouped(analysis.beside[factor], pair_of)

    def findings(self, family: list[Contrast]) -> list[Conclusion]:
        tested = [one for one in family if one.p is not None]
        clear = grouped(filter(is_clear, tested), pair_of)
        rest = [one for one in tested if pair_of(one) not in clear]
        found = list(map(self._difference, clear.values()))
        if open_ := list(filter(too_few_trials, rest)):
            return [*found, self._too_few(open_)]
        return [*found, self._no_difference(rest, is_all=not clear)] if rest else found

    def largest(self, clear: list[Contrast]) -> Conclusion:
        """Of many pairs that differ, the one that differs most."""
        pairs = grouped(clear, pair_of)
        found = self._difference(pairs[pair_of(max(clear, key=size_of))])
        if len(pairs) == 1:
            return found
        more = f" That is the largest difference of {len(pairs):,} such pairs."
        return found._replace(finding=found.finding._replace(claim=found.finding.claim + more))

    def _conclusion(
        self, rank: Rank, claim: str, figures: str, tests: list[Contrast]
    ) -> Conclusion:
        """`tests` are as the tables have them, not turned round, and the most telling first."""
        first = tests[0]
        to = [comparisons.link(self.analysis, self.factor, tests)]
        to.append(finding_links.trials(first.base, first.key))
        cited = [(self.factor, one) for one in tests[:_MOST_CITED]]
        return Conclusion(rank, Finding(claim, figures, to, pair_of(first)), None, cited)

    def _too_few(self, open_: list[Contrast]) -> Conclusion:
        open_ = sorted(open_, key=size_of, reverse=True)
        widest = rising(open_[0])
        what, difference = widest.base.metric(widest.key), widest.difference
        new, base = self._sides(widest)
        means = amount(difference.new_mean, what), amount(difference.base_mean, what)
        span = "" if widest.key.reported or widest.base.load else f" of {span_of(widest)}"
        counts = " and ".join(map(str, widest.counts[::-1]))
        trials = "" if widest.geometric else f", from {counts} trials"
        claim = (
            f"Too few trials to tell {new} from {base}{self._where(widest)}: the mean "
            f"{label_of(widest)}{span} is {' against '.join(means)}{trials}."
        )
        if others := len(set(map(pair_of, open_))) - 1:
            claim += f" The same holds for {count(others, 'other pair')} by {self.factor.name}."
        least = min(len(one.counted) for one in pair_of(widest))
        claim += f" Run more, as with -r {max(5, 2 * least)}.{_mixed(open_)}"
        return self._conclusion(Rank.UNDECIDED, claim, evidence(widest), open_)

    def _no_difference(self, tested: list[Contrast], *, is_all: bool) -> Conclusion:
        """Of all the factor's pairs, or of the few that no other sentence tells of."""
        pairs = {pair_of(one): one for one in tested}
        between = f"by {self.factor.name}"
        if not is_all:
            named = (" and ".join(self._sides(one)) + self._where(one) for one in pairs.values())
            between = f"between {', or '.join(islice(named, _MOST_NAMED))}"
            between += (
                f", or {count(n, 'other pair')}" if (n := len(pairs) - _MOST_NAMED) > 0 else ""
            )
        phases = [k.phase for one in tested if not one.key.reported for k in (one.key, one.new_key)]
        between += f" in {span_text(*phases)}" if phases and all(phases) else ""
        # Of unequal work, the totals may differ widely although what was tested does not.
        if any(unequal_work(one) or one.base.load for one in tested):
            between += f", in {' or '.join(dict.fromkeys(map(label_of, tested)))}"
        most = largest_gap(tested)
        if any(one.significant for one in tested):
            claim = f"The results {between.replace('between', 'of', 1)} are within {percent(most)}"
            claim += " of each other."
        else:
            claim = f"These trials show no significant difference {between}"
            claim += f"; one of up to {percent(most)} could be hidden." if most else "."
        both_ways = (way for pair in pairs for way in (pair, pair[::-1]))
        whole = [one for pair in both_ways for one in self.beside.get(pair, ()) if one.key == WALL]
        if slower := [one for one in whole if is_clear(one) and is_positive(one)]:
            widest = rising(max(slower, key=size_of))
            new, base = self._sides(widest)
            claim += (
                f" But the whole process of {new} {predicate(widest)} as that of {base}"
                f"{self._where(widest)}{_start_up(widest)}.{unequal_work(widest)}"
            )
        claim += next(filter(None, (load_caveat(pair, self.factor.side) for pair in pairs)), "")
        figures = f"{capital(count(len(tested), 'test'))}; the intervals are under Comparisons."
        return self._conclusion(Rank.NO_DIFFERENCE, claim + _mixed(tested), figures, tested)

    def _difference(self, clear: list[Contrast]) -> Conclusion:
        """The first quantity in which two series differ; then their work and their process."""
        # "Times as much" needs two positive amounts, so the others follow in their own words.
        positive = list(filter(is_positive, clear))
        told = [*positive[:1], *(one for one in positive[1:] if not one.key.reported)]
        apart = [one for one in clear if one not in told and measure_of(one).kind != SPEED]
        beside = list(filter(is_positive, self.beside.get(pair_of(clear[0]), ())))
        if told and (told[0].difference.ratio or 1) < 1:
            told, apart, beside = (
                [one.reversed() for one in some] for some in (told, apart, beside)
            )
        claims = [self._ratios(told, beside)] if told else []
        claims += map(self._means, apart or ([] if told else clear))
        speed, energy = (
            {new_is_better(one) for one in clear if measure_of(one).kind == kind}
            for kind in (SPEED, ENERGY_USE)
        )
        is_reversal = len(speed) == len(energy) == 1 and speed != energy
        claims += ["So the faster one uses more energy."] * is_reversal
        first = (told or clear)[0]
        claim = " ".join(claims) + "".join(caveats(self.factor, first).values())
        figures = " ".join(map(evidence, [*told, *apart] or clear))
        rank = Rank.REVERSALS if is_reversal else Rank.DIFFERENCES
        return self._conclusion(rank, claim, figures, clear)

    def _ratios(self, told: list[Contrast], beside: list[Contrast]) -> str:
        first, *rest = told
        new, base = self._sides(first)
        than = "as" if first.key == Key(WALL.name, first.key.phase) else "of"
        claim = f"{new} {predicate(first)} {than} {base}{self._where(first)}"
        more = [predicate(one) for one in rest]
        if first.key.reported:
            claim += f". In {span_of(rest[0])} it {listed(more)}." if rest else "."
        else:
            claim += f", and {listed(more)}." if rest else "."
            if first.base.phases or first.new.phases:
                claim = f"In {span_of(first)}, {claim}"
        totals = [one for one in beside if one.key in (WALL, ENERGY, WHOLE_MACHINE)]
        # The whole process is mentioned only in addition to the work.
        if totals and any(one.key.phase and not one.key.reported for one in told):
            claim += f" Its whole process {listed([predicate(one) for one in totals])}"
            claim += "" if any(one.significant for one in totals) else " (not significant)"
            claim += f"{_start_up(first)}."
        return claim

    def _means(self, found: Contrast) -> str:
        what, (new, base) = found.base.metric(found.key), self._sides(found)
        ours, theirs = found.difference.new_mean, found.difference.base_mean
        span = "" if found.key.reported or found.base.load else f" of {span_of(found)}"
        return (
            f"The {label_of(found)}{span} is {amount(ours, what)} for {new}, against "
            f"{amount(theirs, what)} for {base}."
        )

    def _sides(self, found: Contrast) -> tuple[str, str]:
        return self.factor.side(found.new), self.factor.side(found.base)

    def _where(self, found: Contrast) -> str:
        # Two servers' own names already hold what they share.
        is_named = self.factor == WORKLOADS and found.base.load
        shared = "" if is_named else context(self.factor, found)
        host = f" on {found.base.host.label}" if self.several_hosts else ""
        host = f" on {found.counts[0]} hosts together" if found.geometric else host
        return (f" for {shared}" if shared else "") + host


def _mixed(family: list[Contrast]) -> str:
    return next(filter(None, (versions.caveat(pair_of(one)) for one in family)), "")


def _start_up(found: Contrast) -> str:
    starts = [one.start_up for one in (found.new, found.base)]
    times = [amount(start.mean, found.base.metric(WALL)) for start in starts if start]
    return f"; start-up is {' against '.join(times)}" if all(starts) else ""
