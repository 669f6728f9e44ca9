"""Comparisons and stragglers, in sentences and in tables."""

from __future__ import annotations

import math

from rigbench.analysis.answers import Answers
from rigbench.analysis.changes import hardware_of
from rigbench.analysis.comparisons import HOSTS, WORKLOADS, Question, same_work
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import WALL, parts_text
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, grouped, params_text, sums_parts
from rigbench.analysis.stragglers import Straggler
from rigbench.report import numbers
from rigbench.report.document import MOST_ROWS, Column, Finding, Section, Table, Text
from rigbench.report.numbers import Scale, capital, count, listed
from rigbench.report.tables import heading

_MOST_SENTENCES = 4
_MOST_ROWS_IN_ALL = 1_000
_WORTH_MORE_TRIALS = 1.1
_MODELS = Question("model")
_TASKS = {"train": "training", "infer": "inference"}
_HOW_TO_READ = (
    "The ratio is A's mean over B's. p is corrected for all the tests of its table. A12 is the "
    "chance that a trial of A gives a larger value than a trial of B."
)


def findings(answers: Answers) -> list[Finding]:
    """Questions that scaling, a sweep or a straggler answers are not answered again."""
    said = [name for sweep in answers.sweeps if sweep.tunes_host for name in sweep.params]
    said += WORKER_PARAMS if answers.scalings else ()
    slow = {straggler.site for straggler in answers.stragglers}
    found = [_straggler(straggler) for straggler in answers.stragglers]
    for question, family in _in_order(answers):
        if question == HOSTS and slow:
            unlike = [c for c in family if hardware_of(c.base.site) != hardware_of(c.new.site)]
            found += _answer(answers, question, unlike)
        elif question == _MODELS and (found or said):
            continue
        elif not (question.is_param and question.name in said):
            found += _answer(answers, question, family)
    return found


def _straggler(straggler: Straggler) -> Finding:
    worst, *others = straggler.slower
    differences = [
        f"{change.what} ({change.after}, against {change.before})"
        for change in straggler.differences
    ]
    claim = (
        f"{straggler.site.label} is a straggler: {worst.new.label} takes {_times(worst)} as long "
        f"as on {worst.base.site.label}, which has the same hardware"
    )
    if others:
        claim += f", and it is slower in {count(len(others), 'other case')} too"
    if differences:
        claim += f". It differs in {listed(differences)}."
    else:
        claim += ". No recorded setting differs; look at cooling and other load."
    return Finding(claim, _evidence(worst))


def section(answers: Answers) -> Section:
    tables = [_table(answers, question, family) for question, family in _in_order(answers)]
    return Section("Comparisons", [Text(_HOW_TO_READ), *tables] if tables else [])


def metric_label(found: Contrast) -> str:
    label = found.base.quantity(found.key).label
    if found.key.phase:
        label += f" in {found.key.phase}"
    return f"{label} ({parts_text(found.shared_parts)} only)" if found.shared_parts else label


def _metric_heading(found: Contrast) -> str:
    start = heading(found.base, found.key)
    return start + metric_label(found)[len(start) :]


def _in_order(answers: Answers) -> list[tuple[Question, list[Contrast]]]:
    """That two models differ in speed is seldom news; that two frameworks do, is."""
    rank = {Question("framework"): -2, HOSTS: -1, _MODELS: 1}
    return sorted(answers.comparisons.items(), key=lambda item: rank.get(item[0], 0))


def _answer(answers: Answers, question: Question, family: list[Contrast]) -> list[Finding]:
    tested = [one for one in family if one.p is not None]
    clear = [one for one in tested if one.significant]
    if tested and not clear:
        return [_no_difference(question, tested)]
    # "Times as much" needs two positive amounts.
    sayable = [c for c in clear if min(c.difference.base_mean, c.difference.new_mean) > 0]
    pairs = list(grouped(sayable, lambda one: (one.base, one.new)).values())
    if len(pairs) <= _MOST_SENTENCES:
        return [_sentence(answers, question, pair) for pair in pairs]
    largest = max(pairs, key=lambda pair: abs(math.log(pair[0].difference.ratio or 1)))
    example = _sentence(answers, question, largest)
    tally = _tally(question, tested) or (
        f"By {question.name}, {len(clear):,} of {count(len(tested), 'test')} find a difference."
    )
    return [Finding(f"{tally} The largest: {example.claim}", example.evidence)]


def _no_difference(question: Question, tested: list[Contrast]) -> Finding:
    claim = f"These trials show no significant difference by {question.name}."
    ratios = [ratio for one in tested if (ratio := one.difference.ratio) and ratio > 0]
    largest = max((max(ratio, 1 / ratio) for ratio in ratios), default=1)
    if largest > _WORTH_MORE_TRIALS:
        claim += f" Means differ by up to {numbers.ratio(largest)}×; more repetitions would tell."
    tests = capital(count(len(tested), "test"))
    return Finding(claim, f"{tests}; the intervals under Comparisons show what could be hidden.")


def _tally(question: Question, tested: list[Contrast]) -> str:
    """Where two sides meet again and again, who wins how often."""
    sides = list(dict.fromkeys(question.side(s) for one in tested for s in (one.base, one.new)))
    if len(sides) != 2:
        return ""
    scores = []
    for label, family in grouped(tested, metric_label).items():
        wins = dict.fromkeys(sides, 0)
        for one in family:
            if one.significant:
                wins[question.side(one.new if _new_is_better(one) else one.base)] += 1
        first, second = sorted(sides, key=lambda side: -wins[side])
        scores.append(
            f"In {label}, {first} is significantly better in {wins[first]} of "
            f"{count(len(family), 'case')} and {second} in {wins[second] or 'none'}."
        )
    return " ".join(scores[:3])


def _new_is_better(found: Contrast) -> bool:
    higher = found.difference.new_mean > found.difference.base_mean
    return higher == (found.base.quantity(found.key).better == "higher")


def _sentence(answers: Answers, question: Question, pair: list[Contrast]) -> Finding:
    """Of the first quantity in which two series differ, and of their energy."""
    told = [pair[0], *(one for one in pair[1:] if sums_parts(one.key))]
    if (pair[0].difference.ratio or 1) < 1:
        told = [one.reversed() for one in told]
    first = told[0]
    where = _context(question, first)
    if question != HOSTS and len(answers.sites) > 1:
        where = f"{where} on {first.base.site.label}".strip()
    claim = f"{question.side(first.new)} {_claim(first)} {question.side(first.base)}"
    claim += f" for {where}" if where else ""
    for energy in told[1:]:
        claim += f", and uses {_times(energy)} the {metric_label(energy)}"
    return Finding(f"{claim}.{_caveat(first)}", " ".join(map(_evidence, told)))


def _claim(found: Contrast) -> str:
    if found.key == WALL:
        return f"takes {_times(found)} as long as"
    if found.key == found.base.rate:
        return f"has {_times(found)} the throughput of"
    verb = "uses" if sums_parts(found.key) else "has"
    return f"{verb} {_times(found)} the {metric_label(found)} of"


def _evidence(found: Contrast) -> str:
    difference = found.difference
    parts = [
        f"95% interval {numbers.ratio_interval(difference.ci95)}" if difference.ci95 else "",
        numbers.p_clause(found.p),
        f"{difference.effect} effect (A12 = {difference.a12:.2f})",
    ]
    return f"{_metric_heading(found)}: {', '.join(filter(None, parts))}."


def _caveat(found: Contrast) -> str:
    devices = found.new.said("device"), found.base.said("device")
    if all(devices) and devices[0] != devices[1]:
        return f" They ran on different devices: {devices[0]} and {devices[1]}."
    if found.key.name == "wall_s" and not same_work(found.base, found.new):
        return " They did different amounts of work."
    return ""


def _times(found: Contrast) -> str:
    return f"{numbers.ratio(found.difference.ratio)}×"


def _context(question: Question, found: Contrast) -> str:
    return found.base.label if question == HOSTS else shared_label([found.base, found.new])


def shared_label(group: list[Series]) -> str:
    """What a group of series have in common."""
    first = group[0]
    same = {
        name: value
        for name, value in first.params.items()
        if all(one.params.get(name) == value for one in group)
    }
    if all(one.case["workload"] == first.case["workload"] for one in group):
        named = {name: value for name, value in same.items() if f" {name}=" in first.label}
        return f"{first.case['workload']} {params_text(named)}".strip()
    same.pop("size", None)
    words = [str(same.pop(name, "")) for name in ("model", "framework")]
    words += [_TASKS.get(first.case["task"], ""), params_text(same)]
    return " ".join(filter(None, words))


def _table(answers: Answers, question: Question, family: list[Contrast]) -> Table:
    rows = family[: min(MOST_ROWS, _MOST_ROWS_IN_ALL // len(answers.comparisons))]

    def side(series: Series) -> str:
        text = question.side(series)
        return text.removeprefix(f"{question.name}=") if question.is_param else text

    def mean(found: Contrast, value: float) -> str:
        scale = Scale.fitting(found.base.quantity(found.key).unit, [found.difference.base_mean])
        return f"{scale.plain(value, 3)} {scale.unit}".strip()

    def interval(found: Contrast) -> str:
        ends = found.difference.ci95
        if found.p is not None and ends is None:
            return "unbounded"
        signed = min(found.difference.base_mean, found.difference.new_mean) < 0
        return (
            " to ".join(map(numbers.ratio, ends))
            if ends and signed
            else numbers.ratio_interval(ends)
        )

    def verdict(found: Contrast) -> str:
        if found.p is None:
            return "too few trials"
        if not found.significant:
            return "not significant"
        return f"A is {'better' if _new_is_better(found) else 'worse'}"

    several = question != HOSTS and len(answers.sites) > 1
    columns = [
        Column("For", [_context(question, one) for one in rows]),
        Column("Host", [one.base.site.label if several else "" for one in rows]),
        Column("A", [side(one.new) for one in rows]),
        Column("B", [side(one.base) for one in rows]),
        Column("Metric", [_metric_heading(one) for one in rows]),
        Column("Mean of A", [mean(one, one.difference.new_mean) for one in rows], True),
        Column("Mean of B", [mean(one, one.difference.base_mean) for one in rows], True),
        Column("Ratio", [numbers.ratio(one.difference.ratio) for one in rows], True),
        Column("95% interval", [interval(one) for one in rows], True),
        Column("p", [numbers.p_value(one.p) for one in rows], True),
        Column("A12", [f"{one.difference.a12:.2f}" for one in rows], True),
        Column("Verdict", [verdict(one) for one in rows]),
    ]
    title = "Workloads with equal parameters" if question == WORKLOADS else f"By {question.name}"
    return Table(title, columns, "", len(family) - len(rows), folded=len(rows) > 24)
