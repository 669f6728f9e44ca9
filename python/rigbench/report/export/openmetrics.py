"""OpenMetrics text, which Prometheus also reads in its own older format."""

from __future__ import annotations

import re
from collections import Counter

from prometheus_client import Metric
from prometheus_client.openmetrics.exposition import generate_latest
from prometheus_client.registry import Collector

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import value_text
from rigbench.analysis.series import Series
from rigbench.errors import InputError
from rigbench.report.document import one_line
from rigbench.report.export.means import Mean
from rigbench.store.reader import start_time

# Prometheus spells its units out.
_UNITS = {"s": "seconds", "j": "joules"}
_LABEL_NAME = re.compile("[A-Za-z0-9_]+")
_STATISTICS = {
    "": "The mean",
    "_low": "The lower end of the 95% interval",
    "_high": "The upper end of the 95% interval",
}


class _Gauges(Collector):
    def __init__(self, timestamp: float | None) -> None:
        self.timestamp = timestamp
        self.families: dict[str, Metric] = {}

    def add(self, name: str, meaning: str, labels: dict[str, str], value: float) -> None:
        name = f"rigbench_{name}"
        family = self.families.setdefault(name, Metric(name, meaning, "gauge"))
        texts = {label: one_line(text) for label, text in labels.items() if text}
        family.add_sample(name, texts, value, self.timestamp)

    def collect(self) -> list[Metric]:
        return list(self.families.values())


def render(analysis: Analysis, means: list[Mean], timestamps: bool) -> bytes:
    record = analysis.runs[0].record
    started = moment.timestamp() if (moment := start_time(record)) else None
    if timestamps and started is None:
        raise InputError(f"--timestamps: the run.json of {record['id']} has no valid `started`")
    gauges = _Gauges(started if timestamps else None)
    experiment = {"experiment": record["experiment"]}
    if started is not None:
        gauges.add("run_start_timestamp_seconds", "When the run began.", experiment, started)
    for series in analysis.series:
        final = (t for t in series.trials if t.is_final)
        statuses = Counter({"ok": 0, "failed": 0})
        statuses.update(trial.record["status"] for trial in final)
        for status, trials in statuses.items():
            labels = experiment | _labels(series) | {"status": status}
            gauges.add("trials", "The trials that ended in this way.", labels, trials)
    for one in means:
        labels = experiment | _labels(one.series) | {"phase": one.key.phase, "covers": one.covers}
        stem, unit, what = "reported", "", "what the workload reported"
        if one.key.reported:
            labels |= {"name": one.key.name, "unit": one.metric.unit}
        else:
            (stem, unit), what = _split_unit(one.key.name), one.metric.label
        values = (one.summary.mean, *(one.summary.ci95 or ()))
        for (end, statistic), value in zip(_STATISTICS.items(), values):
            gauges.add(f"{stem}{end}{unit}", f"{statistic} of {what}.", labels, value)
    return bytes(generate_latest(gauges))  # type: ignore[no-untyped-call]


def _split_unit(name: str) -> tuple[str, str]:
    """The unit has to come last, after the name of an interval's end."""
    stem, _, last = name.rpartition("_")
    is_unit = last in (*_UNITS, "bytes", "percent")
    return (stem, f"_{_UNITS.get(last, last)}") if is_unit else (name, "")


def _labels(series: Series) -> dict[str, str]:
    case, params = series.case, series.params.items()
    return {
        "case": case["case"],
        "host": series.host.name,
        "workload": case["workload"],
        "task": case["task"],
        **{f"param_{n}": value_text(value) for n, value in params if _LABEL_NAME.fullmatch(n)},
    }
