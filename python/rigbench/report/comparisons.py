"""Comparisons and stragglers, in sentences and in tables."""

from __future__ import annotations

import math

from rigbench.analysis.answers import Answers
from rigbench.analysis.comparisons import HOSTS, WORKLOADS, Question, same_work
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import parts_text
from rigbench.analysis.scaling import WORKER_PARAMS
from rigbench.analysis.series import Series, grouped, params_text
from rigbench.report import numbers
from rigbench.report.document import MOST_ROWS, Column, Section, Table, Text
from rigbench.report.numbers import Scale, capital, count, listed

_MOST_SENTENCES = 3
_HOW_TO_READ = (
    "The ratio is A's mean over B's. p is corrected for all the tests of its table. A12 is the "
    "chance that a trial of A gives a larger value than a trial of B."
)


def findings(answers: Answers) -> list[str]:
    """Questions that have a section of their own are answered there."""
    said = [name for sweep in answers.sweeps if sweep.tunes_host for name in sweep.params]
    said += WORKER_PARAMS if answers.scalings else ()
    found = []
    for question, family in _in_order(answers):
        if not (question.is_param and question.name in said):
            found += _answer(answers, question, family)
    return found


def straggler_findings(answers: Answers) -> list[str]:
    found = []
    for straggler in answers.stragglers:
        worst = straggler.slower[0]
        peer = worst.base.site.label
        differences = [
            f"{change.what} ({change.after}, against {change.before})"
            for change in straggler.differences
        ]
        others = len(straggler.slower) - 1
        found.append(
            f"{straggler.site.label} is a straggler: {worst.new.label} takes {_times(worst)} as "
            f"long as on {peer}, which has the same hardware"
            + (f", and it is slower in {count(others, 'other case')} too. " if others else ". ")
            + (
                f"It differs in {listed(differences)}."
                if differences
                else "No recorded setting differs; look at cooling and other load."
            )
        )
    return found


def section(answers: Answers) -> Section:
    tables = [_table(answers, question, family) for question, family in _in_order(answers)]
    return Section("Comparisons", [Text(_HOW_TO_READ), *tables] if tables else [])


def metric_label(found: Contrast) -> str:
    label = found.base.quantity(found.key).label
    if found.key.phase:
        label += f" in {found.key.phase}"
    return f"{label} ({parts_text(found.shared_parts)} only)" if found.shared_parts else label


def _in_order(answers: Answers) -> list[tuple[Question, list[Contrast]]]:
    """That two models differ in speed is seldom news; that two frameworks do, is."""
    rank = {Question("framework"): -2, HOSTS: -1, Question("model"): 1}
    return sorted(answers.comparisons.items(), key=lambda item: rank.get(item[0], 0))


def _answer(answers: Answers, question: Question, family: list[Contrast]) -> list[str]:
    tested = [one for one in family if one.p is not None and one.difference.ratio]
    if not tested:
        return []
    clear = [one for one in tested if one.significant and one.difference.new_mean > 0]
    if not clear:
        return [
            f"No difference by {question.name} is significant ({count(len(tested), 'test')}); "
            "the intervals show how large a one could have been missed."
        ]
    # One sentence for a pair of series, on the first of its quantities that differs.
    pairs = [same[0] for same in grouped(clear, lambda one: (one.base, one.new)).values()]
    if len(pairs) <= _MOST_SENTENCES:
        energy = [one for one in clear if "energy" in one.key.name and one not in pairs]
        return [_sentence(answers, question, one) for one in clear if one in pairs + energy]
    largest = max(pairs, key=lambda one: abs(math.log(abs(one.difference.ratio or 1))))
    tally = _tally(question, tested) or (
        f"By {question.name}, {len(clear):,} of {count(len(tested), 'test')} find a difference."
    )
    return [f"{tally} The largest: {_sentence(answers, question, largest)}"]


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


def _sentence(answers: Answers, question: Question, found: Contrast) -> str:
    new, base = question.side(found.new), question.side(found.base)
    times = _times(found)
    claim = {
        "wall_s": f"takes {times} as long as",
        "samples_per_second": f"has {times} the throughput of",
    }.get(found.key.name, f"has {times} the {metric_label(found)} of")
    if "energy" in found.key.name and not found.key.reported:
        claim = f"uses {times} the {metric_label(found)} of"
    where = _context(question, found)
    if question != HOSTS and len(answers.sites) > 1:
        where = f"{where} on {found.base.site.label}".strip()
    p = numbers.p_value(found.p)
    interval = found.difference.ci95
    evidence = [
        f"95% interval {numbers.ratio_interval(interval)}" if interval else "",
        f"p {p}" if p.startswith("<") else f"p = {p}",
        f"{found.difference.effect} effect, A12 = {found.difference.a12:.2f}",
    ]
    text = f"{new} {claim} {base}{f' for {where}' if where else ''}"
    return f"{text} ({'; '.join(filter(None, evidence))}).{_caveat(found)}"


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
    task = first.case["task"]
    return f"{'' if task == 'other' else task} {params_text(same)}".strip()


def _table(answers: Answers, question: Question, family: list[Contrast]) -> Table:
    rows = family[:MOST_ROWS]

    def side(series: Series) -> str:
        text = question.side(series)
        return text.removeprefix(f"{question.name}=") if question.is_param else text

    def mean(found: Contrast, value: float) -> str:
        scale = Scale.fitting(found.base.quantity(found.key).unit, [found.difference.base_mean])
        return f"{scale.plain(value, 3)} {scale.unit}".strip()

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
        Column("Metric", [capital(metric_label(one)) for one in rows]),
        Column("Mean of A", [mean(one, one.difference.new_mean) for one in rows], True),
        Column("Mean of B", [mean(one, one.difference.base_mean) for one in rows], True),
        Column("Ratio", [numbers.ratio(one.difference.ratio) for one in rows], True),
        Column("95% interval", [numbers.ratio_interval(o.difference.ci95) for o in rows], True),
        Column("p", [numbers.p_value(one.p) for one in rows], True),
        Column("A12", [f"{one.difference.a12:.2f}" for one in rows], True),
        Column("Verdict", [verdict(one) for one in rows]),
    ]
    title = "Workloads with equal parameters" if question == WORKLOADS else f"By {question.name}"
    return Table(title, columns, "", len(family) - len(rows), folded=len(rows) > 24)
