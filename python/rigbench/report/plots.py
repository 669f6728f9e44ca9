"""Pieces of figures. A figure is a Vega-Lite spec, which the page and `rigbench plot` both draw.

A figure has its own title, legend and units, since it may be saved. It has no width and no
colours of its own: vega.py adds those. Users' text goes into data and titles only, never into a
field's name or an expression.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

from rigbench.report.document import Figure, one_line
from rigbench.report.numbers import Scale

T = TypeVar("T")

MOST_VIEWS = 24
COLOURS = 8
INK, MUTED, RULE, SHADE, PAPER = (
    {"expr": name} for name in ("ink", "muted", "rule", "shade", "paper")
)
TOOLTIP = {"field": "tip"}  # A channel that shows the text in the column `tip`.
_LOGARITHMIC_FROM = 30
_LONGEST_LABEL = 56
_UNSCALED = Scale()


def figure(title: str, subtitle: str, layers: list[Figure], height: int = 320) -> Figure:
    """`height` is that of the plot alone, without its title and axes."""
    return {"title": heading(title, subtitle), "height": height, "layer": layers}


def heading(title: str, subtitle: str) -> Figure:
    return {"text": one_line(title), "subtitle": one_line(subtitle)}


def layer(mark: str | Figure, columns: dict[str, Sequence[Any]], **channels: Figure) -> Figure:
    """A mark for each row of `columns`, which take less room in the page than rows would."""
    return {
        "data": {"values": [{name: list(values) for name, values in columns.items()}]},
        "transform": [{"flatten": list(columns)}],
        "mark": mark,
        "encoding": channels,
    }


def colour(number: int) -> Figure:
    return {"expr": f"series[{number % COLOURS}]"}


def colours(field: str, names: Sequence[str], title: str = "") -> Figure:
    """A colour channel with a legend, in the order of `names`."""
    scale = {"domain": list(names), "range": [colour(at) for at in range(len(names))]}
    return {"field": field, "type": "nominal", "scale": scale, "title": text(title) or None}


def text(label: str) -> str:
    label = one_line(label)
    if len(label) > _LONGEST_LABEL:
        return f"{label[: _LONGEST_LABEL // 2]}…{label[1 - _LONGEST_LABEL // 2 :]}"
    return label


def rounded(values: Iterable[float], scale: Scale = _UNSCALED) -> list[float]:
    return [float(f"{value / scale.size:.6g}") for value in values]


def axis(field: str, title: str, **scale: Any) -> Figure:
    """A position channel for numbers."""
    return {"field": field, "type": "quantitative", "title": one_line(title), "scale": scale}


def value_axis(field: str, title: str, low: float, high: float) -> Figure:
    """From zero, or logarithmic where the values lie far apart."""
    if low <= 0 or high <= _LOGARITHMIC_FROM * low:
        return axis(field, title, zero=True)
    return axis(field, f"{title}, logarithmic", type="log")


def pages(label: str, items: list[T], size: int) -> Iterator[tuple[str, list[T]]]:
    """A view for each page of `items`, as far as a report has room for them."""
    for start in range(0, min(len(items), size * MOST_VIEWS), size):
        page = items[start : start + size]
        place = f"{start + 1} to {start + len(page)} of {len(items):,}" if len(items) > size else ""
        yield ", ".join(filter(None, [label, place])), page
