"""The tables of comparisons."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import params_text
from rigbench.analysis.comparisons import HOSTS, WORKLOADS, Factor, too_few_trials
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import parts_text
from rigbench.analysis.series import Series
from rigbench.report import numbers
from rigbench.report.document import MOST_ROWS, Block, Column, Paragraph, Section, Table
from rigbench.report.numbers import Scale
from rigbench.report.rows import heading

_MOST_ROWS_IN_ALL = 1_000
MODELS = Factor("model")
_TASKS = {"train": "training", "infer": "inference"}
_HOW_TO_READ = (
    "The ratio is A's mean over B's. p is corrected for all the tests of its table. A12 is the "
    "chance that a trial of A gives a larger value than a trial of B."
)


def section(analysis: Analysis) -> Section:
    blocks: list[Block] = []
    for factor, family in in_order(analysis):
        title = "Workloads with equal parameters" if factor == WORKLOADS else f"By {factor.name}"
        blocks.append(_table(analysis, factor, family, title))
        beside = _table(analysis, factor, analysis.beside[factor], f"{title}: the whole process")
        beside.folded = True
        blocks.append(beside)
    return Section("Comparisons", [Paragraph(_HOW_TO_READ), *blocks] if blocks else [])


def in_order(analysis: Analysis) -> list[tuple[Factor, list[Contrast]]]:
    """Frameworks first, and models last: that two models differ in speed is no surprise."""
    rank = {Factor("framework"): -2, HOSTS: -1, MODELS: 1}
    return sorted(analysis.comparisons.items(), key=lambda item: rank.get(item[0], 0))


def metric_heading(found: Contrast) -> str:
    return heading(found.base, found.key) + only_parts(found)


def only_parts(found: Contrast) -> str:
    return f" ({parts_text(found.shared_parts)} only)" if found.shared_parts else ""


def new_is_better(found: Contrast) -> bool:
    higher = found.difference.new_mean > found.difference.base_mean
    return higher == (found.base.metric(found.key).better == "higher")


def context(factor: Factor, found: Contrast) -> str:
    return found.base.label if factor == HOSTS else shared_label([found.base, found.new])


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


def _table(analysis: Analysis, factor: Factor, family: list[Contrast], title: str) -> Table:
    tables = len(analysis.comparisons) + sum(map(bool, analysis.beside.values()))
    rows = family[: min(MOST_ROWS, _MOST_ROWS_IN_ALL // tables)]

    def side(series: Series) -> str:
        text = factor.side(series)
        return text.removeprefix(f"{factor.name}=") if factor.is_param else text

    def mean(found: Contrast, value: float) -> str:
        scale = Scale.fitting(found.base.metric(found.key).unit, [found.difference.base_mean])
        return f"{scale.plain(value, 3)} {scale.unit}".strip()

    def interval(found: Contrast) -> str:
        ends = found.difference.ci95
        if found.p is not None and ends is None:
            return "unbounded"
        return numbers.ratio_interval(ends)

    def span(found: Contrast) -> str:
        phases = " / ".join(dict.fromkeys(filter(None, [found.new_key.phase, found.key.phase])))
        return phases or ("as reported" if found.key.reported else "whole process")

    def verdict(found: Contrast) -> str:
        if too_few_trials(found):
            return "too few trials"
        if not found.significant:
            return "not significant"
        return f"A is {'better' if new_is_better(found) else 'worse'}"

    several = factor != HOSTS and len(analysis.hosts) > 1
    columns = [
        Column("For", [context(factor, one) for one in rows]),
        Column("Host", [one.base.host.label if several else "" for one in rows]),
        Column("A", [side(one.new) for one in rows]),
        Column("B", [side(one.base) for one in rows]),
        Column("Metric", [metric_heading(one) for one in rows]),
        Column("Span", [span(one) for one in rows]),
        Column("Mean of A", [mean(one, one.difference.new_mean) for one in rows], True),
        Column("Mean of B", [mean(one, one.difference.base_mean) for one in rows], True),
        Column("Ratio", [numbers.ratio(one.difference.ratio) for one in rows], True),
        Column("95% interval", [interval(one) for one in rows], True),
        Column("p", [numbers.p_value(one.p) for one in rows], True),
        Column("A12", [f"{one.difference.a12:.2f}" for one in rows], True),
        Column("Verdict", [verdict(one) for one in rows]),
    ]
    return Table(title, columns, "", len(family) - len(rows), folded=len(rows) > 24)
