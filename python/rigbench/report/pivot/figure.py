"""A metric against a dimension, as a figure: for `rigbench plot` and for the page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.dimensions import Dimension
from rigbench.analysis.pivot import Pivot, Place
from rigbench.analysis.series import Series
from rigbench.errors import InputError
from rigbench.report.charts import line_chart, plots
from rigbench.report.charts.chart_text import mean_text
from rigbench.report.charts.line_chart import Line, Point
from rigbench.report.charts.vega import WIDTH
from rigbench.report.document import Figure
from rigbench.report.numbers import count
from rigbench.report.pivot.values import PivotValues, case_name, value_name
from rigbench.text import listed

MOST_PANELS = 24
_HEIGHT, _PANEL_HEIGHT = 260, 170
_LOGARITHMIC_FROM = 4  # The ratio of the largest x to the smallest.
_MARGIN = 0.05  # Of the x axis, at each end.
_POINT = 0.04  # About the height of a point, as a share of the y axis.


class _Row(NamedTuple):
    place: Place
    mark: str
    series: list[Series]
    columns: set[str]  # Those that its place has, under any mark.


def figure(values: PivotValues, title: str = "", width: int = WIDTH) -> Figure:
    """`width` only keeps a narrow picture from being tall."""
    pivot = values.pivot
    by_place = pivot.rows()
    # The series that differ only in `--by` are the ones to compare, so they stand side by side.
    others = grouped(by_place, lambda place: place[1:])
    places = [place for rest in pivot.ordered(others, pivot.down[1:]) for place in others[rest]]
    rows = [
        _Row(place, mark, own, set(map(pivot.across.text, by_place[place])))
        for place in places
        for mark, own in values.split(by_place[place]).items()
    ]
    named, panels = _panels(pivot, rows)
    numbers, unit = pivot.across.numbers(pivot.series)
    positions: dict[str, float | str] = {
        text: numbers.get(text, plots.literal(text)) for text in pivot.columns
    }
    lines = {
        name: [_line(values, row, pivot.down[:named], positions) for row in own]
        for name, own in panels.items()
    }
    every = [line for own in lines.values() for line in own]
    x_title = f"{pivot.across.name} ({unit})" if unit else pivot.across.name
    x = _number_axis(x_title, numbers) if numbers else _category_axis(x_title, positions)
    y = line_chart.fitted_axis("y", plots.text(values.axis_title), every)
    also = {f"hollow: {values.caveats}": line_chart.HOLLOW}
    legend_title = ", ".join(one.name for one in pivot.down[:named])
    layers = {}
    for name, own in lines.items():
        has_hollow = any(point.hollow for line in own for point in line.points)
        layers[name] = line_chart.layer(own, x, y, legend_title, also if has_hollow else {})
        if not numbers and len(own) > 1:
            scale = {"domain": list(range(len(own))), "paddingOuter": 0.7}
            # With no `sort`, Vega-Lite would put the series' names into an expression.
            side = {"field": "number", "type": "nominal", "scale": scale, "sort": "ascending"}
            layers[name]["encoding"]["xOffset"] = side

    subtitle = " ".join([*([f"{values.title}."] if title else []), *_caption(values)])
    title = title or values.title
    if len(layers) == 1:
        return plots.figure(title, subtitle, list(layers.values()), min(_HEIGHT, width * 9 // 16))
    # Panels with the same series share one legend.
    symbols = [one["layer"][-1]["encoding"] for one in layers.values()]
    resolve = "shared" if all(one == symbols[0] for one in symbols) else "independent"
    return {
        "title": plots.heading(title, subtitle),
        "vconcat": [_panel(name, one) for name, one in layers.items()],
        "resolve": {
            "scale": dict.fromkeys(("stroke", "fill", "shape"), resolve)
            | {"xOffset": "independent"}
        },
    }


def _panel(name: str, layer: Figure) -> Figure:
    panel = plots.figure(name, "", [layer], _PANEL_HEIGHT)
    panel["title"] |= {"fontSize": 12, "offset": 4}
    return panel


def _caption(values: PivotValues) -> list[str]:
    summaries = values.summaries.values()
    means = values.means(min(one.n for one in summaries), max(one.n for one in summaries))
    if widths := [one.ci95[1] - one.ci95[0] for one in summaries if one.ci95]:
        means += "; bars are 95% intervals"
        if min(widths) < _POINT * max(abs(one.mean) for one in summaries):
            means += ", and may hide behind their points"
    sentences = [*values.caption(), f"{means}."]
    if missing := len(values.cells) - len(values.summaries):
        sentences.append(f"No value for {count(missing, 'case')}.")
    return sentences


def _panels(pivot: Pivot, rows: list[_Row]) -> tuple[int, dict[str, list[_Row]]]:
    """How many dimensions a legend names, and a panel for each combination of the others."""
    down = pivot.down
    for named in range(len(down), min(1, len(down)) - 1, -1):
        groups = grouped(rows, lambda row: row.place[named:])  # noqa: B023
        if max(map(len, groups.values())) <= plots.COLOURS:
            break
    panels: dict[str, list[_Row]] = {}
    entries = dict.fromkeys(row.place[:named] for row in rows)
    for place in pivot.ordered(groups, down[named:]):
        own = groups[place]
        if len(entries) <= plots.COLOURS and not any(row.mark for row in rows):
            # A series keeps its colour in every panel, also where another is absent.
            present = {row.place[:named]: row for row in own}
            own = [present.get(entry) or _Row(entry, "", [], set()) for entry in entries]
        name = ", ".join(f"{one.name}={text}" for one, text in zip(down[named:], place))
        panels.update(plots.pages(name, own, plots.COLOURS))
    if sum(math.ceil(len(own) / plots.COLOURS) for own in groups.values()) > MOST_PANELS:
        raise InputError(
            f"the figure would have {len(rows):,} series, by {listed(one.name for one in down)}; "
            f"choose fewer, as with --where {down[-1].name}={rows[0].place[-1]}"
        )
    return named, panels


def _line(
    values: PivotValues, row: _Row, named: list[Dimension], positions: dict[str, float | str]
) -> Line:
    scale, across = values.scale, values.pivot.across
    own = {across.text(one): one for one in row.series}
    points = []
    for text, x in positions.items():
        if text in own and (summary := values.summaries.get(series := own[text])):
            caveats = values.cells[series].caveats
            mean = mean_text(summary, scale)
            tip = "\n".join([case_name(series), f"{mean}, n = {summary.n}", *caveats])
            interval = line_chart.scaled(summary.ci95, scale)
            y = summary.mean / scale.size
            points.append(Point(x, y, interval, tip=tip, hollow=bool(caveats)))
        elif text in row.columns:  # A value that only other lines were given is no gap.
            points.append(Point(x, None))
    words = list(row.place[:1]) if len(named) == 1 else map(value_name, named, row.place)
    name = ", ".join(words)
    name = f"{name} ({row.mark})" if name and row.mark else name or row.mark
    if not name and any(values.cells[one].caveats for one in row.series):
        name = "mean"  # The legend that explains hollow points lists the line too.
    if not any(one in values.summaries for one in row.series):
        name += " (no value)"
    return Line(name, points, joined=not any(isinstance(one.x, str) for one in points))


def _number_axis(title: str, numbers: dict[str, float]) -> Figure:
    """Logarithmic where that spaces the values more evenly, as for 1, 2, 4 and 8."""
    ticks = sorted(numbers.values())
    low, high = ticks[0], ticks[-1]
    if (
        len(ticks) > 2
        and 0 < _LOGARITHMIC_FROM * low <= high
        and _widest_step(list(map(math.log, ticks))) < _widest_step(ticks)
    ):
        margin = (high / low) ** _MARGIN
        scale: Figure = {"type": "log", "domain": [low / margin, high * margin]}
        title += ", logarithmic"
    else:
        margin = _MARGIN * (high - low or abs(high) or 1)
        scale = {"domain": [low - margin, high + margin], "zero": False}
    return plots.ticked(plots.axis("x", title, nice=False, **scale), ticks)


def _widest_step(rising: Sequence[float]) -> float:
    """As a share of the whole."""
    return max(high - low for low, high in pairwise(rising)) / (rising[-1] - rising[0])


def _category_axis(title: str, positions: dict[str, float | str]) -> Figure:
    """The labels stand upright where they would not fit side by side."""
    names = list(map(str, positions.values()))
    needed = round(len(names) * (max(map(len, names)) * plots.LETTER + 6))
    fits = f"room - gutter - 10 >= {needed}"
    axis = {
        "labelAngle": {"expr": f"{fits} ? 0 : 270"},
        "labelAlign": {"expr": f"{fits} ? 'center' : 'right'"},
        "labelBaseline": {"expr": f"{fits} ? 'top' : 'middle'"},
        "labelLimit": 260,
        "labelOverlap": "greedy",
        "labelSeparation": 0,
        "tickBand": "extent",
        "grid": True,
    }
    scale = {"type": "band", "domain": names, "paddingInner": 0, "paddingOuter": 0}
    return {
        "field": "x",
        "type": "nominal",
        "title": plots.literal(title),
        "scale": scale,
        "axis": axis,
    }
