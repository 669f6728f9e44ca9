"""The figure of one trial over time: a row for each phase, and a panel for each quantity."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import WALL
from rigbench.model.records import Phase, Trial
from rigbench.report.charts import plots
from rigbench.report.charts.traces import WORKLOAD, Panel, Trace, in_order, pieces
from rigbench.report.document import Figure
from rigbench.report.numbers import Scale, count
from rigbench.store import layout

_PANEL_HEIGHT = 108
_PHASE_HEIGHT = 18
_MOST_PHASE_NAMES = 16
_FEWEST_POINTS, _MOST_POINTS = 20, 1_000  # In a line.
_FINEST = 1e-3  # Of the trial's time. A shorter gap would be narrower than a pixel.
_SOLID, _DASHED, _DOTTED, _DASH_DOT = [1, 0], [7, 3], [1, 3], [8, 3, 1, 3]
_DASHES = (_SOLID, _DASHED, _DASH_DOT, _DOTTED)
# These leave all the colours to the GPUs, and look the same in every figure.
_FIXED_LOOKS = {
    "CPU": (plots.INK, _SOLID),
    "DRAM": (plots.INK, _DOTTED),
    "node": (plots.INK, _DASH_DOT),
    WORKLOAD: (plots.MUTED, _DASHED),
}
# Only a mouse drags and only Ctrl turns the wheel into a zoom, so that the page still scrolls.
_ZOOM = {
    "type": "interval",
    "encodings": ["x"],
    "zoom": "wheel![event.ctrlKey]",
    "translate": "[mousedown, window:mouseup] > window:mousemove!",
}
_HOVER = {
    "type": "point",
    "fields": ["k", "t"],
    "nearest": True,
    "on": "pointerover",
    "clear": "pointerout",
}
# With `nearest`, Vega-Lite 6.4 looks for a tooltip's field in the mark and not in the mark's data.
_NEAREST_TIP = {"expr": "(datum.datum||datum).tip"}
# The marks that catch the pointer wait for one, so that a saved figure has none of them.
_POINTED = {"name": "pointed", "value": False, "on": [{"events": "pointerover", "update": "true"}]}


class Detail(NamedTuple):
    points: int  # Of all lines together.
    spans: int  # Of phases.


class _Span(NamedTuple):
    row: str
    start_s: float
    end_s: float
    timed_s: float


def figure(
    title: str, notes: Sequence[str], trial: Trial, traces: list[Trace], detail: Detail
) -> Figure:
    end = max(trial["metrics"].get(WALL.name) or 0, *(one.readings[-1][0] for one in traces))
    by_panel = grouped(traces, lambda trace: trace.panel)
    ranges = {panel: _range(own) for panel, own in by_panel.items()}
    scales = {panel: _scale(panel, high) for panel, (_, high) in ranges.items()}
    phases, unnamed = _spans(trial["phases"], detail.spans)
    panels = [_panel(at, p, scales[p], ranges[p], bool(phases)) for at, p in enumerate(scales)]
    panels[0]["layer"][-2]["encoding"] |= _looks([trace.name for trace in traces], trial)
    time = plots.axis("t", "Time (s)", domain=plots.rounded([0, end]), nice=False)
    panels[-1]["encoding"]["x"] = time | {"axis": {"grid": False}}
    if unnamed:
        notes = [*notes, f"Not drawn: {count(unnamed, 'shorter phase')}; see {layout.TRIAL}."]
    lines, points = ([f"{kind}{at}" for at in range(len(panels))] for kind in ("line", "point"))
    units = [scale.unit for scale in scales.values()]
    tip = f"datum.name+': '+datum.v+' '+{units}[datum.p]+' at '+datum.t+' s'"
    return {
        "title": plots.heading(title, " ".join(notes)),
        "datasets": {"phases": [_span_columns(phases)]},
        "data": {"values": _rows(traces, scales, detail.points, end)},
        "transform": [{"flatten": ["t", "v"]}, {"calculate": tip, "as": "tip"}],
        "params": [
            _POINTED,
            {"name": "zoom", "select": _ZOOM, "bind": "scales", "views": lines},
            {"name": "hover", "select": _HOVER, "views": points},
            {
                "name": "chosen",
                "select": {"type": "point", "fields": ["name"], "on": "none"},
                "bind": "legend",
                "views": lines[:1],
            },
        ],
        "vconcat": [*([_phase_rows(phases)] if phases else []), *panels],
        "spacing": 12,
        "resolve": {"scale": {"x": "shared"}},
    }


def _range(traces: list[Trace]) -> tuple[float, float]:
    values = [value for trace in traces for _, value in trace.readings]
    return min(values), max(values)


def _scale(panel: Panel, peak: float) -> Scale:
    return Scale(panel.unit, 100) if panel.unit == "cores" else Scale.fitting(panel.unit, [peak])


def _decimals(end: float, readings: int) -> int:
    """Enough to keep apart the times of so many evenly spaced readings."""
    return max(0, math.ceil(math.log10(2 * readings / end))) if end > 0 else 0


def _rows(traces: list[Trace], scales: dict[Panel, Scale], points: int, end: float) -> list[Figure]:
    """One for each unbroken piece of a line. Short lines leave their share to the longer ones."""
    rows: list[Figure] = []
    panels = list(scales)
    for done, (panel, name, readings) in enumerate(sorted(traces, key=lambda t: len(t.readings))):
        most = max(_FEWEST_POINTS, min(_MOST_POINTS, points // (len(traces) - done)))
        size, decimals = scales[panel].size, _decimals(end, max(len(readings), 50))
        for piece in pieces(readings, most, _FINEST * end * (len(readings) > most)):
            points -= len(piece)
            rows.append(
                {
                    "p": panels.index(panel),
                    "k": len(rows),
                    "name": name,
                    "t": [round(time, decimals or None) for time, _ in piece],
                    "v": [_short(value / size) for _, value in piece],
                }
            )
    return rows


def _short(value: float) -> float:
    rounded = float(f"{value:.4g}")
    return int(rounded) if rounded.is_integer() and abs(rounded) < 1e9 else rounded


def _looks(names: list[str], trial: Trial) -> Figure:
    """No two of up to 32 devices or nodes have both the same colour and the same dashes."""
    fixed = {} if trial.get("members") else _FIXED_LOOKS
    looks = {name: look for name, look in fixed.items() if name in names}
    for at, name in enumerate(in_order([name for name in names if name not in looks])):
        looks[name] = plots.colour(at), _DASHES[(at + at // plots.COLOURS) % len(_DASHES)]
    colours, dashes = zip(*looks.values())
    colour = plots.colours("name", list(looks))
    colour["scale"]["range"] = colours
    colour["legend"] |= {"symbolType": "stroke", "symbolSize": 500}
    dash = {"field": "name", "scale": {"domain": list(looks), "range": dashes}}
    return {"color": colour, "strokeDash": dash}


def _panel(
    at: int, panel: Panel, scale: Scale, ends: tuple[float, float], has_phases: bool
) -> Figure:
    values = [one / scale.size for one in ends]
    values += [] if panel.unit == "°C" else [0]  # That also keeps the axis linear.
    values += [100] if panel.unit == "%" else []
    value = plots.value_axis("v", scale.heading(panel.title), values, zero=False)
    line = {
        "name": f"line{at}",
        "transform": [{"filter": f"datum.p=={at}"}],
        # Round ends make a lone reading between two gaps a dot.
        "mark": {"type": "line", "strokeWidth": 1.5, "strokeCap": "round"},
        "encoding": {
            "y": value | {"axis": {"tickCount": 3}},
            "detail": {"field": "k"},
            "color": {"field": "name"},
            "strokeDash": {"field": "name"},
            "opacity": {"condition": {"param": "chosen", "value": 1}, "value": 0.12},
        },
    }
    point = {
        "name": f"point{at}",
        "transform": [{"filter": f"pointed&&datum.p=={at}"}],
        "mark": {"type": "circle", "color": plots.INK, "tooltip": _NEAREST_TIP},
        "encoding": {
            "y": {"field": "v", "type": "quantitative"},
            "opacity": {"condition": {"param": "hover", "empty": False, "value": 1}, "value": 0},
        },
    }
    # The grid shows through, and a phase inside another is darker.
    shade = {"type": "rect", "color": plots.INK, "fillOpacity": 0.05, "stroke": plots.RULE}
    return {
        "height": _PANEL_HEIGHT,
        "encoding": {"x": {"field": "t", "type": "quantitative", "axis": None}},
        "layer": [*([_of_phases(shade)] if has_phases else []), line, point],
    }


def _length(phase: Phase) -> float:
    return phase["metrics"].get(WALL.name) or 0


def _spans(phases: list[Phase], most: int) -> tuple[list[_Span], int]:
    """In order of time, and how many names have no room.

    A phase that recurs too often is one span. With only some of its runs, it would seem to stop.
    """
    by_name = grouped(phases, lambda one: one["name"]).values()
    shown = sorted(by_name, key=lambda runs: -sum(map(_length, runs)))[:_MOST_PHASE_NAMES]
    spans: list[_Span] = []
    for done, runs in enumerate(sorted(shown, key=len), 1):
        name, timed_s = runs[0]["name"], sum(map(_length, runs))
        if any(run.get("in_pieces") for run in runs):
            name += " (sum of several spans)"
        own = [_Span(name, r["start_s"], r["start_s"] + _length(r), _length(r)) for r in runs]
        if len(own) > max(1, most - len(spans) - (len(shown) - done)):
            first, last = min(one.start_s for one in own), max(one.end_s for one in own)
            own = [_Span(f"{name} ({len(own):,} runs, first to last)", first, last, timed_s)]
        spans += own
    return sorted(spans, key=lambda one: (one.start_s, -one.end_s)), len(by_name) - len(shown)


def _span_columns(spans: list[_Span]) -> Figure:
    def took(seconds: float) -> str:
        return Scale.fitting("s", [seconds]).with_unit(seconds) if seconds else "not timed"

    return {
        "phase": [plots.literal(span.row) for span in spans],
        "t": plots.rounded(span.start_s for span in spans),
        "end": plots.rounded(span.end_s for span in spans),
        "took": [took(span.timed_s) for span in spans],
    }


def _of_phases(mark: Figure, *more: str, **channels: Figure) -> Figure:
    return {
        "data": {"name": "phases"},
        "transform": [{"flatten": ["t", "end", *more]}],
        "mark": {**mark, "clip": True},
        "encoding": {"x2": {"field": "end"}, **channels},
    }


def _phase_rows(spans: list[_Span]) -> Figure:
    """Names are inside the plot, where a phone has room. An outline keeps a short span visible."""
    labels = {
        "labelAlign": "left",
        "labelPadding": -5,
        "labelLimit": {"expr": "room - gutter - 20"},
    }
    axis = {**labels, "ticks": False, "domain": False, "zindex": 1}
    rows = _of_phases(
        {"type": "bar", "color": plots.RULE, "stroke": plots.MUTED, "strokeWidth": 0.6},
        "phase",
        "took",
        x={"field": "t", "type": "quantitative", "axis": None},
        y={"field": "phase", "sort": None, "title": None, "axis": axis},
        tooltip=plots.TOOLTIP,
    )
    tip = "datum.phase+': '+datum.took+', from '+datum.t+' s'"
    rows["transform"].append({"calculate": tip, "as": "tip"})
    return {**rows, "height": _PHASE_HEIGHT * len({span.row for span in spans})}
