"""The custom formats of github-action-benchmark, where a whole file has one direction."""

from __future__ import annotations

import json

from rigbench.model.metrics import Better
from rigbench.report.export.means import Mean
from rigbench.report.numbers import Scale
from rigbench.text import listed, plural

FILES: dict[Better, str] = {"lower": "smaller-is-better.json", "higher": "bigger-is-better.json"}


def render(means: list[Mean], better: Better) -> str:
    entries = [_entry(one) for one in means if one.metric.better == better]
    return json.dumps(entries, indent=2, allow_nan=False) + "\n"


def without_direction(means: list[Mean]) -> list[str]:
    names = list(dict.fromkeys(one.key.name for one in means if not one.metric.better))
    fix = "say which way is `better` under the spec's `metrics`"
    return [f"Left out {listed(names)}: {fix}."] if names else []


def _entry(one: Mean) -> dict[str, object]:
    entry: dict[str, object] = {
        "name": f"{one.benchmark}: {one.measure}",
        "unit": one.metric.unit or one.metric.label,
        "value": one.summary.mean,
        "extra": f"mean of {plural(one.summary.n, 'trial')}",
    }
    if one.summary.ci95:
        entry["range"] = Scale().interval(one.summary)
    return entry
