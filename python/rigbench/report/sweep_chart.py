"""The chart of a sweep: time against energy."""

from __future__ import annotations

from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.analysis.series import Series
from rigbench.analysis.sweeps import Sweep
from rigbench.report import plotly_pieces as plots
from rigbench.report.comparisons import LOAD_WINDOW
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import Scale, capital, span_text
from rigbench.report.serving_text import HOLLOW_MARKS
from rigbench.text import listed

_MOST_LABELS = 16


def chart(named: list[tuple[str, Sweep]]) -> Chart:
    with_energy = [(name, sweep) for name, sweep in named if sweep.front][: plots.MOST_VIEWS]
    views = {name: _figure(sweep) for name, sweep in with_energy}
    note = (
        "The line joins the Pareto front: no other setting is both faster and cheaper than these. "
        "Bars are 95% intervals."
    )
    if any(sweep.unfit for _, sweep in with_energy):
        note += f" {HOLLOW_MARKS}"
    if any(sweep.too_slow for _, sweep in with_energy):
        note += " A setting that is slower than max_slowdown allows has a hollow mark."
    return Chart("Time against energy", views, note)


def _figure(sweep: Sweep) -> Figure:
    first, allowed = sweep.members[0], sweep.allowed
    what = {total: first.metric(sweep.key(first, total)) for total in (WALL, ENERGY)}
    time, energy = (
        Scale.fitting(what[total].unit, (sweep.summary(one, total).mean for one in sweep.members))
        for total in what
    )

    def points(name: str, members: list[Series], colour: str, mode: str) -> Figure:
        x = [(sweep.summary(one, WALL).mean, sweep.summary(one, WALL).ci95) for one in members]
        y = [(sweep.summary(one, ENERGY).mean, sweep.summary(one, ENERGY).ci95) for one in members]
        symbols = ["circle" if one in allowed else "circle-open" for one in members]
        prefix = f"{sweep.params[0]}=" if len(sweep.params) == 1 else ""
        return {
            "name": name,
            **plots.estimates("x", x, time),
            **plots.estimates("y", y, energy),
            "text": [f" {plots.text(sweep.setting(one).removeprefix(prefix))}" for one in members],
            "textposition": "top right",
            "cliponaxis": False,
            "mode": mode + ("+text" if len(sweep.members) <= _MOST_LABELS else ""),
            "marker": {"size": 9, "color": colour, "symbol": symbols},
            "hovertemplate": f"%{{text}}: %{{x}} {time.unit}, %{{y}} {energy.unit}<extra></extra>",
        }

    span = f"the {LOAD_WINDOW}" if sweep.under_load else span_text(*sweep.spans.values())
    others = [one for one in sweep.members if one not in sweep.front]
    data = [
        points("Pareto front", sweep.front, plots.colour(0), "lines+markers"),
        points("Beaten on both", others, plots.MUTED, "markers"),
    ]
    return plots.figure(
        data,
        xaxis=plots.axis(time.heading(f"{capital(what[WALL].label)} of {span}")),
        yaxis=plots.axis(energy.heading(f"{capital(what[ENERGY].label)} of {span}")),
        legend={"title": {"text": plots.text(f"By {listed(sweep.params)}:")}},
    )
