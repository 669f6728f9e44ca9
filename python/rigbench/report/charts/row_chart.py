"""A figure with a labelled row for each item. In a narrow picture each label is above its row."""

from __future__ import annotations

from collections.abc import Sequence

from rigbench.report.charts import plots
from rigbench.report.document import Figure, one_line

_LINE = 14  # Pixels from one line of a label to the next.
_MOST_LINES = 3
_LABELS_SHARE = 0.38  # Of a wide picture, at most.


def place(offset: str = "0") -> Figure:
    """The y channel for the row in the column `row`. `offset`, an expression, is from -1 to 1."""
    return {"value": {"expr": f"(datum.row + 1) * step - body / 2 + ({offset}) * (body / 2 - 5)"}}


def figure(
    title: str, subtitle: str, labels: Sequence[str], layers: list[Figure], ends: Sequence[str] = ()
) -> Figure:
    """`ends` are short texts at the right end of each row."""
    labels = [one_line(label) for label in labels]
    longest = max(map(len, labels))
    right = round(max(map(len, ends)) * plots.LETTER) + 12 if ends else 0
    least = 34 if len(labels) <= 8 else 24
    letter = round(max(plots.LETTER, 12 * max(map(plots.letter_width, labels))), 1)
    letters = f"(narrow ? room - {right + 20} : {_LABELS_SHARE} * room) / {letter}"
    sizes = {
        "narrow": f"room < {plots.NARROW_BELOW}",
        "letters": f"max(floor({letters}), 10)",
        "lines": f"{longest} <= letters ? 1 : min(ceil({longest + 6} / letters), {_MOST_LINES})",
        "gutter": f"narrow ? 14 : min({longest}, letters) * {letter} + 14",
        "body": f"narrow ? 24 : max({least}, lines * {_LINE} + 4)",
        "step": f"body + (narrow ? lines * {_LINE} + 2 : 0)",
        "height": f"{len(labels)} * step",
    }
    rows = {"row": range(len(labels)), "label": labels, "end": ends}
    behind = plots.layers(rows, _stripes(), _labels(), *([_ends()] if ends else []))
    params = [{"name": name, "expr": size} for name, size in sizes.items()]
    return {**plots.figure(title, subtitle, [behind, *layers]), "params": params}


def _stripes() -> Figure:
    corners = {"x": "0", "x2": "width", "y": "datum.row * step", "y2": "(datum.row + 1) * step"}
    return {
        "transform": [{"filter": "datum.row % 2 == 0"}],
        "mark": {"type": "rect", "color": plots.INK, "opacity": 0.05, **_computed(corners)},
    }


def _labels() -> Figure:
    # If it takes too many lines word by word, it is cut anywhere, and loses its middle if need be.
    cut = "replace(truncate(datum.label, lines * letters, 'center'), / /g, '\\u00a0')"
    look = {
        "text": "datum.lines",
        "x": "narrow ? 3 : -8",
        "align": "narrow ? 'left' : 'right'",
        "y": f"datum.row * step + (narrow ? 11 : (step - (length(datum.lines) - 1) * {_LINE}) / 2)",
    }
    fitted = f"length(datum.lines) <= lines ? datum.lines : {plots.wrapped(cut, 'letters')}"
    return {
        "transform": [
            {"calculate": plots.wrapped("datum.label", "letters"), "as": "lines"},
            {"calculate": fitted, "as": "lines"},
        ],
        "mark": {"type": "text", "fontSize": 12, "lineHeight": _LINE, **_computed(look)},
        "encoding": {"tooltip": {"field": "label"}},
    }


def _ends() -> Figure:
    look = {
        "text": "datum.end",
        "x": "width + (narrow ? -3 : 8)",
        "align": "narrow ? 'right' : 'left'",
        "y": "datum.row * step + (narrow ? 11 : step / 2)",
    }
    return {"mark": {"type": "text", "fontSize": 12, **_computed(look)}}


def _computed(properties: dict[str, str]) -> Figure:
    return {name: {"expr": expression} for name, expression in properties.items()}
