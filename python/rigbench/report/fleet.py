"""The section that sets the hosts side by side: a heat map of their cases, and a table."""

from __future__ import annotations

import math
from collections import Counter
from functools import partial
from typing import NamedTuple

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.cases import case_labels, cases_of, chosen_params, grouped
from rigbench.analysis.evidence import WENT_WRONG
from rigbench.analysis.like_hosts import Gap, KeysOf, energy_keys, gaps, peer_groups, speed_keys
from rigbench.analysis.loads import FEW_FAILURES, failed_share
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.stragglers import Estimate, overall
from rigbench.report import numbers
from rigbench.report.charts import heat_map
from rigbench.report.charts.heat_map import Cell, Mark, Row
from rigbench.report.document import (
    ABSENT,
    MOST_ROWS,
    Chart,
    Figure,
    Link,
    Section,
    Table,
    columns_of,
)
from rigbench.report.findings.stragglers import (
    ENERGY_VIEW,
    HEAT_MAP,
    HOST_TABLE,
    NODE_ENERGY_VIEW,
    span_of_gaps,
)
from rigbench.report.numbers import amount, count, distinct

_MOST_HOSTS, _MOST_CASES = 128, 100  # In the heat map.
_LIKE = "the other hosts with the same hardware"
_ANY = "the other hosts, whatever their hardware"
_ENERGIES: dict[str, KeysOf] = {
    ENERGY_VIEW: energy_keys,
    NODE_ENERGY_VIEW: partial(energy_keys, of_node=True),
}


class _View(NamedTuple):
    what: str  # Time, Energy or Node energy.
    against: str
    gaps: dict[Series, Gap]
    overall: dict[HostInRun, Estimate]

    @property
    def name(self) -> str:
        return self.what + (", across unlike hardware" if self.against == _ANY else "")


def section(analysis: Analysis) -> Section:
    """Empty unless some case was given to several hosts."""
    hosts = _in_order(analysis)
    planned = Counter(case for host in hosts for case in _cases_of(host))
    if max(planned.values(), default=0) < 2:
        return Section("Hosts compared", [])
    views = _views(analysis)
    grid = _Grid(analysis, hosts, views)
    rows = "Results" if any(not one.load for one in analysis.series) else "Serving"
    link = Link("Click a cell for its rows of the results.", rows, cells=("case", "host"))
    chart = Chart(HEAT_MAP, {v.name: grid.figure(v) for v in views}, grid.note, link=link)
    return Section("Hosts compared", [chart, _table(analysis, hosts, views, rows)])


def _cases_of(host: HostInRun) -> set[str]:
    return {case["case"] for case in host.planned}


def _in_order(analysis: Analysis) -> list[HostInRun]:
    """Stragglers, then hosts that gave no result, then from the slowest to the fastest."""
    slow = {one.host: at for at, one in enumerate(analysis.stragglers)}
    measured, ran = ({s.host for s in some} for some in (analysis.measured, analysis.series))
    sizes = {host: own.size for host, own in analysis.fleet.overall.items()}
    return sorted(
        (host for host in analysis.hosts if host in ran or host.planned),
        key=lambda host: (slow.get(host, len(slow)), host in measured, -sizes.get(host, -math.inf)),
    )


def _views(analysis: Analysis) -> list[_View]:
    fleet = analysis.fleet
    views = [_View("Time", _LIKE, fleet.gaps, fleet.overall)]
    for what, keys in _ENERGIES.items():
        found = gaps(fleet.groups, keys, fleet.slow_series)
        views.append(_View(what, _LIKE, found, overall(found)))
    mixed = peer_groups(analysis.series, any_hardware=True)
    if set(map(frozenset, mixed)) != set(map(frozenset, fleet.groups)):
        for what, keys in {"Time": speed_keys, **_ENERGIES}.items():
            found = gaps(mixed, keys)
            views.append(_View(what, _ANY, found, overall(found)))
    return [view for view in views if view.gaps] or views[:1]


class _Grid:
    """The hosts and cases that the heat map has room for."""

    def __init__(self, analysis: Analysis, hosts: list[HostInRun], views: list[_View]) -> None:
        self.series = {(one.host, one.case["case"]): one for one in analysis.series}
        self.slow = {one.host for one in analysis.stragglers}
        self.hosts = hosts[:_MOST_HOSTS]
        self.labels: dict[str, str] = {}
        for run in analysis.runs:
            self.labels |= case_labels(list(cases_of(run).values()), chosen_params(run))
        self.labels |= {one.case["case"]: one.label for one in analysis.series if not one.earlier}

        named, worry = analysis.fleet.slow_series, dict.fromkeys(self.labels, (False, 0.0))
        for (_, case), one in self.series.items():
            gap = views[0].gaps.get(one)
            size = math.inf if one.with_status(*WENT_WRONG) else abs(gap.size) if gap else 0.0
            worry[case] = max(worry[case], (one in named, size))
        kept = set(sorted(worry, key=worry.__getitem__, reverse=True)[:_MOST_CASES])
        self.cases = [case for case in self.labels if case in kept]

        self.note = "One cell can be off by chance; a slow host is one whose row leans to one side."
        if len(self.cases) < len(self.labels):
            self.note += (
                f" Of {len(self.labels):,} cases, these are the {len(self.cases)} with failures or "
                "the largest gaps. The overall figures cover all, and summary.json has every mean."
            )
        if more := len(hosts) - len(self.hosts):
            self.note += f" The table below has the {count(more, 'faster host')} too."

    def figure(self, view: _View) -> Figure:
        rows = [
            Row(
                host.label,
                _overall_cell(view.overall.get(host)),
                [_cell(self.series.get((host, case)), view) for case in self.cases],
                host in self.slow,
            )
            for host in self.hosts
        ]
        found = list(view.gaps.values())
        subtitle = f"Percent above or below the median of {view.against}"
        subtitle += f", in {span_of_gaps(found)}." if found else "."
        if view.what != "Time":
            covers = distinct((gap.series.covers(gap.key) for gap in found), 3)
            subtitle += f" It covers {covers}; only like coverage is compared."
        elif any(gap.series.metric(gap.key).better == "higher" for gap in found):
            subtitle += " Where a rate is compared, this is the time for each item."
        if self.slow:
            subtitle += " Stragglers are in bold"
            subtitle += ", and left out of the median." if view.against == _LIKE else "."
        ends = ("less time", "more time") if view.what == "Time" else ("less energy", "more energy")
        labels = [self.labels[case] for case in self.cases]
        return heat_map.figure(f"{view.what} by host and case", subtitle, labels, rows, ends)


def _overall_cell(own: Estimate | None) -> Cell:
    if own is None:
        return Cell(None, "no case could be compared")
    interval = f" (95% interval {numbers.ratio_interval(own.ci95)})" if own.ci95 else ""
    tip = f"{numbers.ratio(own.ratio, own.ci95)}×{interval} over {count(len(own.cases), 'case')}"
    return Cell(100 * (own.ratio - 1), tip)


def _cell(series: Series | None, view: _View) -> Cell:
    if series is None:
        return Cell(None, "not run", Mark.ABSENT)
    failed = len(series.with_status(*WENT_WRONG))
    trouble = f"{count(failed, 'trial')} failed"
    if gap := view.gaps.get(series):
        what, ratio = series.metric(gap.key), math.exp(gap.size)
        own, usual = (amount(x, what) for x in (series.summaries[gap.key].mean, gap.reference))
        against = "the reference" if gap.is_the_standard else f"against {usual}"
        tip = f"{ratio - 1:+.1%}; {what.label} {own}, {against}"
        if failed:
            return Cell(100 * (ratio - 1), f"{tip}; {trouble}", Mark.SOME_FAILED)
        return Cell(100 * (ratio - 1), tip)
    if failed and not series.counted:
        return Cell(None, trouble, Mark.FAILED)
    if not series.counted:
        is_skipped = series.with_status("skipped")
        return Cell(None, "skipped", Mark.SKIPPED) if is_skipped else _cell(None, view)
    if series.is_work_untimed or (view.what in _ENERGIES and not _ENERGIES[view.what]([series])):
        return Cell(None, "not measured", Mark.UNMEASURED)
    if series.load and (share := failed_share(series)) > FEW_FAILURES:
        return Cell(None, f"{numbers.percent(share)} of its requests failed", Mark.FAILED)
    return Cell(None, "no other host has a figure like it", Mark.PEERLESS)


def _table(analysis: Analysis, hosts: list[HostInRun], views: list[_View], rows_in: str) -> Table:
    by_host = grouped(analysis.series, lambda one: one.host)
    slow = {one.host: one for one in analysis.stragglers}
    like = {view.what: view.overall for view in views if view.against == _LIKE}

    def row(host: HostInRun) -> dict[str, str]:
        series, time = by_host.get(host, []), like.get("Time", {}).get(host)
        worst = max(time.cases, key=lambda gap: gap.size) if time and time.cases[1:] else None
        if straggler := slow.get(host):
            cases = count(len(straggler.slower.cases), "case")
            verdict = f"straggler in {cases}" if straggler.rest else "straggler"
        elif energy := analysis.odd_in_energy.get(host):
            verdict = f"uses {'more' if energy.size > 0 else 'less'} energy"
        elif not any(one.counted for one in series):
            verdict = "no results"
        elif time is None:
            verdict = "not compared"
        elif all(gap.is_the_standard for gap in time.cases):
            verdict = "the reference"
        else:
            verdict = "faster" if host in ahead else "" if time.df else "not tested"
        energies = {what: own.get(host) for what, own in like.items() if what != "Time"}
        return {
            "Host": host.label,
            "Verdict": verdict,
            "Time ratio": numbers.ratio(time.ratio, time.ci95) if time else ABSENT,
            "95% interval": numbers.ratio_interval(time.ci95 if time else None),
            **{f"{w} ratio": numbers.ratio(e.ratio if e else None) for w, e in energies.items()},
            "Cases compared": f"{len(time.cases) if time else 0:,}",
            "Failed trials": f"{sum(len(one.with_status(*WENT_WRONG)) for one in series):,}",
            "Slowest case": worst.series.label if worst else ABSENT,
            "Its ratio": numbers.ratio(math.exp(worst.size) if worst else None),
        }

    ahead, shown = analysis.fleet.ahead, hosts[:MOST_ROWS]
    found = list(analysis.fleet.gaps.values())
    note = f"Each ratio is to the median of {_LIKE}, without the stragglers"
    note += f", in {span_of_gaps(found)}. Above 1 is worse." if found else "."
    return Table(
        HOST_TABLE,
        columns_of(list(map(row, shown)), ("Host", "Verdict", "Slowest case")),
        note,
        left_out=len(hosts) - len(shown),
        links=[Link("Results", rows_in, cells=(host.label,)) for host in shown],
    )
