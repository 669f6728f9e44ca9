"""A line chart whose points have labels, placed so that none covers or misleads.

Vega-Lite cannot do that. The picture's width is not known here, so each label gets one place for
narrow pictures and one for wide ones, each tried at several widths.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from rigbench.report.charts import line_chart, plots
from rigbench.report.charts.line_chart import Line, Point
from rigbench.report.document import Figure
from rigbench.report.numbers import count

_PLOT_WIDTHS = {"narrow": (280, 380, 490), "wide": (490, 650, 850, 1080)}
# Across and down from the point, the best first.
_SIDES = ((1, -1), (1, 1), (-1, -1), (-1, 1), (1, 0), (-1, 0), (0, -1), (0, 1))
_LETTER, _LINE, _GAP = 6.2, 12, 7  # Pixels.
_SAME_PLACE = 12  # Points that are this near share a label with the same text.
_ONE_MARK = 4  # Points that are this near look like one.
_MOST_LABELS = 48
_MOST_POINTS = 200

Spot = tuple[float, float]  # Across as a share of the plot's width, and down in pixels.
Side = tuple[int, int]
Box = tuple[float, float, float, float]  # Left, top, right and bottom.


class Plot(NamedTuple):
    """The axes are from `line_chart.fitted_axis`, so that each point's place is known."""

    lines: Sequence[Line]
    x: Figure
    y: Figure
    references: Sequence[tuple[str, Sequence[tuple[float, float]]]] = ()  # Names and corners.
    also: Mapping[str, plots.Symbol] = {}  # Further entries of the legend.

    def spot(self, x: float | str, y: float) -> Spot:
        return _share(self.x, float(x)), plots.HEIGHT * (1 - _share(self.y, y))


class Labelled(NamedTuple):
    figure: Figure
    unlabelled: dict[str, int]  # Points whose label found no room, if "narrow" and if "wide".


@dataclass
class _Label:
    lines: list[str]
    x: float
    y: float
    spot: Spot
    number: int  # Of its series.
    muted: bool
    points: int = 1


def figure(title: str, subtitle: str, plot: Plot) -> Labelled:
    points = [one for line in plot.lines for one in _drawn(line)]
    labels = _labels(plot) if len(points) <= _MOST_POINTS else []
    labels = labels if len(labels) <= _MOST_LABELS else []
    marks = [plot.spot(one.x, y) for one, y in points] if labels else []
    strokes = list(_strokes(plot)) if labels else []
    sides = {kind: _sides(labels, marks, strokes, widths) for kind, widths in _PLOT_WIDTHS.items()}
    wanted = sum(bool(one.label) for one, _ in points)
    unlabelled = {
        kind: wanted - sum(label.points for label, side in zip(labels, own) if side)
        for kind, own in sides.items()
    }
    also = {**plot.also, **{name: line_chart.REFERENCE for name, _ in plot.references}}
    layers = [
        *(line_chart.reference(corners, plot.x, plot.y, name) for name, corners in plot.references),
        line_chart.layer(plot.lines, plot.x, plot.y, also=also),
        *([_layer(plot, labels, sides)] if labels else []),
    ]
    return Labelled(plots.figure(title, subtitle, layers), unlabelled)


def note(figures: Iterable[Labelled]) -> str:
    """A sentence for the chart's note, or nothing."""
    counts = [one.unlabelled for one in figures]
    narrow, wide = (sum(one[kind] for one in counts) for kind in _PLOT_WIDTHS)
    if not narrow and not wide:
        return ""
    which = count(wide or narrow, "point")
    if narrow != wide:
        which += f" ({narrow:,} on a narrow screen)" if wide else " on a narrow screen"
    views = " Over all views, there" if len(counts) > 1 else " There"
    return f"{views} is no room to label {which}; each point's tooltip has its label."


def _drawn(line: Line) -> list[tuple[Point, float]]:
    return [(one, one.y) for one in line.points if one.y is not None]


def _share(channel: Figure, value: float) -> float:
    low, high = channel["scale"]["domain"]
    if channel["scale"].get("type") == "log":
        return math.log(max(value, low) / low) / math.log(high / low)
    return float((value - low) / (high - low or 1))


def _apart(one: Spot, other: Spot, width: int) -> float:
    return math.hypot((one[0] - other[0]) * width, one[1] - other[1])


def _labels(plot: Plot) -> list[_Label]:
    labels: list[_Label] = []
    widest = _PLOT_WIDTHS["wide"][-1]
    for number, line in enumerate(plot.lines):
        for point, y in ((one, y) for one, y in _drawn(line) if one.label):
            lines = [plots.text(text) for text in point.label.split("\n")]
            spot = plot.spot(point.x, y)
            near = (one for one in labels if _apart(one.spot, spot, widest) < _SAME_PLACE)
            if shared := next((one for one in near if one.lines == lines), None):
                shared.points += 1
                shared.muted = True
            else:
                labels.append(_Label(lines, float(point.x), y, spot, number, line.muted))
    return labels


def _strokes(plot: Plot) -> Iterator[Spot]:
    """Spots along every line and bar."""
    paths: list[Sequence[tuple[float | str, float]]] = [one for _, one in plot.references]
    for line in plot.lines:
        paths.append([(one.x, y) for one, y in _drawn(line) if line.joined])
        paths += ([(end, y) for end in one.x_interval or ()] for one, y in _drawn(line))
        paths += ([(one.x, end) for end in one.y_interval or ()] for one in line.points)
    for path in paths:
        for start, end in pairwise(plot.spot(*corner) for corner in path):
            steps = int(_apart(start, end, _PLOT_WIDTHS["wide"][0]) / _GAP) + 1
            for share in (step / steps for step in range(steps + 1)):
                yield start[0] + (end[0] - start[0]) * share, start[1] + (end[1] - start[1]) * share


def _sides(
    labels: list[_Label], marks: list[Spot], strokes: list[Spot], widths: Sequence[int]
) -> list[Side | None]:
    """Each in turn takes the free side that the fewest lines cross."""
    taken: dict[int, list[Box]] = {width: [] for width in widths}

    def is_free(label: _Label, box: Box, width: int) -> bool:
        left, top, right, bottom = box
        if left < 0 or right > width or top < -_GAP or bottom > plots.HEIGHT:
            return False
        if any(left < b[2] and b[0] < right and top < b[3] and b[1] < bottom for b in taken[width]):
            return False
        # Nearer to another point than to its own, it would be read as that one's.
        own = _distance(box, label.spot, width)
        rivals = (one for one in marks if _distance(box, one, width) < own + 1)
        return all(_apart(one, label.spot, width) < _ONE_MARK for one in rivals)

    def crossings(box: Box, width: int) -> int:
        return sum(box[1] < y < box[3] and box[0] < x * width < box[2] for x, y in strokes)

    sides = []
    for label in labels:
        boxes = {side: {width: _box(label, side, width) for width in widths} for side in _SIDES}
        free = (s for s, own in boxes.items() if all(is_free(label, own[w], w) for w in widths))
        crossed = {side: crossings(boxes[side][widths[0]], widths[0]) for side in free}
        side = min(crossed, key=crossed.__getitem__, default=None)
        for width, box in boxes[side].items() if side else ():
            taken[width].append(box)
        sides.append(side)
    return sides


def _distance(box: Box, spot: Spot, width: int) -> float:
    x, y = spot[0] * width, spot[1]
    return math.hypot(max(box[0] - x, 0, x - box[2]), max(box[1] - y, 0, y - box[3]))


def _box(label: _Label, side: Side, width: int) -> Box:
    across, down = max(map(len, label.lines)) * _LETTER / 2, len(label.lines) * _LINE / 2
    x = label.spot[0] * width + side[0] * (_GAP + across)
    y = label.spot[1] + side[1] * (_LINE / 2 + down)
    return x - across, y - down, x + across, y + down


def _layer(plot: Plot, labels: list[_Label], sides: dict[str, list[Side | None]]) -> Figure:
    columns: dict[str, Sequence[Any]] = {
        "label": [label.lines for label in labels],
        "x": plots.rounded(label.x for label in labels),
        "y": plots.rounded(label.y for label in labels),
        "number": [label.number for label in labels],
        "muted": [label.muted for label in labels],
        **sides,
    }
    lines = "length(datum.label)"
    mark = {
        "type": "text",
        "text": {"expr": "datum.label"},
        "fontSize": 11,
        "lineHeight": _LINE,
        "align": {"expr": "['right', 'center', 'left'][datum.side[0] + 1]"},
        "dx": {"expr": f"datum.side[0] * {_GAP}"},
        "dy": {"expr": f"(datum.side[1] * ({lines} + 1) - {lines} + 1) * {_LINE / 2}"},
        "color": line_chart.COLOUR if sum(not one.muted for one in plot.lines) > 1 else plots.INK,
    }
    layer = plots.layer(mark, columns, x=plot.x, y=plot.y)
    side = f"room < {plots.NARROW_BELOW} ? datum.narrow : datum.wide"
    layer["transform"] += [{"calculate": side, "as": "side"}, {"filter": "isValid(datum.side)"}]
    return layer
