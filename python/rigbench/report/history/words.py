"""How a history names its runs, series and changes."""

from __future__ import annotations

from collections import Counter

from rigbench.analysis.history.change_points import ChangePoint
from rigbench.analysis.history.history import History
from rigbench.analysis.history.results import PastRun
from rigbench.analysis.history.trends import Trend
from rigbench.report.numbers import Scale, percent, span_text

VERDICTS = {True: "worse", False: "better", None: ""}


class Names:
    """Each says no more than it must to tell one thing from the others."""

    def __init__(self, history: History) -> None:
        self.has_hosts = len({trend.host for trend in history.trends}) > 1
        self._runs_by_day = Counter(run.started.date() for run in history.runs)
        self._alike = Counter((t.case, t.host, t.key, t.covers) for t in history.trends)

    def day(self, run: PastRun) -> str:
        shares_day = self._runs_by_day[run.started.date()] > 1
        return f"{run.started:%Y-%m-%d %H:%M}" if shares_day else f"{run.started:%Y-%m-%d}"

    def case(self, trend: Trend) -> str:
        return f"{trend.label} on {trend.host}" if self.has_hosts else trend.label

    def metric(self, trend: Trend) -> str:
        """As `--metric` takes it."""
        is_shared = self._alike[trend.case, trend.host, trend.key, trend.covers] > 1
        more = ", ".join(filter(None, [trend.covers, trend.conditions if is_shared else ""]))
        return f"{trend.key} ({more})" if more else str(trend.key)

    def series(self, trend: Trend) -> str:
        return f"{self.case(trend)}: {self.metric(trend)}"


def quantity_text(trend: Trend) -> str:
    """As in "energy (CPU + GPU) of the train phase"."""
    label = f"{trend.metric.label} ({trend.covers})" if trend.covers else trend.metric.label
    if trend.key.reported:
        return f"{label} as reported" + f" in {span_text(trend.key.phase)}" * bool(trend.key.phase)
    if trend.points[-1].result.get("load"):
        return f"{label} under load"
    return f"{label} of {span_text(trend.key.phase)}"


def scale_of(trend: Trend) -> Scale:
    return Scale.fitting(trend.metric.unit, [level.value for level in trend.segmentation.levels])


def size_text(change: ChangePoint) -> str:
    return "from 0" if change.share is None else percent(change.share, "+")
