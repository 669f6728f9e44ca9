"""Slow hosts in sentences."""

from __future__ import annotations

import math
from statistics import median

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.like_hosts import Gap
from rigbench.analysis.quantities import WALL, derived_rate
from rigbench.analysis.stragglers import Estimate, Fleet, Straggler
from rigbench.model.metrics import PER_COUNT
from rigbench.report import numbers
from rigbench.report.comparisons import load_caveat
from rigbench.report.document import Finding, Link
from rigbench.report.numbers import count, distinct, percent, span_text
from rigbench.text import listed

HEAT_MAP = "Hosts by case"
HOST_TABLE = "Hosts against like hosts"
_MOST_FINDINGS = 3
_MOST_CASES = 3
_MOST_DIFFERENCES = 5
_MOST_HOSTS = 12
_STANDS_OUT = 4  # Standard errors above the host's other cases.
_LINKS = (Link("heat map", HEAT_MAP), Link("all hosts", HOST_TABLE))


def straggler_findings(analysis: Analysis) -> list[Finding]:
    """Only a finding that names a host has `names`."""
    fleet = analysis.fleet
    told = _MOST_FINDINGS - (len(fleet.stragglers) > _MOST_FINDINGS)
    found = [_straggler(one) for one in fleet.stragglers[:told]]
    if others := fleet.stragglers[told:]:
        found.append(_more_stragglers(others))
    if fleet.ahead:
        found.append(_ahead(fleet))
    is_compared = not all(case.is_the_standard for case in fleet.gaps.values())
    return found or ([_none_is_slow(fleet)] if is_compared else [])


def span_of_gaps(cases: list[Gap]) -> str:
    def span(case: Gap) -> str:
        if case.key.reported:
            return "the reported rates"
        return "the load window" if case.series.load else span_text(case.key.phase)

    first, *others = set(map(span, cases))
    return "each case's work" if others else first


def _straggler(straggler: Straggler) -> Finding:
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
    if changes := [f"{d.what} ({d.after}, against {d.before})" for d in straggler.differences]:
        claim += f" It differs in {listed(changes, _MOST_DIFFERENCES)}."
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
    rows = Link(f"results of {host}", "Serving" if worst.series.load else "Results", cells=(host,))
    return Finding(claim, evidence, [*_LINKS, rows], [case.series for case in slower.cases])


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
        text += f"takes {_times(slower.size)} as long as {them}"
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


def _more_stragglers(others: list[Straggler]) -> Finding:
    named = [
        f"{one.host.label} ({_times(one.slower.size)} in {count(len(one.slower.cases), 'case')})"
        for one in others
    ]
    claim = f"{len(others):,} more hosts are slower than like hosts: {listed(named, _MOST_HOSTS)}."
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
    if slowest.ratio > 1 + LEAST_DIFFERENCE or not ends:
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


def _times(gap: float) -> str:
    return f"{numbers.ratio(math.exp(gap))}×"


def _with_interval(own: Estimate) -> str:
    interval = f", 95% interval {numbers.ratio_interval(own.ci95)}" if own.ci95 else ""
    return _times(own.size) + interval
