"""Pieces of Plotly figures, as plain JSON: its Python objects take too long to import."""

from __future__ import annotations

import html
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from rigbench.analysis.statistics import Interval
from rigbench.report.document import Figure, one_line
from rigbench.report.numbers import Scale

T = TypeVar("T")

MOST_VIEWS = 24
# The page puts its theme's colours in place of these; see page.css.
INK, MUTED, RULE = "var(--ink)", "var(--muted)", "var(--rule)"
_COLOURS = 8
_LOGARITHMIC_FROM = 30
_LONGEST_LABEL = 56
_UNSCALED = Scale()


def colour(number: int) -> str:
    return f"var(--series-{number % _COLOURS})"


def text(label: str) -> str:
    """Plotly reads tags in every label."""
    label = one_line(label)
    if len(label) > _LONGEST_LABEL:
        label = f"{label[: _LONGEST_LABEL // 2]}…{label[1 - _LONGEST_LABEL // 2 :]}"
    return html.escape(label, quote=False)


def rounded(values: Iterable[float], scale: Scale = _UNSCALED) -> list[float]:
    return [float(f"{value / scale.size:.6g}") for value in values]


def estimates(
    on: str, points: list[tuple[float, Interval | None]], scale: Scale, **style: str
) -> Figure:
    """A trace's values on the axis "x" or "y", with their intervals as error bars."""
    above = rounded((ends[1] - at if ends else 0 for at, ends in points), scale)
    below = rounded((at - ends[0] if ends else 0 for at, ends in points), scale)
    bars = {"array": above, "arrayminus": below, "symmetric": False, "thickness": 1.4, "width": 0}
    return {on: rounded((at for at, _ in points), scale), f"error_{on}": {**bars, **style}}


def bars(name: str, by_row: dict[int, float], scale: Scale, at: int, marks: bool = False) -> Figure:
    """Horizontal, in the colour with the number `at`. With `marks`, each is only its end."""
    bar = {"type": "bar", "width": 0.6, "marker": {"color": colour(at), "line": {"width": 0}}}
    mark = {"mode": "markers", "marker": {"color": colour(at), "size": 11, "symbol": "diamond"}}
    return {
        **(mark if marks else bar),
        "orientation": "h",
        "name": name,
        "x": rounded(by_row.values(), scale),
        "y": list(by_row),
        "hovertemplate": f"{name}: %{{x}} {scale.unit}<extra></extra>",
    }


def axis(title: str, **more: Any) -> Figure:
    return {"title": {"text": text(title)}, **more}


def value_axis(title: str, low: float, high: float) -> Figure:
    if low <= 0 or high <= _LOGARITHMIC_FROM * low:
        return axis(title, rangemode="tozero")
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if len(decades) < 7 else (1,)
    ticks = rounded(step * 10.0**decade for decade in decades for step in steps)
    labels = [f"{tick:,.10g}" for tick in ticks]
    return axis(f"{title}, logarithmic", type="log", tickvals=ticks, ticktext=labels)


def rows_axis(labels: list[str]) -> Figure:
    """A row for each label, the first on top. Positions, since labels may be cut to look alike."""
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": [text(label) for label in labels],
        "range": [len(labels) - 0.5, -0.5],
        "fixedrange": True,
        "showgrid": False,
        "showline": False,
        "ticks": "",
    }


def rows_height(rows: int) -> int:
    return 110 + rows * (38 if rows <= 8 else 26)


def figure(data: list[Figure], height: int = 400, **layout: Any) -> Figure:
    return {"data": data, "layout": {"height": height, **layout}}


def stripes(rows: int) -> list[Figure]:
    band = {"xref": "paper", "x0": 0, "x1": 1}
    return [{**band, "y0": row - 0.5, "y1": row + 0.5} for row in range(0, rows, 2)]


def pages(label: str, items: list[T], size: int) -> Iterator[tuple[str, list[T]]]:
    """A view for each page of `items`, as far as a report has room for them."""
    for start in range(0, min(len(items), size * MOST_VIEWS), size):
        page = items[start : start + size]
        place = f"{start + 1} to {start + len(page)} of {len(items):,}" if len(items) > size else ""
        yield ", ".join(filter(None, [label, place])), page
