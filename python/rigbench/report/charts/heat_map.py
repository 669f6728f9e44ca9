"""A figure with a row for each host and a column for each case."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from rigbench.report.charts import plots
from rigbench.report.document import Figure, one_line

_STEPS = (3, 6, 12, 25)  # Percent, at which the colour deepens.
_OPACITIES = (0.08, 0.28, 0.5, 0.75, 1.0)
_BETTER, _WORSE = 0, 4  # Blue and vermilion, among the series' colours.
_LEAST_COLUMN = 10  # Pixels that a column needs for its label.
_MOST_WRAPPED_ROWS = 90
_OVERALL = 50  # The width of that column.
_BOLD_LETTER = 0.7  # Its width, as a share of the font's size.
_SWATCH = 34
_LINE = 18
_LONGEST_CASE, _LONGEST_HOST = 44, 28


class Mark(Enum):
    """Why a cell has no figure, or what is wrong with the one that it has."""

    FAILED = "×", "failed"
    SOME_FAILED = "", "some trials failed"
    SKIPPED = "s", "skipped"
    ABSENT = "·", "not run"
    UNMEASURED = "?", "not measured"
    PEERLESS = "○", "nothing to compare with"


class Cell(NamedTuple):
    percent: float | None  # Above the reference, where higher is worse.
    tip: str
    mark: Mark | None = None


class Row(NamedTuple):
    host: str
    overall: Cell
    cells: list[Cell]
    is_slow: bool


def figure(
    title: str, subtitle: str, cases: Sequence[str], rows: list[Row], ends: tuple[str, str]
) -> Figure:
    """`ends` name the two ends of the scale. Columns that do not fit continue below."""
    marks = [mark for mark in Mark if any(cell.mark is mark for row in rows for cell in row.cells)]
    step = 24 if len(rows) <= 10 else 18 if len(rows) <= 40 else 12 if len(rows) <= 70 else 9
    font = min(12, step)
    host = min(max(len(row.host) for row in rows), _LONGEST_HOST) * _BOLD_LETTER * font + 9
    longest = min(max(map(len, cases)), _LONGEST_CASE)
    needed = f"ceil({len(cases) * _LEAST_COLUMN} / space)"
    sizes = {
        "left": f"min({host:.0f}, 0.3 * room)",
        "first": f"left + {_OVERALL + 4}",
        "space": "room - first - 14",
        "bands": f"{needed} * {len(rows)} <= {_MOST_WRAPPED_ROWS} ? {needed} : 1",
        "across": f"ceil({len(cases)} / bands)",
        "cell": "min(space / across, 180)",
        "level": f"cell >= {longest * plots.LETTER + 6:.0f}",
        "size": "clamp(floor(cell), 9, 11)",
        "head": f"level ? 20 : {longest} * size * 0.6 + 12",
        "band": f"head + {len(rows) * step + 10}",
        "keys": "max(1, floor((room - 14) / 165))",
        "top": f"44 + ceil({len(marks)} / keys) * {_LINE}",
        "height": "top + bands * band",
    }
    params: list[Figure] = [{"name": name, "expr": size} for name, size in sizes.items()]
    params += [
        {"name": "hosts", "value": [one_line(row.host) for row in rows]},
        {"name": "cases", "value": [one_line(case) for case in cases]},
    ]
    layers = [
        *_scale(ends),
        *_keys(marks),
        _case_labels(len(cases)),
        _hosts(rows, len(cases), step, font),
        _cells(rows, step),
    ]
    return {**plots.figure(title, subtitle, layers), "params": params}


def _depth(percent: float | None) -> int | None:
    if percent is None:
        return None
    return bisect_left(_STEPS, abs(percent)) * (1 if percent > 0 else -1)


def _mark(kind: str, tip: bool = False, /, **expressions: object) -> Figure:
    look = {name: {"expr": str(expression)} for name, expression in expressions.items()}
    return {"mark": {"type": kind, **look}, "encoding": {"tooltip": plots.TOOLTIP} if tip else {}}


def _group(columns: dict[str, Sequence[object]], layers: list[Figure], **fields: str) -> Figure:
    """Layers that share their data, to which `fields` are added."""
    shared = plots.layer("rect", columns)
    computed = [{"calculate": expression, "as": name} for name, expression in fields.items()]
    return {"data": shared["data"], "transform": shared["transform"] + computed, "layer": layers}


def _where(test: str, layer: Figure) -> Figure:
    return {"transform": [{"filter": test}], **layer}


def _box(width: str | float, height: float, tip: bool = False) -> Figure:
    """At the datum's `x` and `y`. The theme's paper shows through, so it suits light and dark."""
    failed, some = (f"datum.mark == {list(Mark).index(m)}" for m in (Mark.FAILED, Mark.SOME_FAILED))
    hue = f"datum.depth > 0 ? series[{_WORSE}] : datum.depth < 0 ? series[{_BETTER}] : ink"
    depth = f"isValid(datum.depth) ? {list(_OPACITIES)}[abs(datum.depth)] : 0"
    return _mark(
        "rect",
        tip,
        x="datum.x",
        x2=f"datum.x + {width} - ({width} > 6 ? 1 : 0)",
        y="datum.y",
        y2=f"datum.y + {height - 1}",
        fill=hue,
        fillOpacity=f"{failed} ? 0.85 : {depth}",
        stroke="ink",
        strokeWidth=f"{some} ? 1.5 : 0",
    )


def _inside(text: str, width: str | float, height: float, size: str | float) -> Figure:
    is_dark = f"datum.mark == {list(Mark).index(Mark.FAILED)} || abs(datum.depth) == {len(_STEPS)}"
    place = {"x": f"datum.x + ({width} - 1) / 2", "y": f"datum.y + {height / 2}"}
    return _mark("text", True, text=text, fontSize=size, fill=f"{is_dark} ? paper : ink", **place)


def _glyph() -> str:
    return f"{[mark.value[0] for mark in Mark]}[datum.mark]"


def _scale(ends: tuple[str, str]) -> list[Figure]:
    depths = range(-len(_STEPS), len(_STEPS) + 1)
    bounds = [*(f"−{step}" for step in reversed(_STEPS)), *(f"+{step}" for step in _STEPS), ""]
    names = [f"% {ends[0]}", *[""] * (len(depths) - 2), f"% {ends[1]}"]
    small = {"fontSize": 11, "fill": "muted"}
    end = {"x": f"datum.depth < 0 ? 0 : {len(depths) * _SWATCH}", "y": 4}
    layers = [
        _box(_SWATCH, 11),
        _mark("text", text="datum.bound", x=f"datum.x + {_SWATCH}", y=31, **small),
        _mark("text", text="datum.end", align="datum.depth < 0 ? 'left' : 'right'", **end, **small),
    ]
    columns: dict[str, Sequence[object]] = {"depth": depths, "bound": bounds, "end": names}
    return [_group(columns, layers, x=f"(datum.depth + {len(_STEPS)}) * {_SWATCH}", y="12")]


def _keys(marks: list[Mark]) -> list[Figure]:
    columns: dict[str, Sequence[object]] = {
        "at": range(len(marks)),
        "mark": [list(Mark).index(mark) for mark in marks],
        "tip": [mark.value[1] for mark in marks],
    }
    name = _mark("text", text="datum.tip", x="datum.x + 19", y="datum.y + 7", align="'left'")
    layers = [_box(14, 14), _inside(_glyph(), 14, 14, 12), name]
    place = {"x": "datum.at % keys * 165", "y": f"44 + floor(datum.at / keys) * {_LINE}"}
    return [_group(columns, layers, **place)] if marks else []


def _case_labels(count: int) -> Figure:
    """Where the columns are too narrow, only some have a label."""
    label = _mark(
        "text",
        True,
        text=f"truncate(datum.tip, {_LONGEST_CASE}, 'center')",
        x="first + (datum.column % across + 0.5) * cell",
        y="top + floor(datum.column / across) * band + head - (level ? 9 : 4)",
        angle="level ? 0 : 270",
        align="level ? 'center' : 'left'",
        fontSize="size",
    )
    labelled = _where("datum.column % across % ceil(9 / cell) == 0", label)
    return _group({"column": range(count)}, [labelled], tip="cases[datum.column]")


def _hosts(rows: list[Row], cases: int, step: int, font: int) -> Figure:
    """Their names and overall figures, again beside each band of columns."""
    overall = [row.overall for row in rows]
    columns: dict[str, Sequence[object]] = {
        "row": range(len(rows)),
        "slow": [row.is_slow for row in rows],
        "depth": [_depth(cell.percent) for cell in overall],
        "text": [_signed(cell.percent) for cell in overall],
        "said": [cell.tip for cell in overall],
    }
    name = _mark(
        "text",
        True,
        # Hosts' names tend to differ at their ends.
        text=f"truncate(datum.host, floor((left - 8) / {_BOLD_LETTER * font}), 'center')",
        x="left - 6",
        y=f"datum.y + {step / 2}",
        align="'right'",
        fontSize=font,
        fontWeight="datum.slow ? 'bold' : 'normal'",
    )
    title = _mark(
        "text", text="'Overall'", x=f"left + {_OVERALL / 2}", y="datum.y - 9", fontSize=11
    )
    figures = _inside("datum.text", _OVERALL, step, min(font, 11))
    group = _group(
        columns,
        [name, _box(_OVERALL, step, True), figures, _where("datum.row == 0", title)],
        host="hosts[datum.row]",
        tip="datum.host + ': ' + datum.said",
        x="left",
        y=f"top + datum.part * band + head + datum.row * {step}",
    )
    parts = {"calculate": f"sequence(ceil({cases} / across))", "as": "part"}
    group["transform"][1:1] = [parts, {"flatten": ["part"]}]
    return group


def _signed(percent: float | None) -> str:
    if percent is None:
        return "–"
    return f"{round(percent, 1) + 0.0:+,.{1 if abs(percent) < 100 else 0}f}%".replace("-", "−")


def _cells(rows: list[Row], step: int) -> Figure:
    cells, across = [cell for row in rows for cell in row.cells], len(rows[0].cells)
    places = {mark: at for at, mark in enumerate(Mark)}
    columns: dict[str, Sequence[object]] = {
        "at": range(len(cells)),
        "percent": [None if cell.percent is None else round(cell.percent) for cell in cells],
        "depth": [_depth(cell.percent) for cell in cells],
        "mark": [places[cell.mark] if cell.mark else -1 for cell in cells],
        "said": [cell.tip for cell in cells],
    }
    # A sign in each coloured cell keeps the two ends of the scale apart in grey.
    fits = f"{step} >= 12 && cell >= 10 + 6 * length('' + abs(datum.percent))"
    number = f"(datum.depth > 0 ? '+' : '−') + ({fits} ? abs(datum.percent) : '')"
    size = f"min({min(step, 11)}, cell + 2)"
    text = _inside(f"isValid(datum.depth) ? {number} : {_glyph()}", "cell", step, size)
    has_text = "isValid(datum.depth) ? datum.depth != 0 && cell >= 5 : true"
    return _group(
        columns,
        [_box("cell", step, True), _where(has_text, text)],
        row=f"floor(datum.at / {across})",
        column=f"datum.at % {across}",
        host="hosts[datum.row]",
        case="cases[datum.column]",
        tip="datum.case + ' on ' + datum.host + ': ' + datum.said",
        x="first + datum.column % across * cell",
        y=f"top + floor(datum.column / across) * band + head + datum.row * {step}",
    )
