"""Charts of servers under load: latency against throughput, and energy against load."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import node_key
from rigbench.analysis.serving import Curve, Point, judged_in_common
from rigbench.analysis.statistics import Interval
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS, metric
from rigbench.report import plotly_pieces as plots
from rigbench.report.document import Chart, Figure
from rigbench.report.numbers import Scale, capital
from rigbench.report.serving_tables import in_every_trial
from rigbench.report.serving_text import (
    HOLLOW_MARKS,
    curve_label,
    kind_text,
    level_text,
    level_title,
)
from rigbench.store.values import Key

_CURVES_IN_A_VIEW = 8
_MOST_LABELS = 16

Lines = dict[str, list[Point]]  # By the name of each curve.


def _pages(analysis: Analysis, label: str, found: list[Curve]) -> Iterator[tuple[str, Lines]]:
    for name, page in plots.pages(label, found, _CURVES_IN_A_VIEW):
        lines: Lines = {}
        for curve in page:
            own = analysis.on_host(curve_label(curve), curve.points[0].series)
            # Curves of one name differ in a length that goes with the load.
            own += f" at {level_text(curve.points[0])}" if own in lines else ""
            lines[own] = curve.points
        yield name, lines


def _measured(found: list[Curve]) -> list[Curve]:
    kept = (Curve([p for p in curve.points if p.series.counted], curve.params) for curve in found)
    return [curve for curve in kept if curve.points]


def _having(lines: Lines, *keys: Key) -> Lines:
    kept = {
        name: [one for one in points if all(in_every_trial(one.series, key) for key in keys)]
        for name, points in lines.items()
    }
    return {name: points for name, points in kept.items() if points}


def _points(lines: Lines) -> list[Point]:
    return [one for points in lines.values() for one in points]


def latency_chart(analysis: Analysis, found: list[Curve]) -> Chart:
    views: dict[str, Figure] = {}
    lacking: dict[str, None] = {}
    for kind, alike in grouped(_measured(found), lambda curve: kind_text(curve.points[0])).items():
        for page, every in _pages(analysis, kind, alike):
            x = Key(judged_in_common(_points(every)).throughput)
            # The one nearest to its limit comes first, since its view shows why a load missed.
            for latency in sorted(("latency", "ttft", "tpot"), key=lambda n: -_of_limit(every, n)):
                keys = {name: Key(f"{latency}_{name}_s") for name in reversed(LATENCY_STATISTICS)}
                if not (lines := _having(every, x, keys["mean"])):
                    continue
                common = [name for name, key in keys.items() if _having(lines, key) == lines]
                lacking |= dict.fromkeys(name for name in keys if name not in common)
                for y in dict.fromkeys([keys[common[0]], keys["mean"]]):
                    name = f"{capital(metric(y.name).label)}, {page}"
                    views[name] = _latency_figure(lines, x, y, latency)
    note = f"A point for each load; bars are 95% intervals. {HOLLOW_MARKS}"
    if lacking:
        note += " A percentile has a view only if every trial had enough requests for it."
    return Chart("Latency against throughput", dict(list(views.items())[: plots.MOST_VIEWS]), note)


def _of_limit(lines: Lines, latency: str) -> float:
    """The largest share of its limit that a point's mean takes; 0 without a limit."""
    key = Key(f"{latency}_mean_s")
    limited = (one for one in _points(_having(lines, key)) if latency in one.load["slo"])
    shares = (one.series.summaries[key].mean / one.load["slo"][latency] for one in limited)
    return max(shares, default=0)


def _latency_figure(lines: Lines, x: Key, y: Key, latency: str) -> Figure:
    points = _points(lines)
    means = [one.series.summaries[y].mean for one in points]
    scale = Scale.fitting("s", means)
    data = _traces(lines, x, y, scale)
    limits = {one.load["slo"].get(latency) for one in points}
    if len(limits) == 1 and (limit := limits.pop()):
        most = max(one.series.summaries[x].mean for one in points)
        means.append(limit)
        data.append(
            {
                "name": f"Limit on {LATENCIES[latency]}",
                "x": plots.rounded([0, 1.05 * most]),
                "y": plots.rounded([limit] * 2, scale),
                "mode": "lines",
                "line": {"color": plots.MUTED, "dash": "dash", "width": 1.2},
                "hoverinfo": "name+y",
            }
        )
    title = scale.heading(capital(metric(y.name).label))
    return plots.figure(
        data,
        showlegend=True,
        margin={"t": 44},
        xaxis=plots.axis(f"Throughput ({metric(x.name).label})", rangemode="tozero"),
        yaxis=plots.value_axis(title, min(means) / scale.size, max(means) / scale.size),
    )


def energy_chart(analysis: Analysis, found: list[Curve]) -> Chart:
    """Energies of unlike parts, or per token and per request, never share a view."""

    def view(point: Point, by_node: bool) -> tuple[Key, str, str]:
        key = Key(point.series.judged.energy)
        key = node_key(key) if by_node else key
        return key, point.series.covers(key), kind_text(point)

    pieces: dict[tuple[Key, str, str], list[Curve]] = {}
    for by_node, curve in product((True, False), found):
        for same, own in grouped(curve.points, partial(view, by_node=by_node)).items():
            if points := [one for one in own if same[0] in one.series.summaries]:
                pieces.setdefault(same, []).append(Curve(points, curve.params))
    views = {}
    for (key, parts, kind), alike in pieces.items():
        label = f"{capital(metric(key.name).label.removeprefix('node '))} of {parts}"
        for name, lines in _pages(analysis, f"{label}, {kind}", alike):
            views[name] = _energy_figure(lines, key, label)
    note = f"The energy of the window, idle power included; bars are 95% intervals. {HOLLOW_MARKS}"
    return Chart("Energy against load", dict(list(views.items())[: plots.MOST_VIEWS]), note)


def _energy_figure(lines: Lines, key: Key, label: str) -> Figure:
    points = _points(lines)
    means = [one.series.summaries[key].mean for one in points]
    scale, levels = Scale.fitting("J", means), sorted({one.level for one in points})
    xaxis = plots.value_axis(level_title(points[0]), levels[0], levels[-1])
    if len(levels) <= _MOST_LABELS:
        xaxis |= {"tickvals": levels, "ticktext": [f"{level:g}" for level in levels]}
    yaxis = plots.value_axis(scale.heading(label), min(means) / scale.size, max(means) / scale.size)
    data = _traces(lines, None, key, scale)
    return plots.figure(data, showlegend=True, margin={"t": 44}, xaxis=xaxis, yaxis=yaxis)


def _traces(lines: Lines, x: Key | None, y: Key, scale: Scale) -> list[Figure]:
    """Without `x`, the load is on that axis."""
    labelled = x and len(_points(lines)) <= _MOST_LABELS
    data = []
    for number, (name, points) in enumerate(lines.items()):
        colour, label = plots.colour(number), plots.text(name)
        across = [_estimate(one, x) if x else (one.level, None) for one in points]
        data.append(
            {
                "name": label,
                **plots.estimates("x", across, Scale()),
                **plots.estimates("y", [_estimate(one, y) for one in points], scale),
                "text": [level_text(one) for one in points],
                "textposition": "top center",
                "textfont": {"color": colour},
                "cliponaxis": False,
                "mode": "lines+markers" + ("+text" if labelled else ""),
                "line": {"color": colour, "width": 1.6},
                "marker": {
                    "size": 9,
                    "color": colour,
                    "symbol": ["circle" if one.qualifies else "circle-open" for one in points],
                },
                "hovertemplate": f"{label}, %{{text}}: %{{y}} {scale.unit}<extra></extra>",
            }
        )
    return data


def _estimate(point: Point, key: Key) -> tuple[float, Interval | None]:
    summary = point.series.summaries[key]
    return summary.mean, summary.ci95
