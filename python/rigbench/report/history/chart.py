"""A series over time, with its levels and changes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rigbench.analysis.history.trends import Trend
from rigbench.report.charts import plots
from rigbench.report.document import Figure
from rigbench.report.history.words import Names, quantity_text, scale_of, size_text
from rigbench.report.numbers import capital

_MOST_LABELS = 4  # More would run into each other on a phone.
_LABEL_ROWS = 2
_MONTH_MS = 30 * 86_400_000
_KINDS = ("A run's mean", "Level")


def trend_figure(trend: Trend, names: Names) -> Figure:
    scale, levels = scale_of(trend), trend.segmentation.levels
    times = [round(point.run.started.timestamp() * 1000) for point in trend.points]
    # Over a shorter span, several ticks may fall on one day.
    dates = "%Y-%m-%d" if max(times) - min(times) > _MONTH_MS else "%Y-%m-%d %H:%M"
    x = {
        "field": "time",
        "type": "temporal",
        "title": "Start of the run (UTC)",
        "scale": {"type": "utc", "padding": 8},
        "axis": {"grid": False, "labelOverlap": True, "labelSeparation": 16, "format": dates},
    }
    y = plots.axis("value", scale.heading(capital(trend.metric.label)), zero=False, padding=36)
    kinds = plots.colours("kind", _KINDS)

    def of_kind(kind: str, layer: Figure) -> Figure:
        layer["data"]["values"][0]["kind"] = kind
        layer["encoding"] |= {"x": x, "y": y, "color": kinds}
        return layer

    runs = plots.layer(
        {"type": "circle", "size": 36 if len(times) < 150 else 18, "opacity": 0.85},
        {
            "time": times,
            "value": plots.rounded(trend.values, scale),
            "tip": [f"{p.run.id}: {scale.with_unit(p.value)}" for p in trend.points],
        },
        tooltip=plots.TOOLTIP,
    )
    steps = plots.layer(
        {"type": "rule", "strokeWidth": 2.5},
        {
            "time": [times[level.start] for level in levels],
            "end": [times[level.end - 1] for level in levels],
            "value": plots.rounded((level.value for level in levels), scale),
        },
        x2={"field": "end"},
    )
    layers = [
        *_changes(trend, names, times, x),
        of_kind(_KINDS[0], runs),
        of_kind(_KINDS[1], steps),
    ]
    better = f"{trend.metric.better} is better" if trend.metric.better else ""
    subtitle = "; ".join(filter(None, [capital(quantity_text(trend)), trend.conditions, better]))
    return plots.figure(f"{trend.label} on {trend.host}", subtitle, layers)


def _changes(trend: Trend, names: Names, times: list[int], x: Figure) -> list[Figure]:
    changes = trend.segmentation.changes
    if not changes:
        return []
    labels = [
        f"{'drift' if one.gradual else names.day(trend.points[one.at].run)}: {size_text(one)}"
        for one in changes
    ]
    steps = [(one, label) for one, label in zip(changes, labels) if not one.gradual]
    ranges: dict[str, Sequence[Any]] = {
        "time": [times[one.earliest] for one in changes],
        "end": [times[one.latest] for one in changes],
    }
    places: dict[str, Sequence[Any]] = {
        "time": [times[one.at] for one, _ in steps],
        "tip": [label for _, label in steps],
    }
    layers = [
        plots.layer(
            {"type": "rect", "color": plots.RULE, "opacity": 0.6}, ranges, x=x, x2={"field": "end"}
        ),
        plots.layer({"type": "rule", "strokeDash": [5, 4]}, places, x=x, tooltip=plots.TOOLTIP),
    ]
    for number, (one, label) in enumerate(list(zip(changes, labels))[-_MOST_LABELS:]):
        is_late = 2 * times[one.at] > times[0] + times[-1]
        row = number % _LABEL_ROWS
        mark = {
            "type": "text",
            "align": "right" if is_late else "left",
            "dx": -5 if is_late else 5,
            "fontSize": 12,
            "fontWeight": "bold",
        }
        height = 8 + 15 * row if number < _LABEL_ROWS else {"expr": f"height - {8 + 15 * row}"}
        columns: dict[str, Sequence[Any]] = {"time": [times[one.at]], "tip": [label]}
        layers.append(plots.layer(mark, columns, x=x, y={"value": height}, text=plots.TOOLTIP))
    return layers
