"""Where nothing is compared, the findings are the measurements themselves."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import ENERGY, WALL, energy_key
from rigbench.analysis.series import Series
from rigbench.analysis.spans import own_rates
from rigbench.report.document import Finding
from rigbench.report.findings import finding_links
from rigbench.report.numbers import Scale, count, span_text
from rigbench.report.rows import counting_span
from rigbench.store.values import Key
from rigbench.text import listed


def findings(analysis: Analysis) -> list[Finding]:
    timed = (one for one in analysis.measured if WALL in one.summaries and not one.load)
    return [(_rates if own_rates(one) else _totals)(analysis, one) for one in timed]


def _rates(analysis: Analysis, series: Series) -> Finding:
    keys = own_rates(series)
    rates = listed(f"{_amount(series, key)} ({series.metric(key).label})" for key in keys)
    trials = count(series.summaries[keys[0]].n, "trial")
    evidence = [
        finding_links.row(analysis, "The spec's metrics", series),
        finding_links.trials(series, keys[0]),
    ]
    return Finding(
        f"{analysis.name(series)} reports {rates}, over {trials}.", "", evidence, [series]
    )


def _totals(analysis: Analysis, series: Series) -> Finding:
    work = Key(WALL.name, series.span)
    trials = count(series.summaries[work].n, "trial")
    text = f"{analysis.name(series)} {_cost(series, series.span)}, over {trials}."
    if series.span:
        text = f"In {span_text(series.span)}, {text} The whole process {_cost(series, '')}."
    elif series.is_work_untimed:
        text = f"The whole process of {text}"
    if series.rate:
        text += f" It reports {_amount(series, series.rate)}."
    table = "Wall time of the work" if series.span else "Wall time of the whole process"
    evidence = [finding_links.row(analysis, table, series), finding_links.trials(series, work)]
    return Finding(text, "", evidence, [series])


def _cost(series: Series, span: str) -> str:
    text = f"takes {_amount(series, Key(WALL.name, span))}"
    if (energy := Key(ENERGY.name, span)) in series.summaries:
        text += f" and {_amount(series, energy)} ({series.covers()})"
    others = (energy_key(part, span) for part in series.other_parts)
    if beside := [key for key in others if key in series.summaries]:
        said = (f"a {series.metric(key).label} of {_amount(series, key)}" for key in beside)
        text += f", with {listed(said)}"
    if (rate := series.throughput(span)) and not rate.reported and span == counting_span(series):
        text += f", at {_amount(series, rate)}"
    return text


def _amount(series: Series, key: Key) -> str:
    what, summary = series.metric(key), series.summaries[key]
    scale = Scale.fitting(what.unit, [summary.mean])
    return f"{scale.plus_minus(summary)} {scale.unit or what.label}"
