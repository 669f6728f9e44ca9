"""Everything that is concluded from one run, or from several side by side."""

from __future__ import annotations

from dataclasses import dataclass

from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import Families, compare_all
from rigbench.analysis.scaling import Scaling, scalings
from rigbench.analysis.series import HostInRun, Series, hosts_of, series_of
from rigbench.analysis.stragglers import Straggler, stragglers
from rigbench.analysis.sweeps import Sweep, sweeps
from rigbench.store.stored_run import StoredRun


@dataclass(frozen=True)
class Analysis:
    runs: list[StoredRun]
    hosts: list[HostInRun]
    series: list[Series]
    comparisons: Families  # Of the work.
    beside: Families  # Of the whole process, where the work phase decides.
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
        return text if len(self.hosts) == 1 else f"{text} on {series.host.label}"


def analyse(runs: list[StoredRun]) -> Analysis:
    hosts = hosts_of(runs)
    series = series_of(hosts)
    # By case, so that a case's hosts are adjacent.
    series = [one for case in grouped(series, lambda s: s.case["case"]).values() for one in case]
    work, whole = compare_all(series)
    return Analysis(
        runs, hosts, series, work, whole, stragglers(series), scalings(series), sweeps(series)
    )
