"""Everything that is concluded from one run, or from several side by side."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.comparisons import Families, compare_all
from rigbench.analysis.scaling import Scaling, scalings
from rigbench.analysis.series import Series, Site, grouped, series_of, sites_of
from rigbench.analysis.stragglers import Straggler, stragglers
from rigbench.analysis.sweeps import Sweep, sweeps
from rigbench.store.reader import StoredRun


@dataclass(frozen=True)
class Answers:
    runs: list[StoredRun]
    sites: list[Site]
    series: list[Series]
    comparisons: Families  # Of the work.
    beside: Families  # Of the whole process, where that does not decide.
    stragglers: list[Straggler]
    scalings: list[Scaling]
    sweeps: list[Sweep]

    @property
    def measured(self) -> list[Series]:
        return [one for one in self.series if one.counted]

    @property
    def attempted(self) -> list[Series]:
        """All but those that were skipped from first to last."""
        return [s for s in self.series if any(t.record["status"] != "skipped" for t in s.trials)]

    def name(self, series: Series) -> str:
        """The case, and its host unless there is only one."""
        return self.on_host(series.label, series)

    def on_host(self, text: str, series: Series) -> str:
        return text if len(self.sites) == 1 else f"{text} on {series.site.label}"


def analyse(runs: list[StoredRun]) -> Answers:
    sites = sites_of(runs)
    series = series_of(sites)
    # A case's hosts stand next to each other.
    series = [one for case in grouped(series, lambda s: s.case["case"]).values() for one in case]
    return Answers(
        runs,
        sites,
        series,
        *compare_all(series),
        stragglers(series),
        scalings(series),
        sweeps(series),
    )
