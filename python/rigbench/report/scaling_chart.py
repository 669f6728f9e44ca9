"""The chart of speed-up over GPUs, processes or nodes."""

from __future__ import annotations

from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.scaling import Scaling
from rigbench.report import numbers
from rigbench.report import plotly_pieces as plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import Scale

_LINES_IN_A_VIEW = 6


class Line(NamedTuple):
    scaling: Scaling
    name: str
    noun: str  # Of the workers.
    basis: str  # What the speed-up is judged by.


def chart(lines: list[Line], titles: dict[bool, str]) -> Chart:
    kinds = grouped(lines, lambda line: line.scaling.over_nodes)
    pages = [
        page
        for kind, own in kinds.items()
        for page in plots.pages(titles[kind] * (len(kinds) > 1), own, _LINES_IN_A_VIEW)
    ]
    bases = numbers.distinct((line.basis for line in lines), 3)
    note = f"By {bases}. Labels give the efficiency; bars are 95% intervals."
    return Chart("Speed-up", {label: _figure(page) for label, page in pages}, note)


def _figure(lines: list[Line]) -> Figure:
    scalings = [line.scaling for line in lines]
    data: list[Figure] = []
    for first in dict.fromkeys(scaling.steps[0].workers for scaling in scalings):
        most = max(s.steps[-1].workers for s in scalings if s.steps[0].workers == first)
        line = {"color": plots.MUTED, "dash": "dot", "width": 1.5}
        ideal = {"x": [first, most], "y": [1, most / first], "name": "ideal", "mode": "lines"}
        data.append({**ideal, "line": line, "hoverinfo": "skip", "showlegend": not data})
    for number, scaling in enumerate(scalings):
        base = scaling.steps[0]
        steps = [base, *(step for step in scaling.steps if step.workers > base.workers)]
        is_line = len({step.workers for step in steps}) == len(steps)
        data.append(
            {
                "name": plots.text(lines[number].name),
                "x": [step.workers for step in steps],
                **plots.estimates("y", [(step.speedup, step.ci95) for step in steps], Scale()),
                "text": ["", *(f"{step.efficiency:.0%}" for step in steps[1:])],
                "textposition": "bottom right",
                "textfont": {"color": plots.colour(number)},
                "cliponaxis": False,
                "mode": "lines+markers+text" if is_line else "markers+text",
                "marker": {"size": 8, "color": plots.colour(number)},
                "hovertemplate": "%{y:.3f}× with %{x}<extra></extra>",
            }
        )
    counts = sorted({step.workers for scaling in scalings for step in scaling.steps})
    nouns = " or ".join(dict.fromkeys(one.noun for one in lines))
    return plots.figure(
        data,
        xaxis=plots.axis(numbers.capital(nouns), tickvals=counts),
        yaxis=plots.axis("Speed-up", rangemode="tozero"),
    )
