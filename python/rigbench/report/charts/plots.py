"""Pieces of figures. A figure is a Vega-Lite spec, which the page and `rigbench plot` both draw.

A figure has its own title, legend and units, since it may be saved. It has no width and no
colours of its own: vega.py adds those. Users' text goes into data and titles only, never into a
field's name or an expression.

Expressions may use `room`, the whole picture's width in pixels, and `gutter`, the part of it that
lies left of the plot.
"""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import sub
from string import ascii_uppercase
from typing import Any, NamedTuple, TypeVar

from rich.cells import cell_len

from rigbench.report.document import Figure, one_line
from rigbench.report.numbers import Scale

T = TypeVar("T")

MOST_VIEWS = 24
COLOURS = 8
HEIGHT = 320
INK, MUTED, RULE, SHADE, PAPER = (
    {"expr": name} for name in ("ink", "muted", "rule", "shade", "paper")
)
TOOLTIP = {"field": "tip"}  # A channel that shows the text in the column `tip`.
NARROW_BELOW = 560  # Pixels of `room`.
LETTER = 6.6  # Pixels for a letter of a label, in the widest font that a browser may fall back on.
DASHES = "M-1.3,0H-0.3M0.3,0H1.3"  # A legend's symbol for a dashed line.
_SHAPES = (
    *("circle", "square", "triangle-up", "diamond"),
    *("triangle-down", "cross", "triangle-right", "triangle-left"),
)
_LOGARITHMIC_FROM = 30
_MOST_TICKS = 16
_LEGEND_NAME = 36  # Letters. A longer name does not take a column from the others.
_AXIS_TITLE = 48  # Letters that fit beside a plot, and under one on a phone.
_LONGEST_LABEL = 56
# Shares of the font's size, in that same font. Other letters take 0.62.
_WIDTHS = {" .,:;'()/-ijl": 0.32, "frt": 0.4, ascii_uppercase: 0.72, "mwMW+=%@<>×": 0.9}
_LETTER_WIDTHS = {letter: width for letters, width in _WIDTHS.items() for letter in letters}
_SHORTEST_LINE = 36  # Letters of a title, on a phone.
_UNSCALED = Scale()
# Vega looks texts up in plain JavaScript objects, and fails on one that is exactly one of these.
_MISREAD = re.compile(
    r"if|constructor|hasOwnProperty|isPrototypeOf|propertyIsEnumerable|to(Locale)?String|valueOf"
    r"|__\w+__"
)


class Symbol(NamedTuple):
    """An entry of a legend."""

    colour: Figure
    shape: str = "circle"
    hollow: bool = False


def figure(title: str, subtitle: str, layers: list[Figure], height: int = HEIGHT) -> Figure:
    """`height` is that of the plot alone, without its title and axes."""
    return {"title": heading(title, subtitle), "height": height, "layer": layers}


def heading(title: str, subtitle: str) -> Figure:
    """Both wrap to the picture's width, since a longer line would squeeze the plot."""
    # Vega has no wrapping. `item.text` is the text as it was last drawn, so it may be in lines.
    # Vega-Lite's schema has no `encode` for a title, but the version in vega.py passes it on.
    own = "(isArray(item.text) ? join(item.text, ' ') : item.text)"
    # The title has 14 pixels, but is bold.
    letters = {"title": 16 * letter_width(title), "subtitle": 12 * letter_width(subtitle)}
    encode = {
        part: {"update": {"text": {"signal": wrapped(own, f"(room - 16) / {letter:.3g}")}}}
        for part, letter in letters.items()
    }
    return {"text": literal(title), "subtitle": literal(subtitle), "encode": encode}


def letter_width(words: str) -> float:
    """The mean over their widest stretch, as a share of the font's size."""
    words = one_line(words) or " "
    widths = (_LETTER_WIDTHS.get(one) or 0.62 * max(1, cell_len(one)) for one in words)
    ends, stretch = [0.0, *accumulate(widths)], min(len(words), _SHORTEST_LINE)
    widest: float = max(map(sub, ends[stretch:], ends))
    return widest / stretch


def literal(title: str) -> str:
    """For a title, or a name on an axis. A space at its end is not drawn."""
    title = one_line(title)
    return f"{title} " if _MISREAD.fullmatch(title) else title


def wrapped(text: str, letters: str) -> str:
    """An expression for the lines of `text`, of at most `letters` each. Both are expressions."""
    line = f"regexp(replace('(.{{1,N}})(?: +|$)|(.{{N}})', /N/g, floor({letters})), 'gu')"
    return f"split(trim(replace({text}, {line}, '$1$2\\n')), '\\n')"


def layer(mark: str | Figure, columns: dict[str, Sequence[Any]], **channels: Figure) -> Figure:
    """A mark for each row of `columns`, which take less room in the page than rows would."""
    return {**_data(columns), "mark": mark, "encoding": channels}


def layers(columns: Mapping[str, Sequence[Any]], *views: Figure) -> Figure:
    """Several marks from the same `columns`."""
    return {**_data(columns), "layer": list(views)}


def _data(columns: Mapping[str, Sequence[Any]]) -> Figure:
    return {
        "data": {"values": [{name: list(values) for name, values in columns.items()}]},
        "transform": [{"flatten": list(columns)}],
    }


def colour(number: int) -> Figure:
    return {"expr": f"series[{number % COLOURS}]"}


def colours(field: str, names: Sequence[str], title: str = "") -> Figure:
    """A colour channel with a legend, in the order of `names`."""
    scale = {"domain": list(names), "range": [colour(at) for at in range(len(names))]}
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend(names, title)}


def symbol(number: int) -> Symbol:
    """Each of the first 64 differs from the others in colour or shape, and the first 8 in both."""
    return Symbol(colour(number), _SHAPES[(number + number // COLOURS) % len(_SHAPES)])


def symbols(field: str, by_name: Mapping[str, Symbol], title: str = "") -> dict[str, Figure]:
    """The channels of a point mark, with one legend, unless the only name is empty.

    The legend also lists the names that no point has.
    """
    ranges: dict[str, list[Any]] = {
        "stroke": [one.colour for one in by_name.values()],
        "fill": [PAPER if one.hollow else one.colour for one in by_name.values()],
        "shape": [one.shape for one in by_name.values()],
    }
    names = list(by_name)
    shared = {
        "field": field,
        "type": "nominal",
        "legend": legend(names, title) if any(names) else None,
    }
    return {name: {**shared, "scale": {"domain": names, "range": ranges[name]}} for name in ranges}


def legend(names: Sequence[str], title: str = "") -> Figure:
    """In as many columns as fit. A name that is too long for one column wraps."""
    entry = round(min(max(map(len, names), default=0), _LEGEND_NAME) * LETTER) + 34
    columns = f"clamp(floor((room - gutter) / {entry}), 1, {max(1, len(names))})"
    letters = f"((room - gutter) / {columns} - 32) / {LETTER}"
    return {
        "title": literal(text(title)) or None,
        "columns": {"expr": columns},
        "labelExpr": wrapped(f"truncate(datum.label, 3 * floor({letters}), 'center')", letters),
    }


def text(label: str) -> str:
    label = one_line(label)
    if len(label) > _LONGEST_LABEL:
        return f"{label[: _LONGEST_LABEL // 2]}…{label[1 - _LONGEST_LABEL // 2 :]}"
    return label


def rounded(values: Iterable[float], scale: Scale = _UNSCALED) -> list[float]:
    return [float(f"{value / scale.size:.6g}") for value in values]


def axis(field: str, title: str, **scale: Any) -> Figure:
    """A position channel for numbers."""
    shown: str | list[str] = literal(title)
    if len(title) > _AXIS_TITLE:  # Cut short, it would lose its unit.
        shown = textwrap.wrap(one_line(title), _AXIS_TITLE, break_on_hyphens=False)
    return {"field": field, "type": "quantitative", "title": shown, "scale": scale}


def value_axis(
    field: str, title: str, values: Sequence[float], ends: Iterable[float] = (), zero: bool = True
) -> Figure:
    """With room for the `ends` of intervals, and logarithmic where the values lie far apart.

    Its scale has a known `domain`.
    """
    least, both = min(values), [*values, *ends]
    low, high = min(both), max(both)
    if least > 0 and max(values) > _LOGARITHMIC_FROM * least:
        # An interval may reach zero. Its bar then runs to the edge of the plot.
        return _logarithmic_axis(field, title, max(low, least / 10), high)
    start, end = (min(low, 0), max(high, 0)) if zero else (low, high)
    margin = max(0.08 * (end - start or abs(end) or 1), 1e-5 * abs(end))  # See `rounded`.
    start = max(start - margin, 0) if low >= 0 else start - margin
    return axis(field, title, domain=[start, end + margin], nice=False, zero=False)


def _logarithmic_axis(field: str, title: str, low: float, high: float) -> Figure:
    margin = max(high / low, 2) ** 0.06
    low, high = rounded([low / margin, high * margin])
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    steps = (1, 2, 5) if high < 1e3 * low else (1,)
    ticks = rounded(step * 10.0**decade for decade in decades for step in steps)
    scale = {"type": "log", "domain": [low, high], "nice": False, "clamp": True}
    channel = axis(field, f"{title}, logarithmic", **scale)
    return ticked(channel, [tick for tick in ticks if low <= tick <= high])


def ticked(channel: Figure, values: Iterable[float]) -> Figure:
    """With a tick at each of `values`, such as a parameter's, unless they are too many."""
    ticks = sorted(set(values))
    if not 0 < len(ticks) <= _MOST_TICKS:
        return channel
    # Vega would thin the ticks to `tickCount`, and leave most of a logarithmic axis's unlabelled.
    labels = {"labelExpr": "format(datum.value, ',.10~g')", "labelOverlap": "greedy"}
    return {**channel, "axis": {"values": ticks, "tickCount": _MOST_TICKS, **labels}}


def pages(
    label: str, items: list[T], size: int, most: int | None = MOST_VIEWS
) -> Iterator[tuple[str, list[T]]]:
    """A view for each page of `items`, up to `most` of them."""
    for start in range(0, len(items), size)[:most]:
        page = items[start : start + size]
        place = f"{start + 1} to {start + len(page)} of {len(items):,}" if len(items) > size else ""
        yield ", ".join(filter(None, [label, place])), page
