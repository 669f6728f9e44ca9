"""The chart of speed-up over GPUs, processes or nodes."""

from __future__ import annotations

from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.scaling import Scaling, Step
from rigbench.report import numbers
from rigbench.report.charts import line_chart, plots, point_labels
from rigbench.report.charts.chart_text import BARS, source, views_left_out
from rigbench.report.charts.point_labels import Labelled, Plot
from rigbench.report.document import Chart

_LINES_IN_A_VIEW = 6
_IDEAL = "Ideal"


class Line(NamedTuple):
    scaling: Scaling
    name: str
    noun: str  # Of the workers.
    basis: str  # What the speed-up is judged by.


def chart(lines: list[Line], titles: dict[bool, str]) -> Chart:
    kinds = grouped(lines, lambda line: line.scaling.over_nodes)
    shown: dict[str, list[Line]] = {}
    wanted = 0
    for kind, own in kinds.items():
        pages = list(plots.pages(titles[kind] * (len(kinds) > 1), own, _LINES_IN_A_VIEW, None))
        shown.update(pages[: plots.MOST_VIEWS])
        wanted += len(pages)
    drawn = {label: _figure(page) for label, page in shown.items()}
    note = "Efficiency is the speed-up divided by the ideal one."
    note += point_labels.note(drawn.values()) + views_left_out(wanted, len(drawn))
    series = {
        label: [step.series for line in page for step in line.scaling.steps]
        for label, page in shown.items()
    }
    views = {label: one.figure for label, one in drawn.items()}
    return Chart("Speed-up", views, note, series=series)


def _figure(lines: list[Line]) -> Labelled:
    steps = [step for line in lines for step in line.scaling.steps]
    counts = sorted({step.workers for step in steps})
    # Through every count, so that it is right also where only one axis is logarithmic.
    ideals = [
        [(n, n / first) for n in counts if first <= n <= max(s.steps[-1].workers for s in own)]
        for first, own in grouped(
            (line.scaling for line in lines), lambda one: one.steps[0].workers
        ).items()
    ]
    drawn = [_drawn(line) for line in lines]
    nouns = " or ".join(dict.fromkeys(line.noun for line in lines))
    x = plots.ticked(line_chart.fitted_axis("x", numbers.capital(nouns), drawn, zero=False), counts)
    y = line_chart.fitted_axis("y", "Speed-up (×)", drawn, [up for one in ideals for _, up in one])
    of = f" of {lines[0].name}" if len(lines) == 1 else ""
    title = f"Speed-up{of} against the number of {nouns}"
    bases = numbers.distinct((line.basis for line in lines), 3)
    subtitle = f"{source(step.series for step in steps)} By {bases}."
    subtitle += f" Labels give the efficiency. {BARS}"
    return point_labels.figure(
        title, subtitle, Plot(drawn, x, y, [(_IDEAL, one) for one in ideals])
    )


def _drawn(line: Line) -> line_chart.Line:
    base = line.scaling.steps[0]
    steps = [base, *(step for step in line.scaling.steps if step.workers > base.workers)]
    is_line = len({step.workers for step in steps}) == len(steps)

    def point(step: Step) -> line_chart.Point:
        efficiency = "" if step is base else f"{step.efficiency:.0%}"
        host = f" on {step.series.host.label}" if line.scaling.over_nodes else ""
        tip = f"{line.name}{host}\n{numbers.capital(line.noun)}: {step.workers}"
        tip += f"\nSpeed-up: {numbers.ratio(step.speedup)}×"
        tip += f" ({numbers.ratio_interval(step.ci95)})" if step.ci95 else ""
        tip += f"\nEfficiency: {efficiency}" if efficiency else ""
        label = efficiency + host if efficiency and not is_line else efficiency
        return line_chart.Point(step.workers, step.speedup, step.ci95, None, tip, label)

    return line_chart.Line(line.name, [point(step) for step in steps], joined=is_line)
