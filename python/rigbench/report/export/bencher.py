"""Bencher Metric Format, version 0."""

from __future__ import annotations

import hashlib
import json

from rigbench.report.export.means import Mean

# Bencher refuses a whole report for one longer name. It counts bytes.
_BENCHMARK_BYTES, _MEASURE_BYTES = 1024, 64


def render(means: list[Mean]) -> str:
    report: dict[str, dict[str, dict[str, float]]] = {}
    for one in means:
        ends = dict(zip(("lower_value", "upper_value"), one.summary.ci95 or ()))
        measures = report.setdefault(_fit(one.benchmark, _BENCHMARK_BYTES), {})
        measures[_fit(one.measure, _MEASURE_BYTES)] = {"value": one.summary.mean, **ends}
    return json.dumps(report, indent=2, allow_nan=False) + "\n"


def _fit(name: str, most: int) -> str:
    """A name that has to change ends in its digest, so that it stays unique and stable."""
    whole = name.encode(errors="backslashreplace")
    if len(whole) <= most and name == name.strip():
        return whole.decode()
    end = f"~{hashlib.sha256(whole).hexdigest()[:8]}"
    return whole[: most - len(end)].decode(errors="ignore").strip() + end
