"""Scaling over GPUs or processes."""

from __future__ import annotations

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.loads import same_load
from rigbench.analysis.quantities import WALL
from rigbench.analysis.scaling import WORKER_PARAMS, Scaling, Step
from rigbench.report import numbers, plots, versions
from rigbench.report.comparisons import load_caveat, shared_label, span_label
from rigbench.report.document import ABSENT, MOST_ROWS, Chart, Column, Figure, Section, Table
from rigbench.report.numbers import Scale
from rigbench.report.rows import PLUS_MINUS, CaseRows

_NOUNS = {"gpus": "GPUs", "processes": "processes"}
_LINES_IN_A_VIEW = 6


def findings(analysis: Analysis) -> list[str]:
    found = []
    for scaling in analysis.scalings:
        first, last = scaling.steps[0], scaling.steps[-1]
        interval = f" (95% interval {numbers.ratio_interval(last.ci95)})" if last.ci95 else ""
        found.append(
            f"{_name(analysis, scaling)} runs {numbers.ratio(last.speedup)}× as fast with "
            f"{last.workers} {_NOUNS[scaling.param]} as with {first.workers}{interval}: "
            f"{last.efficiency:.0%} efficiency, by {_basis(scaling)}."
            + load_caveat([first.series, last.series])
            + versions.caveat(step.series for step in scaling.steps)
        )
    return found


def table(analysis: Analysis, title: str = "") -> Table:
    every = [(scaling, step) for scaling in analysis.scalings for step in scaling.steps]
    shown = every[:MOST_ROWS]
    steps = [step for _, step in shown]
    rows = CaseRows.whole(step.series for step in steps)
    used = {scaling.param for scaling in analysis.scalings}
    spans = ["" if step.key.reported else span_label(step.series, step.key.phase) for step in steps]
    # The whole process is shown too, unless it is what was judged.
    whole = [None if step.key == WALL or step.series.load else WALL for step in steps]
    columns = [
        Column("Case", [_name(analysis, scaling) for scaling, _ in shown], names_row=True),
        *(rows.param(n)._replace(names_row=True) for n in WORKER_PARAMS if n in used),
        Column("Span", spans if len(set(spans)) > 1 else []),
        *rows.by_heading([step.key for step in steps]),
        Column("Speed-up", [numbers.ratio(step.speedup) for step in steps], True),
        Column("Efficiency", [f"{step.efficiency:.0%}" for step in steps], True),
        Column("95% interval", [_efficiency_interval(step) for step in steps], True),
        rows.of_keys(whole, "Whole process"),
    ]
    note = f"Efficiency is the speed-up over the ideal one, by {_bases(analysis)}. {PLUS_MINUS}"
    mixed = (versions.caveat(step.series for step in one.steps) for one in analysis.scalings)
    note += "".join(dict.fromkeys(mixed))
    return Table(title, columns, note, len(every) - len(shown))


def section(analysis: Analysis) -> Section:
    pages = plots.pages("", analysis.scalings, _LINES_IN_A_VIEW)
    note = f"By {_bases(analysis)}. Labels give the efficiency; bars are 95% intervals."
    chart = Chart("Speed-up", {label: _figure(analysis, page) for label, page in pages}, note)
    return Section("Scaling", [chart, table(analysis, "Speed-up and efficiency")])


def _name(analysis: Analysis, scaling: Scaling) -> str:
    members = [step.series for step in scaling.steps]
    return analysis.on_host(shared_label(members) or members[0].case["workload"], members[0])


def _bases(analysis: Analysis) -> str:
    return numbers.distinct(map(_basis, analysis.scalings), 3)


def _basis(scaling: Scaling) -> str:
    first = scaling.steps[0]
    label = first.series.metric(first.key).label
    if first.key.reported:
        return f"the reported {label}"
    if first.series.load:
        grows = not same_load(step.series for step in scaling.steps)
        return f"the {label} under {'a load that grows with them' if grows else 'the same load'}"
    return f"the {label} of {numbers.span_text(*(step.key.phase for step in scaling.steps))}"


def _efficiency_interval(step: Step) -> str:
    return " to ".join(f"{end / step.ideal:.0%}" for end in step.ci95) if step.ci95 else ABSENT


def _figure(analysis: Analysis, scalings: list[Scaling]) -> Figure:
    data: list[Figure] = []
    for first in dict.fromkeys(scaling.steps[0].workers for scaling in scalings):
        most = max(s.steps[-1].workers for s in scalings if s.steps[0].workers == first)
        line = {"color": plots.MUTED, "dash": "dot", "width": 1.5}
        ideal = {"x": [first, most], "y": [1, most / first], "name": "ideal", "mode": "lines"}
        data.append({**ideal, "line": line, "hoverinfo": "skip", "showlegend": not data})
    for number, scaling in enumerate(scalings):
        steps = scaling.steps
        data.append(
            {
                "name": plots.text(_name(analysis, scaling)),
                "x": [step.workers for step in steps],
                **plots.estimates("y", [(step.speedup, step.ci95) for step in steps], Scale()),
                "text": ["", *(f"{step.efficiency:.0%}" for step in steps[1:])],
                "textposition": "bottom right",
                "textfont": {"color": plots.colour(number)},
                "cliponaxis": False,
                "mode": "lines+markers+text",
                "marker": {"size": 8, "color": plots.colour(number)},
                "hovertemplate": "%{y:.3f}× with %{x}<extra></extra>",
            }
        )
    counts = sorted({step.workers for scaling in scalings for step in scaling.steps})
    nouns = " or ".join(dict.fromkeys(_NOUNS[scaling.param] for scaling in scalings))
    return plots.figure(
        data,
        xaxis=plots.axis(numbers.capital(nouns), tickvals=counts),
        yaxis=plots.axis("Speed-up", rangemode="tozero"),
    )
