"""The chart of energy by part: a stacked bar for each case."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import (
    ENERGY,
    REST,
    WHOLE_MACHINE,
    energy_key,
)
from rigbench.analysis.series import Series
from rigbench.model.metrics import PARTS, metric, part_label
from rigbench.report.charts import case_rows, plots, row_chart
from rigbench.report.charts.chart_text import mean_text
from rigbench.report.document import Chart, Figure, one_line
from rigbench.report.numbers import REST_HOLDS, Scale, span_text
from rigbench.report.whole_machine import has_node_energy
from rigbench.store.values import Key

_OVERLAPS = "A diamond is a meter that overlaps the bar."


class _Piece(NamedTuple):
    """Of a bar, or a mark beside it."""

    row: int
    name: str
    number: int  # Of its part. The rest of the node comes after them all.
    stacked: bool
    start: float
    end: float
    tip: str

    def symbol(self, parts: int) -> plots.Symbol:
        colour = plots.colour(self.number) if self.number < parts else plots.MUTED
        return plots.Symbol(colour, "square" if self.stacked else "diamond")


def energy_by_part(analysis: Analysis) -> Chart:
    measured = [one for one in analysis.measured if one.has_energy and not one.load]
    work = [(one, one.span) for one in measured if one.span and has_node_energy(one, one.span)]
    spans = {"The whole process" if work else "": [(one, "") for one in measured], "The work": work}
    drawn = (one for rows in spans.values() for one, _ in rows[: case_rows.MOST])
    # The usual parts keep their places, and so their colours, from one report to the next.
    parts = list(dict.fromkeys([*PARTS, *(part for one in drawn for part in one.parts)]))
    views = {
        name: _parts(analysis, page, parts, len(rows))
        for label, rows in spans.items()
        for name, page in plots.pages(label, rows, case_rows.IN_A_VIEW)
    }
    note = "A part that is absent was not measured."
    if any(REST in one.summaries for one in measured):
        note += f" {REST_HOLDS}"
    elif not any(one.other_parts for one in measured):
        note += " None of this is power at the wall."
    return Chart("Energy by part", views, note + case_rows.left_out(len(measured), "summary.json"))


def _parts(analysis: Analysis, rows: list[tuple[Series, str]], parts: list[str], of: int) -> Figure:
    """The total's parts and the node's rest are stacked. Any other overlaps them, and is a mark."""
    totals = (one.summaries.get(Key(key.name, at)) for one, at in rows for key in one.energies)
    scale = Scale.fitting("J", (total.mean for total in totals if total))
    pieces = [p for at, row in enumerate(rows) for p in _pieces(at, *row, parts, scale)]
    # In the legend's order: the bars as they are stacked, then the marks.
    pieces.sort(key=lambda one: (not one.stacked, one.number))
    symbols = {one.name: one.symbol(len(parts)) for one in pieces}
    channels = plots.symbols("name", symbols)
    x = plots.value_axis("end", scale.heading("Energy"), [0, *(one.end for one in pieces)])
    bars = {
        "transform": [{"filter": "datum.stacked"}],
        "mark": {"type": "rect", "stroke": plots.PAPER, "strokeWidth": 0.8},
        "encoding": {
            "x": x,
            "x2": {"field": "start"},
            "y": row_chart.place("-1"),
            "y2": row_chart.place("1"),
            "fill": channels["fill"],
            "tooltip": plots.TOOLTIP,
        },
    }
    marks = {
        "transform": [{"filter": "!datum.stacked"}],
        "mark": {
            "type": "point",
            "size": 110,
            "opacity": 1,
            "stroke": plots.INK,
            "strokeWidth": 0.8,
        },
        "encoding": {
            "x": x,
            "y": row_chart.place(),
            "fill": channels["fill"],
            "shape": channels["shape"],
            "tooltip": plots.TOOLTIP,
        },
    }
    columns = {name: [getattr(one, name) for one in pieces] for name in _Piece._fields}
    named = [(one, _bar_key(one, span)) for one, span in rows]
    sums = [mean_text(one.summaries[k], scale) if k in one.summaries else "" for one, k in named]
    subtitle = (
        f"{case_rows.subtitle(named, of)} Means, with the total and its 95% interval at the right."
    )
    return row_chart.figure(
        f"Energy of {span_text(*(span for _, span in rows))}, by part",
        subtitle + ("" if all(one.stacked for one in pieces) else f" {_OVERLAPS}"),
        case_rows.labels(analysis, named),
        [plots.layers(columns, bars, marks)],
        sums,
    )


def _bar_key(series: Series, span: str) -> Key:
    """What a row's bar adds up to. With no bar, it is the node's energy."""
    is_whole = not series.energy_parts or Key(REST.name, span) in series.summaries
    return Key((WHOLE_MACHINE if is_whole else ENERGY).name, span)


def _pieces(
    row: int, series: Series, span: str, parts: list[str], scale: Scale
) -> Iterator[_Piece]:
    named = [(part_label(part), energy_key(part, span), part) for part in parts]
    named.append((metric(REST.name).label, Key(REST.name, span), ""))
    stacked = 0.0
    for number, (label, key, part) in enumerate(named):
        if not (summary := series.summaries.get(key)):
            continue
        is_stacked = part not in series.other_parts
        start = stacked if is_stacked else 0
        stacked += summary.mean if is_stacked else 0
        name = one_line(label if is_stacked else f"{label} meter")
        ends = plots.rounded([start, start + summary.mean], scale)
        tip = f"{name}: {scale.with_unit(summary.mean)}"
        yield _Piece(row, name, number, is_stacked, ends[0], ends[1], tip)
