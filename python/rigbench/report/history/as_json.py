"""A history for programs. docs/history.md describes the keys."""

from __future__ import annotations

import json
from typing import Any

from rigbench.analysis.history.events import Event, Shift
from rigbench.analysis.history.history import History
from rigbench.report.history.notes import notes
from rigbench.report.history.words import Names


def to_json(history: History) -> str:
    changes = {
        (shift.trend, shift.change): _change(shift, event)
        for event in history.events
        for shift in event.shifts
    }
    series = [
        {
            "case": trend.case,
            "host": trend.host,
            "metric": str(trend.key),
            "covers": trend.covers or None,
            "conditions": trend.conditions or None,
            "changes": [changes[trend, change] for change in trend.segmentation.changes],
            "values": {point.run.id: point.value for point in trend.points},
        }
        for trend in history.trends
    ]
    # A series to a line: indenting takes json's slow path.
    lines = ",\n".join(json.dumps(one, allow_nan=False) for one in series)
    return f'{{"series": [\n{lines}\n],\n"notes": {json.dumps(notes(history, Names(history)))}}}'


def _change(shift: Shift, event: Event) -> dict[str, Any]:
    change, runs = shift.change, event.runs
    return {
        "run": runs[shift.at].id,
        "change_percent": None if change.share is None else 100 * change.share,
        "before": change.before,
        "after": change.after,
        "worse": shift.is_worse,
        "confirmed": event.is_confirmed,
        "new_regression": bool(shift.is_worse) and event.is_new_regression,
        "gradual": change.gradual,
        "earliest_run": runs[shift.earliest].id,
        "latest_run": runs[shift.latest].id,
        "differences": [
            {**vars(one.change), "routine": one.is_routine}
            for one in event.differences
            if shift.trend.place in one.places
        ],
    }
