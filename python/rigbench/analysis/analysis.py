"""Everything that is concluded from one run, or from several side by side."""

from __future__ import annotations

import copy
from collections.abc import Callable, Collection, Iterable
from functools import cached_property
from typing import TypeVar

from rigbench.analysis.cases import grouped
from rigbench.analysis.comparisons import Families, compare_all
from rigbench.analysis.like_hosts import LEAST_HOSTS, deciding_energy_keys
from rigbench.analysis.node_scaling import node_scalings
from rigbench.analysis.nodes import Node, OddNode, nodes_of, odd_nodes
from rigbench.analysis.scaling import Scaling, scalings
from rigbench.analysis.series import HostInRun, Series, hosts_of, series_of
from rigbench.analysis.serving import Curve, curves
from rigbench.analysis.stragglers import Estimate, Fleet, Straggler
from rigbench.analysis.sweeps import Sweep, sweeps
from rigbench.store.stored_run import StoredRun

T = TypeVar("T")


class Analysis:
    def __init__(self, runs: list[StoredRun], only: list[Series] | None = None) -> None:
        """Of all the runs' series, or `only` some."""
        self.runs = runs
        self.hosts = list(dict.fromkeys(one.host for one in only)) if only else hosts_of(runs)
        by_case = grouped(only or series_of(self.hosts), lambda one: one.case["case"])
        self.series = [one for on_hosts in by_case.values() for one in on_hosts]
        self._judged = [one for one in self.series if not one.is_work_untimed]

    @cached_property
    def _tests(self) -> tuple[Families, Families]:
        return compare_all(self._judged)

    @cached_property
    def comparisons(self) -> Families:
        """Of the work."""
        return self._tests[0]

    @cached_property
    def beside(self) -> Families:
        """Of the whole process, where the work phase decides."""
        return self._tests[1]

    @cached_property
    def fleet(self) -> Fleet:
        return Fleet(self._judged)

    @property
    def stragglers(self) -> list[Straggler]:
        return self.fleet.stragglers

    @cached_property
    def scalings(self) -> list[Scaling]:
        return [*scalings(self._judged), *node_scalings(self._judged)]

    @cached_property
    def sweeps(self) -> list[Sweep]:
        return sweeps(self._judged)

    def with_first(self, named: Collection[Series]) -> Analysis:
        """The same, with `named` at the head of each list, where no limit of a page cuts it off."""

        places = {one: at for at, one in enumerate(dict.fromkeys(named))}

        def order(items: list[T], series: Callable[[T], Iterable[Series]]) -> list[T]:
            def place(item: T) -> tuple[int, int]:
                hits = [places[one] for one in series(item) if one in places]
                return -len(hits), min(hits, default=0)

            return sorted(items, key=place)

        first = copy.copy(self)
        first.fleet = self.fleet
        first.series = order(self.series, lambda one: [one])
        first.comparisons, first.beside = (
            {factor: order(family, lambda c: (c.base, c.new)) for factor, family in tests.items()}
            for tests in (self.comparisons, self.beside)
        )
        first.scalings = order(self.scalings, lambda one: (step.series for step in one.steps))
        first.sweeps = order(self.sweeps, lambda one: one.members)
        first.curves = order(self.curves, lambda one: (point.series for point in one.points))
        first.nodes = {one: self.nodes[one] for one in first.series if one in self.nodes}
        return first

    @cached_property
    def odd_in_energy(self) -> dict[HostInRun, Estimate]:
        """The hosts of a fleet that use more or less than like hosts, and not for their speed."""
        if len(self.hosts) < LEAST_HOSTS:
            return {}
        named = self.fleet.named
        fleet = Fleet([one for one in self.series if one.host not in named], deciding_energy_keys)
        return fleet.named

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
