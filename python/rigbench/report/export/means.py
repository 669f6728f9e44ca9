"""Which of a run's figures are exported, and what is missing from them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.loads import is_total
from rigbench.analysis.named_metric import Cell
from rigbench.analysis.quantities import RATES, WALL, energy_key
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import Summary
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS, PER_COUNT, Metric, of_node
from rigbench.report import problems
from rigbench.store.values import Key
from rigbench.text import listed, plural

_PER_ITEM = (*PER_COUNT.values(), "energy_per_request_j")
_OF_A_SPAN = (WALL.name, "energy_j", *RATES, *_PER_ITEM, *map(of_node, _PER_ITEM))
_OF_THE_TRIAL = (
    "cpu_s",
    "peak_memory_bytes",
    "gpu_peak_memory_bytes",
    *(f"{name}_{statistic}_s" for name in LATENCIES for statistic in LATENCY_STATISTICS),
    "requests_per_second",
    "goodput_per_second",
    "slo_met_percent",
)


class Mean(NamedTuple):
    series: Series
    key: Key
    metric: Metric
    summary: Summary
    covers: str  # The hardware, if it is an energy.

    @property
    def benchmark(self) -> str:
        """By the case's id, since its label changes when the matrix does."""
        return f"{self.series.case['case']} on {self.series.host.name}"

    @property
    def measure(self) -> str:
        """With the coverage in its name, a service never compares energies of unlike hardware."""
        return f"{self.key} ({self.covers})" if self.covers else str(self.key)


def means(series: Iterable[Series]) -> list[Mean]:
    return [
        Mean(one, key, one.metric(key), one.summaries[key], one.covers(key))
        for one in series
        for key in dict.fromkeys(_keys(one))
        # A load window lasts a fixed time, so its totals say nothing.
        if key in one.summaries and not (one.load and is_total(key))
    ]


def _keys(series: Series) -> Iterator[Key]:
    for span in (series.span, ""):
        yield from (Key(name, span) for name in _OF_A_SPAN)
        yield from (energy_key(part, span) for part in series.other_parts)
    yield from map(Key, _OF_THE_TRIAL)
    yield from filter(None, [series.rate, *series.stated])


def gaps(analysis: Analysis) -> list[str]:
    failed = len(problems.failed_trials(analysis))
    return [
        *analysis.runs[0].damaged,
        *problems.host_outcomes(analysis),
        *([f"{plural(failed, 'trial')} failed; the means leave that out."] if failed else []),
        *(f"Not run: {text}" for text in problems.skipped(analysis)),
        *(f"Not measured: {text}" for text in problems.not_measured(analysis)),
        *filter(None, map(_caveats, analysis.series)),
    ]


def _caveats(series: Series) -> str | None:
    """The formats have no place for them. Failed requests, for one, improve the latencies."""
    found = Cell(series, WALL, series.summaries.get(WALL)).caveats
    return f"In {series.label} on {series.host.name}, {listed(found)}." if found else None
