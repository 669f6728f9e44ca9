"""Over which span several series are compared, and whether they did equal work in it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rigbench.analysis.quantities import derived_rate
from rigbench.analysis.series import Series
from rigbench.model.metrics import PER_COUNT
from rigbench.model.work import WHOLE_PROCESS
from rigbench.store.values import Key

SAME_AMOUNT = 0.01

Spans = dict[Series, str]  # A phase for each series; "" is the whole process.


def spans_of(group: Sequence[Series]) -> Spans:
    """Their work phases, whatever each is named, if all timed one; else the whole process."""
    timed = all(one.span for one in group)
    return {one: one.span if timed else "" for one in group}


def own_rates(series: Series) -> list[Key]:
    """The rates, such as GB/s, that it states in place of a work phase (`work_phase: none`).

    Such a benchmark times itself, often for a fixed while, so its process's totals rank nothing.
    """
    if not series.counted or series.counted[0].record.get("work_phase") != WHOLE_PROCESS:
        return []
    stated = ((key, series.metric(key)) for key in series.stated)
    return [key for key, what in stated if what.unit.endswith("/s") and what.better == "higher"]


def same_amount(counts: Sequence[float]) -> bool:
    """Whether these numbers of samples or tokens count as the same work."""
    return math.isclose(min(counts), max(counts), rel_tol=SAME_AMOUNT)


def unequal_count(spans: Spans, *, fixed: bool = False) -> str | None:
    """Samples or tokens, if they did different numbers of them.

    With `fixed`, only a number that they were set counts. One that varies between trials is an
    outcome, as in training to a target accuracy. Under load, it is the throughput itself.
    """
    if any(one.load for one in spans):
        return None
    for name in PER_COUNT:
        counts = [count for one, span in spans.items() if (count := one.count(name, span))]
        means = [count.mean for count in counts if not (fixed and count.sd)]
        if means and not same_amount(means):
            return name
    return None


def per_item(spans: Spans) -> tuple[Spans, str | None]:
    """The span and the item by which to compare unequal work, if all counted the same item.

    What was counted outside the work phase has a rate only over the whole process.
    """
    for tried in (spans, dict.fromkeys(spans, "")):
        for name in reversed(PER_COUNT):
            if all(one.counts(name, span) for one, span in tried.items()):
                return tried, name
    return spans, None


def rate_keys(spans: Spans) -> dict[Series, Key]:
    """Each series' derived rate, if they did unequal amounts of an item that all of them count."""
    counted, item = per_item(spans) if unequal_count(spans) else (spans, None)
    return {one: derived_rate(item, span) for one, span in counted.items()} if item else {}
