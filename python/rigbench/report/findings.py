"""Comparisons and stragglers in sentences. Each sentence keeps to one span, and names it."""

from __future__ import annotations

from collections import Counter

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import hardware_used
from rigbench.analysis.comparisons import HOSTS, WORKLOADS, Factor, fold, too_few_trials
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import ENERGY, WALL, WHOLE_MACHINE
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.spans import spans_of, unequal_count
from rigbench.report import versions
from rigbench.report.comparisons import (
    MODELS,
    context,
    in_order,
    load_caveat,
    new_is_better,
)
from rigbench.report.document import Finding
from rigbench.report.numbers import amount, capital, count, percent, span_text
from rigbench.report.phrases import evidence, label_of, pair_of, predicate, span_of
from rigbench.report.stragglers import straggler_findings
from rigbench.store.values import Key
from rigbench.text import listed

_MOST_SENTENCES = 4


def comparison_findings(analysis: Analysis) -> list[Finding]:
    """A factor that scaling, a sweep or a straggler already covers gets no second finding."""
    said = [name for sweep in analysis.sweeps if sweep.tunes_host for name in sweep.params]
    for scaling in analysis.scalings:
        said += [scaling.param] if scaling.over_nodes else WORKER_PARAMS
    found = straggler_findings(analysis)
    for factor, family in in_order(analysis):
        if factor == HOSTS and analysis.stragglers:
            unlike = [c for c in family if hardware_used(c.base) != hardware_used(c.new)]
            found += _FactorFindings(analysis, factor).findings(unlike)
        elif factor == MODELS and (found or said):
            continue
        elif not (factor.is_param and factor.name in said):
            found += _FactorFindings(analysis, factor).findings(family)
    return found


class _FactorFindings:
    """The sentences about the tests of one factor."""

    def __init__(self, analysis: Analysis, factor: Factor) -> None:
        self.factor = factor
        self.several_hosts = factor != HOSTS and len(analysis.hosts) > 1
        self.beside = grouped(analysis.beside[factor], pair_of)

    def findings(self, family: list[Contrast]) -> list[Finding]:
        tested = [one for one in family if one.p is not None]
        clear = [one for one in tested if one.significant]
        told = set(map(pair_of, clear))
        open_ = [one for one in tested if pair_of(one) not in told and too_few_trials(one)]
        undecided = [self._too_few(open_)] if open_ else []
        if tested and not clear:
            return undecided or [self._no_difference(tested)]
        # "Times as much" needs two positive amounts.
        pairs = list(grouped(filter(_positive, clear), pair_of).values())
        if len(pairs) <= _MOST_SENTENCES:
            return [*map(self._difference, pairs), *undecided]
        example = self._difference(max(pairs, key=lambda pair: _fold(pair[0])))
        tally = self._tally(tested) or (
            f"By {self.factor.name}, {len(clear):,} of {count(len(tested), 'test')} find a "
            "difference."
        )
        tally += _mixed(tested)
        return [Finding(f"{tally} The largest: {example.claim}", example.evidence), *undecided]

    def _too_few(self, open_: list[Contrast]) -> Finding:
        widest = _widest(open_)
        what, difference = widest.base.metric(widest.key), widest.difference
        new, base = self._sides(widest)
        means = amount(difference.new_mean, what), amount(difference.base_mean, what)
        span = "" if widest.key.reported or widest.base.load else f" of {span_of(widest)}"
        claim = (
            f"Too few trials to tell {new} from {base}{self._where(widest)}: the mean "
            f"{label_of(widest)}{span} is "
            f"{' against '.join(means)}, from {' and '.join(map(str, widest.counts[::-1]))} trials."
        )
        if others := len(set(map(pair_of, open_))) - 1:
            claim += f" The same holds for {count(others, 'other pair')} by {self.factor.name}."
        more = max(5, 2 * min(widest.counts))
        return Finding(f"{claim} Run more, as with -r {more}.{_mixed(open_)}", evidence(widest))

    def _no_difference(self, tested: list[Contrast]) -> Finding:
        phases = [k.phase for one in tested if not one.key.reported for k in (one.key, one.new_key)]
        claim = f"These trials show no significant difference by {self.factor.name}"
        claim += f" in {span_text(*phases)}" if phases and all(phases) else ""
        # Of unequal work, the totals may differ widely although what was tested does not.
        if any(_unequal(one) or one.base.load for one in tested):
            claim += f", in {' or '.join(dict.fromkeys(map(label_of, tested)))}"
        ends = [fold(end) for one in tested for end in one.difference.ci95 or ()]
        if most := max(ends, default=1) - 1:
            claim += f"; one of up to {percent(most)} could be hidden"
        claim += "."
        pairs = dict.fromkeys(map(pair_of, tested))
        whole = [one for pair in pairs for one in self.beside.get(pair, ()) if one.key == WALL]
        if slower := [one for one in whole if one.significant and _positive(one)]:
            widest = _widest(slower)
            new, base = self._sides(widest)
            claim += (
                f" But the whole process of {new} {predicate(widest)} as that of {base}"
                f"{self._where(widest)}{_start_up(widest)}.{_unequal(widest)}"
            )
        tests = capital(count(len(tested), "test"))
        claim += next(filter(None, (load_caveat(pair, self.factor.side) for pair in pairs)), "")
        return Finding(claim + _mixed(tested), f"{tests}; the intervals are under Comparisons.")

    def _tally(self, tested: list[Contrast]) -> str:
        """Where the same two sides are compared in many cases, how often each is better."""
        sides = list(dict.fromkeys(side for one in tested for side in self._sides(one)[::-1]))
        if len(sides) != 2:
            return ""
        scores = []
        by_metric = grouped(
            tested, lambda c: (label_of(c), c.key.reported or bool(c.base.load), not c.key.phase)
        )
        for (label, has_no_span, _), family in by_metric.items():
            better = (c.new if new_is_better(c) else c.base for c in family if c.significant)
            wins = Counter(map(self.factor.side, better))
            first, second = sorted(sides, key=lambda side: -wins[side])
            what = label if has_no_span else f"the {label} of {span_of(*family)}"
            scores.append(
                f"In {what}, {first} is significantly better in {wins[first]} of "
                f"{count(len(family), 'case')} and {second} in {wins[second] or 'none'}."
            )
        return " ".join(scores[:3])

    def _difference(self, clear: list[Contrast]) -> Finding:
        """The first quantity in which two series differ; then their work and their process."""
        beside = [one for one in self.beside.get(pair_of(clear[0]), ()) if _positive(one)]
        told = [clear[0], *(one for one in clear[1:] if not one.key.reported)]
        if (clear[0].difference.ratio or 1) < 1:
            told, beside = ([one.reversed() for one in some] for some in (told, beside))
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
        return Finding(claim + self._caveats(told), " ".join(map(evidence, told)))

    def _caveats(self, told: list[Contrast]) -> str:
        both = told[0].new, told[0].base
        text = ""
        if len(lacking := [one for one in both if not one.span]) == 1:
            text += f" {self.factor.side(lacking[0])} has no work phase, so start-up counts."
        devices = [one.said("device") for one in both]
        if all(devices) and devices[0] != devices[1]:
            text += f" They ran on different devices: {devices[0]} and {devices[1]}."
        return text + _unequal(told[0]) + load_caveat(both, self.factor.side) + _mixed(told)

    def _sides(self, found: Contrast) -> tuple[str, str]:
        return self.factor.side(found.new), self.factor.side(found.base)

    def _where(self, found: Contrast) -> str:
        # Two servers' own names already hold what they share.
        is_named = self.factor == WORKLOADS and found.base.load
        shared = "" if is_named else context(self.factor, found)
        host = f" on {found.base.host.label}" if self.several_hosts else ""
        return (f" for {shared}" if shared else "") + host


def _mixed(family: list[Contrast]) -> str:
    return next(filter(None, (versions.caveat(pair_of(one)) for one in family)), "")


def _unequal(found: Contrast) -> str:
    counted = unequal_count(spans_of(pair_of(found)))
    return f" They did different numbers of {counted}." if counted else ""


def _start_up(found: Contrast) -> str:
    starts = [one.start_up for one in (found.new, found.base)]
    times = [amount(start.mean, found.base.metric(WALL)) for start in starts if start]
    return f"; start-up is {' against '.join(times)}" if all(starts) else ""


def _positive(found: Contrast) -> bool:
    return min(found.difference.base_mean, found.difference.new_mean) > 0


def _fold(found: Contrast) -> float:
    return fold(found.difference.ratio or 0.0)


def _widest(family: list[Contrast]) -> Contrast:
    """The largest difference, turned so that its ratio is above one."""
    found = max(family, key=_fold)
    return found.reversed() if found.difference.new_mean < found.difference.base_mean else found
