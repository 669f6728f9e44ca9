"""Everything that is concluded from one run, or from several side by side."""

from __future__ import annotations

from functools import cached_property

from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import compare_all
from rigbench.analysis.node_scaling import node_scalings
from rigbench.analysis.nodes import Node, OddNode, nodes_of, odd_nodes
from rigbench.analysis.scaling import scalings
from rigbench.analysis.series import Series, hosts_of, series_of
from rigbench.analysis.serving import Curve, curves
from rigbench.analysis.stragglers import stragglers
from rigbench.analysis.sweeps import sweeps
from rigbench.store.stored_run import StoredRun


class Analysis:
    def __init__(self, runs: list[StoredRun]) -> None:
        self.runs, self.hosts = runs, hosts_of(runs)
        by_case = grouped(series_of(self.hosts), lambda one: one.case["case"])
        self.series = [one for on_hosts in by_case.values() for one in on_hosts]
        judged = [one for one in self.series if not one.is_work_untimed]
        # Of the work; and of the whole process, where the work phase decides.
        self.comparisons, self.beside = compare_all(judged)
        self.stragglers = stragglers(judged)
        self.scalings = [*scalings(judged), *node_scalings(judged)]
        self.sweeps = sweeps(judged)

    @cached_property
    def too_slow(self) -> set[Series]:
        """The settings that `max_slowdown` keeps from being the best."""
        return {one for sweep in self.sweeps for one in sweep.too_slow}

    @cached_property
    def curves(self) -> list[Curve]:
        return curves(self.series)

    @cached_property
    def nodes(self) -> dict[Series, list[Node]]:
        """Of each series of jobs on several nodes."""
        return {one: nodes for one in self.series if (nodes := nodes_of(one))}

    @cached_property
    def odd_nodes(self) -> list[OddNode]:
        return odd_nodes(list(self.nodes.values()))

    @property
    def currency(self) -> str:
        """Empty where the spec names none, or there are several runs."""
        currency = (self.runs[0].record["spec"].get("electricity") or {}).get("currency")
        return currency if currency and len(self.runs) == 1 else ""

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
