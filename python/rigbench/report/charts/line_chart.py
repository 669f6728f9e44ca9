"""Points with their 95% intervals, joined by a line for each series."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rigbench.analysis.statistics import Interval
from rigbench.report.charts import plots
from rigbench.report.document import Figure, one_line, printable
from rigbench.report.numbers import Scale

COLOUR = {"expr": f"datum.muted ? muted : series[datum.number % {plots.COLOURS}]"}
REFERENCE = plots.Symbol(plots.MUTED, plots.DASHES)
HOLLOW = plots.Symbol(plots.MUTED, hollow=True)
_DASHES = "[[1, 0], [6, 3], [2, 2], [8, 3, 2, 3]]"  # For each round of the colours.
_CROWDED = 60  # Points in a line, from which they are drawn small.


class Point(NamedTuple):
    """In the units of the axes."""

    x: float | str
    y: float | None  # None is a gap in the line.
    y_interval: Interval | None = None
    x_interval: Interval | None = None
    tip: str = ""
    label: str = ""  # Drawn by point_labels.py. It may have several lines.
    hollow: bool = False


class Line(NamedTuple):
    name: str
    points: Sequence[Point]  # In the order in which they are joined.
    joined: bool = True
    muted: bool = False  # In grey, as the background to the others.


def scaled(interval: Interval | None, scale: Scale) -> Interval | None:
    return interval and (interval[0] / scale.size, interval[1] / scale.size)


def fitted_axis(
    on: str, title: str, lines: Sequence[Line], also: Sequence[float] = (), zero: bool = True
) -> Figure:
    """The channel "x" or "y" for numbers, with room for every point and bar, and for `also`."""
    points = [one for line in lines for one in line.points]
    values = [float(one.x if on == "x" else one.y) for one in points if one.y is not None]
    intervals = (one.x_interval if on == "x" else one.y_interval for one in points)
    ends = (end for both in intervals for end in both or ())
    return plots.value_axis(on, title, [*values, *also], ends, zero)


def layer(
    lines: Sequence[Line],
    x: Figure,
    y: Figure,
    legend_title: str = "",
    also: Mapping[str, plots.Symbol] | None = None,
) -> Figure:
    """`x` and `y` are channels of the fields "x" and "y". `also` are further entries of the legend.

    One line with no name has no legend.
    """
    entries = [(line.name, _symbol(number, line)) for number, line in enumerate(lines)]
    by_name: dict[str, plots.Symbol] = {}
    for given, symbol in [*entries, *(also or {}).items()]:
        name = one_line(given)
        while name in by_name:  # Two series of one name must not become one.
            name += " "
        by_name[name] = symbol
    channels = plots.symbols("name", by_name, legend_title)
    channels["fill"]["condition"] = {"test": "datum.hollow", "value": plots.PAPER}
    rows = [_row(name, number, line) for number, (name, line) in enumerate(zip(by_name, lines))]
    dash = {"expr": f"{_DASHES}[floor(datum.number / {plots.COLOURS}) % 4]"}
    size = 16 if any(len(line.points) > _CROWDED for line in lines) else 56
    joined = {
        "transform": [{"filter": "datum.joined"}],
        "mark": {"type": "line", "stroke": COLOUR, "strokeWidth": 1.6, "strokeDash": dash},
        "encoding": {"detail": {"field": "number"}, "order": {"value": None}},
    }
    bars = [
        {
            "transform": [{"filter": f"isValid(datum.{on}_low)"}],
            "mark": {"type": "rule", "stroke": COLOUR, "strokeWidth": 1.4},
            "encoding": {on: {**channel, "field": f"{on}_low"}, f"{on}2": {"field": f"{on}_high"}},
        }
        for on, channel in (("x", x), ("y", y))
        if any(any(end is not None for end in row[f"{on}_low"]) for row in rows)
    ]
    marks = {
        "mark": {"type": "point", "size": size, "opacity": 1, "strokeWidth": 1.4},
        "encoding": {**channels, "tooltip": plots.TOOLTIP},
    }
    return {
        "data": {"values": rows},
        "transform": [{"flatten": list(_columns([]))}],
        "encoding": {"x": x, "y": y},
        "layer": [joined, *bars, marks],
    }


def reference(points: Sequence[tuple[float, float]], x: Figure, y: Figure, tip: str) -> Figure:
    """A dashed line to judge the others by. Its entry in the legend is REFERENCE."""
    xs, ys = (plots.rounded(values) for values in zip(*points))
    mark = {"type": "line", "stroke": plots.MUTED, "strokeDash": [5, 4], "strokeWidth": 1.2}
    columns: dict[str, Sequence[Any]] = {"x": xs, "y": ys, "tip": [tip] * len(xs)}
    return plots.layer(mark, columns, x=x, y=y, tooltip=plots.TOOLTIP)


def _symbol(number: int, line: Line) -> plots.Symbol:
    symbol = plots.symbol(number)
    return symbol._replace(colour=plots.MUTED) if line.muted else symbol


def _row(name: str, number: int, line: Line) -> Figure:
    own = {"name": name, "number": number, "joined": line.joined, "muted": line.muted}
    return own | _columns(line.points)


def _columns(points: Sequence[Point]) -> dict[str, list[Any]]:
    """A column that holds nothing is left empty, which Vega reads as nulls."""
    columns: dict[str, list[Any]] = {
        "x": [one.x for one in points],  # Whole: six digits would not do for a date.
        "y": [None if one.y is None else plots.rounded([one.y])[0] for one in points],
        "tip": [printable(one.tip) for one in points],
        "hollow": [int(one.hollow) for one in points] if any(p.hollow for p in points) else [],
    }
    for on, intervals in (
        ("x", [one.x_interval for one in points]),
        ("y", [one.y_interval for one in points]),
    ):
        ends = [plots.rounded(both) if both else [None, None] for both in intervals]
        for at, end in enumerate(("low", "high")):
            columns[f"{on}_{end}"] = [both[at] for both in ends] if any(intervals) else []
    return columns
