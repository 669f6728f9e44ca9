"""Charts of servers under load: latency against throughput, and energy against load."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import grouped
from rigbench.analysis.quantities import node_key
from rigbench.analysis.serving import Curve, Point, judged_in_common
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS, metric
from rigbench.report.charts import line_chart, plots, point_labels
from rigbench.report.charts.chart_text import BARS, mean_text, source, views_left_out
from rigbench.report.charts.line_chart import scaled
from rigbench.report.charts.point_labels import Labelled, Plot
from rigbench.report.comparisons import LOAD_WINDOW
from rigbench.report.document import Chart
from rigbench.report.numbers import Scale, capital
from rigbench.report.serving_tables import in_every_trial
from rigbench.report.serving_text import (
    HOLLOW_ENTRY,
    curve_label,
    kind_text,
    level_text,
    level_title,
    seconds_text,
)
from rigbench.store.values import Key

_CURVES_IN_A_VIEW = 8

Lines = dict[str, list[Point]]  # By the name of each curve.
# Each with the function that draws it, since only those that the page has room for are drawn.
Views = dict[str, tuple[Lines, Callable[[Lines], Labelled]]]


def _pages(analysis: Analysis, label: str, found: list[Curve]) -> Iterator[tuple[str, Lines]]:
    for name, page in plots.pages(label, found, _CURVES_IN_A_VIEW, None):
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
    views: Views = {}
    lacking = False
    for kind, alike in grouped(_measured(found), lambda curve: kind_text(curve.points[0])).items():
        for page, every in _pages(analysis, kind, alike):
            x = Key(judged_in_common(_points(every)).throughput)
            # The one nearest to its limit comes first, since its view shows why a load missed.
            for latency in sorted(("latency", "ttft", "tpot"), key=lambda n: -_of_limit(every, n)):
                keys = {name: Key(f"{latency}_{name}_s") for name in reversed(LATENCY_STATISTICS)}
                if not (lines := _having(every, x, keys["mean"])):
                    continue
                common = [name for name, key in keys.items() if _having(lines, key) == lines]
                lacking |= len(common) < len(keys)
                for y in dict.fromkeys([keys[common[0]], keys["mean"]]):
                    name = f"{capital(metric(y.name).label)}, {page}"
                    views[name] = lines, partial(_latency_figure, x, y, latency)
    note = "A percentile has a view only if every trial had enough requests for it."
    return _chart("Latency against throughput", views, note if lacking else "")


def _chart(title: str, views: Views, note: str = "") -> Chart:
    shown = list(views.items())[: plots.MOST_VIEWS]
    drawn = {name: draw(lines) for name, (lines, draw) in shown}
    note += point_labels.note(drawn.values()) + views_left_out(len(views), len(drawn))
    series = {name: [one.series for one in _points(lines)] for name, (lines, _) in shown}
    figures = {name: one.figure for name, one in drawn.items()}
    return Chart(title, figures, note.strip(), series=series)


def _of_limit(lines: Lines, latency: str) -> float:
    """The largest share of its limit that a point's mean takes; 0 without a limit."""
    key = Key(f"{latency}_mean_s")
    limited = (one for one in _points(_having(lines, key)) if latency in one.load["slo"])
    shares = (one.series.summaries[key].mean / one.load["slo"][latency] for one in limited)
    return max(shares, default=0)


def _latency_figure(across: Key, up: Key, latency: str, lines: Lines) -> Labelled:
    points = _points(lines)
    scale = Scale.fitting("s", (one.series.summaries[up].mean for one in points))
    drawn, label = _drawn(lines, across, up, scale), capital(metric(up.name).label)
    limits = {one.load["slo"].get(latency) for one in points}
    limit = limits.pop() if len(limits) == 1 else None
    heights = [limit / scale.size] if limit else []
    x = line_chart.fitted_axis("x", f"Throughput ({metric(across.name).label})", drawn, [0])
    y = line_chart.fitted_axis("y", scale.heading(label), drawn, heights)
    name = f"Limit on {LATENCIES[latency]}: {seconds_text(limit or 0)}"
    level = [(name, [(end, height) for end in x["scale"]["domain"]]) for height in heights]
    title = f"{label} against throughput, {kind_text(points[0])}"
    subtitle = f"{source(one.series for one in points)} A point for each load. {BARS}"
    return point_labels.figure(title, subtitle, Plot(drawn, x, y, level, _hollow_entry(points)))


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
    views: Views = {}
    for (key, parts, kind), alike in pieces.items():
        label = energy_view(key, parts)
        for name, lines in _pages(analysis, f"{label}, {kind}", alike):
            views[name] = lines, partial(_energy_figure, key, label)
    return _chart("Energy against load", views)


def energy_view(key: Key, parts: str) -> str:
    return f"{capital(metric(key.name).label.removeprefix('node '))} of {parts}"


def _energy_figure(key: Key, label: str, lines: Lines) -> Labelled:
    points = _points(lines)
    scale = Scale.fitting("J", (one.series.summaries[key].mean for one in points))
    drawn = _drawn(lines, None, key, scale)
    x = line_chart.fitted_axis("x", level_title(points[0]), drawn)
    x = plots.ticked(x, (one.level for one in points))
    y = line_chart.fitted_axis("y", scale.heading(capital(metric(key.name).label)), drawn)
    plot = Plot(drawn, x, y, also=_hollow_entry(points))
    subtitle = f"{source(one.series for one in points)} In the {LOAD_WINDOW}, idle power included."
    return point_labels.figure(f"{label} against load", f"{subtitle} {BARS}", plot)


def _hollow_entry(points: list[Point]) -> dict[str, plots.Symbol]:
    return {} if all(one.qualifies for one in points) else {HOLLOW_ENTRY: line_chart.HOLLOW}


def _drawn(lines: Lines, across: Key | None, up: Key, scale: Scale) -> list[line_chart.Line]:
    """Without `across`, the load is on that axis, and the points need no labels."""

    def drawn(name: str, point: Point) -> line_chart.Point:
        y, level = point.series.summaries[up], level_text(point)
        tip = f"{name}, {level}\n{capital(metric(up.name).label)}: {mean_text(y, scale)}"
        height, bar = y.mean / scale.size, scaled(y.ci95, scale)
        own = line_chart.Point(point.level, height, bar, tip=tip, hollow=not point.qualifies)
        if not across:
            return own
        x = point.series.summaries[across]
        tip += f"\n{capital(metric(across.name).label)}: {mean_text(x, Scale())}"
        return own._replace(x=x.mean, x_interval=x.ci95, tip=tip, label=level)

    return [line_chart.Line(name, [drawn(name, one) for one in own]) for name, own in lines.items()]
