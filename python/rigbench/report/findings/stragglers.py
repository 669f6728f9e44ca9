"""Slow hosts in sentences."""

from __future__ import annotations

import math
from statistics import median

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.changes import Change, host_changes
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.like_hosts import Gap
from rigbench.analysis.quantities import WALL, derived_rate, is_of_machine
from rigbench.analysis.series import HostInRun
from rigbench.analysis.statistics import Interval
from rigbench.analysis.stragglers import Estimate, Fleet, Straggler, usual_peer
from rigbench.model.metrics import PER_COUNT
from rigbench.report import numbers
from rigbench.report.comparisons import load_caveat
from rigbench.report.document import Finding, Link
from rigbench.report.numbers import count, distinct, percent, span_text
from rigbench.text import listed

HEAT_MAP = "Hosts by case"
HOST_TABLE = "Each host against the same hardware"
ENERGY_VIEW, NODE_ENERGY_VIEW = "Energy", "Node energy"
_MOST_FINDINGS = 3
_MOST_CASES = 3
_MOST_DIFFERENCES = 5
_MOST_HOSTS = 12
_STANDS_OUT = 4  # Standard errors above the host's other cases.
_LINKS = (Link("Heat map", HEAT_MAP), Link("All hosts", HOST_TABLE))


def straggler_findings(analysis: Analysis) -> list[Finding]:
    """Only a finding that names a host has `names`."""
    fleet = analysis.fleet
    told = _MOST_FINDINGS - (len(fleet.stragglers) > _MOST_FINDINGS)
    found = [_straggler(analysis, one) for one in fleet.stragglers[:told]]
    if others := fleet.stragglers[told:]:
        found.append(_more_stragglers(others))
    if fleet.ahead:
        found.append(_ahead(fleet))
    is_compared = not all(case.is_the_standard for case in fleet.gaps.values())
    return found or ([_none_is_slow(fleet)] if is_compared else [])


def energy_findings(analysis: Analysis) -> list[Finding]:
    if not (odd := analysis.odd_in_energy):
        return []
    (host, own), *others = odd.items()
    case = next(one for one in own.cases if not one.is_the_standard)
    where = f"in {len(own.cases):,} cases" if own.cases[1:] else f"for {case.series.label}"
    covers = distinct((one.series.covers(one.key) for one in own.cases), 3)
    claim = (
        f"In {span_of_gaps(own.cases)}, {host.label} uses {_times(own.size, own.ci95)} the "
        f"{case.series.metric(case.key).label} ({covers}) of the median host with the same "
        f"hardware, {where}."
    )
    claim += _differences(host_changes(usual_peer(case), host))
    if others:
        claim += f" The energy also differs on {_with_gaps(dict(others))}."
    view = NODE_ENERGY_VIEW if is_of_machine(case.key) else ENERGY_VIEW
    to = [_LINKS[0]._replace(view=view), _LINKS[1]]
    named = [one.cases[0].series for one in odd.values()]
    return [Finding(claim, f"The ratio is {_with_interval(own)}.", to, named)]


def span_of_gaps(cases: list[Gap]) -> str:
    def span(case: Gap) -> str:
        if case.key.reported:
            return "the reported rates"
        return "the load window" if case.series.load else span_text(case.key.phase)

    first, *others = set(map(span, cases))
    return "each case's work" if others else first


def _straggler(analysis: Analysis, straggler: Straggler) -> Finding:
    slower, rest, host = straggler.slower, straggler.rest, straggler.host.label
    worst, is_one = slower.cases[0], len(slower.cases) == 1
    peers = {one.host for case in slower.cases for one in case.peers} - {straggler.host}
    them = f"the median of {len(peers):,} hosts with the same hardware"
    if len(peers) == 1:
        them = f"{straggler.peer.label}, which has the same hardware"

    claim = f"{host} is a straggler: "
    claim += _in_one_case(worst, them) if is_one else _in_several(straggler, them)
    if rest:
        where = "other case" if len(rest.cases) == 1 else f"other {len(rest.cases):,} cases"
        claim += f" In its {where} the ratio is {numbers.ratio(rest.ratio)}."
    if changes := _differences(straggler.differences):
        claim += changes
    else:
        network = "the network, " if worst.series.nodes > 1 else ""
        claim += f" No recorded setting differs; look at {network}cooling and other load."
    peer = next(one for one in worst.peers if one.host is straggler.peer)
    claim += load_caveat((peer, worst.series), lambda one: one.host.label)

    evidence = (
        f"The ratio of its time is {_with_interval(slower)}, {numbers.p_clause(straggler.p)}."
    )
    if len(peers) > 1 and changes:
        evidence += f" Settings are compared with those of {straggler.peer.label}."
    rows = Link(f"Results of {host}", "Serving" if worst.series.load else "Results", cells=(host,))
    # The cases that the claim names come first, and the others keep the spec's order.
    slow = {case.series for case in slower.cases}
    named = [case.series for case in slower.cases[: _MOST_CASES + 1]]
    named = [one for one in named if f"{one.label} (" in claim]
    names = dict.fromkeys([*named, *(one for one in analysis.series if one in slow)])
    return Finding(claim, evidence, [*_LINKS, rows], list(names))


def _differences(found: list[Change]) -> str:
    changes = [f"{d.what} ({d.after}, against {d.before})" for d in found]
    return f" It differs in {listed(changes, _MOST_DIFFERENCES)}." if changes else ""


def _in_one_case(case: Gap, them: str) -> str:
    series, key = case.series, case.key
    if series.load or key.reported:
        times = numbers.ratio(series.summaries[key].mean / case.reference)
        is_served = series.load and key.name == series.judged.throughput
        what = "throughput" if is_served else series.metric(key).label
        return f"{series.label} has {times}× the {what} that it has on {them}."
    text = f"in {span_text(key.phase)}, {series.label} takes {_times(case.size)} as long"
    text += f"{_per_item(case)} as on {them}."
    if key.phase and key.name == WALL.name:
        others = [one.summaries[WALL].mean for one in case.peers if one is not series]
        whole = series.summaries[WALL].mean / median(others)
        text += f" The whole process takes {numbers.ratio(whole)}× as long."
    return text


def _in_several(straggler: Straggler, them: str) -> str:
    slower, cases = straggler.slower, straggler.slower.cases
    text = f"in {span_of_gaps(cases)}, it "
    if all(case.key.name == WALL.name for case in cases):
        text += f"takes {_times(slower.size, slower.ci95)} as long as {them}"
    elif len({case.key.name for case in cases}) == 1 and cases[0].series.load:
        key, series = cases[0].key, cases[0].series
        is_rate = key.name == series.judged.throughput
        what = "throughput" if is_rate else series.metric(key).label
        text += f"has {_times(-slower.size if is_rate else slower.size)} the {what} of {them}"
    else:
        text += f"is {_times(slower.size)} as slow as {them}"
    if straggler.family:
        return f"{text}, in the {len(cases):,} cases {straggler.family}."
    if straggler.rest:
        named = [f"{case.series.label} ({_times(case.size)})" for case in cases]
        return f"{text}, in {count(len(cases), 'case')}: {listed(named, _MOST_CASES)}."
    behind = sum(case.size > 0 for case in cases)
    text += f", and is slower in {'all' if behind == len(cases) else f'{behind:,}'} of its "
    text += f"{len(cases):,} cases"
    worst = cases[0]
    if worst.size - slower.size > max(_STANDS_OUT * math.sqrt(worst.variance), LEAST_DIFFERENCE):
        text += f", most of all in {worst.series.label} ({_times(worst.size)})"
    return f"{text}."


def _with_gaps(hosts: dict[HostInRun, Estimate]) -> str:
    named = [
        f"{host.label} ({_times(own.size)} in {count(len(own.cases), 'case')})"
        for host, own in hosts.items()
    ]
    return listed(named, _MOST_HOSTS)


def _more_stragglers(others: list[Straggler]) -> Finding:
    named = _with_gaps({one.host: one.slower for one in others})
    claim = f"{len(others):,} more hosts are stragglers: {named}."
    evidence = f"The least certain of them has {numbers.p_clause(max(one.p for one in others))}."
    return Finding(claim, evidence, _LINKS, [one.slower.cases[0].series for one in others])


def _ahead(fleet: Fleet) -> Finding:
    hosts = sorted(fleet.ahead, key=lambda host: fleet.overall[host].size)
    best = fleet.overall[hosts[0]]
    claim = f"In {span_of_gaps(best.cases)}, {hosts[0].label} is {_times(-best.size)} as fast as "
    claim += "the median of the hosts with the same hardware"
    if hosts[1:]:
        claim += f", and {distinct(host.label for host in hosts[1:])} "
        claim += f"{'are' if hosts[2:] else 'is'} ahead too"
    claim += ". Most of those hosts may be slower than they should be."
    return Finding(
        claim, f"The ratio of its time is {_with_interval(best)}.", _LINKS, [best.cases[0].series]
    )


def _none_is_slow(fleet: Fleet) -> Finding:
    """It says how large a gap the trials leave open, so that too few of them clear no host."""
    cases = list(fleet.gaps.values())
    host, slowest = max(fleet.overall.items(), key=lambda item: item[1].size)
    ends = [interval[1] for own in fleet.overall.values() if (interval := own.ci95)]
    span = span_of_gaps(cases)
    if fleet.needs_trials(slowest) or not ends:
        more = max(5, 2 * min(len(case.series.counted) for case in slowest.cases))
        claim = (
            f"Too few trials to tell whether a host is slower than others with the same hardware. "
            f"In {span}, {host.label} is the slowest, at {_times(slowest.size)} their median. "
            f"Run more, as with -r {more}."
        )
    else:
        claim = f"In {span}, no host is significantly slower than others with the same hardware"
        if len(ends) == len(fleet.overall) and max(ends) > 1:
            claim += f"; an overall difference of up to {percent(max(ends) - 1)} could be hidden"
        claim += "."
    worst = max(cases, key=lambda case: case.size)
    evidence = f"The slowest is {host.label}: {_with_interval(slowest)}."
    if len(cases) > len(fleet.overall) and worst.size > LEAST_DIFFERENCE:
        evidence += f" The largest gap in one case is {_times(worst.size)}, for "
        evidence += f"{worst.series.label} on {worst.series.host.label}"
        evidence += "." if worst.is_repeated else ", which one trial cannot confirm."
    caveats = (load_caveat(group, lambda one: one.host.label) for group in fleet.groups)
    return Finding(claim + next(filter(None, caveats), ""), evidence, _LINKS)


def _per_item(case: Gap) -> str:
    items = (item for item in PER_COUNT if derived_rate(item, case.key.phase) == case.key)
    return next((f" per {item.removesuffix('s')}" for item in items), "")


def _times(gap: float, interval: Interval | None = None) -> str:
    return f"{numbers.ratio(math.exp(gap), interval)}×"


def _with_interval(own: Estimate) -> str:
    interval = f", 95% interval {numbers.ratio_interval(own.ci95)}" if own.ci95 else ""
    return _times(own.size, own.ci95) + interval
