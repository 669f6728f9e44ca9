"""Matches the base's series with the new side's: across two runs, or within one."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from rigbench.analysis.cases import case_labels, cases_of, chosen_params, grouped, value_text
from rigbench.analysis.changes import hardware_of
from rigbench.analysis.comparisons import SIZE, comparable
from rigbench.analysis.series import HostInRun, Series, hosts_of, series_of
from rigbench.errors import InputError
from rigbench.model.records import Case
from rigbench.store.stored_run import StoredRun
from rigbench.text import listed

_WORKLOAD = "workload"


@dataclass(frozen=True)
class Pair:
    case: str
    host: str
    base: Series | None  # None if that side has no such case. One without trials was planned.
    new: Series | None


@dataclass
class Pairing:
    base_name: str
    new_name: str
    runs: list[StoredRun]
    pairs: list[Pair] = field(default_factory=list)
    hosts: list[tuple[HostInRun, HostInRun]] = field(default_factory=list)
    lost_hosts: list[HostInRun] = field(default_factory=list)  # Of the base, with no counterpart.
    added: list[Pair] = field(default_factory=list)  # The cases of hosts that the base lacks.

    @property
    def interleaved(self) -> bool:
        return len(self.runs) == 1

    @cached_property
    def has_several_hosts(self) -> bool:
        return len({pair.host for pair in (*self.pairs, *self.added)}) > 1


def across_runs(base: StoredRun, new: StoredRun) -> Pairing:
    names = [f"{run.record['experiment']}/{run.folder.name}" for run in (base, new)]
    pairing = Pairing(names[0], names[1], [base, new])
    before, after = _planned(base), _planned(new)
    pairing.hosts = _match_hosts(list(before), list(after))
    matched = {host for both in pairing.hosts for host in both}
    pairing.lost_hosts = [
        host for host in before if host not in matched and any(s.counted for s in before[host])
    ]
    labels = case_labels([*cases_of(base).values(), *cases_of(new).values()], chosen_params(new))
    added = (one for host in after if host not in matched for one in after[host])
    pairing.added = [Pair(labels[one.case["case"]], one.host.name, None, one) for one in added]
    for old, now in pairing.hosts:
        name = now.name if old.name == now.name else f"{now.name} (was {old.name})"
        olds, news = ({s.case["case"]: s for s in side} for side in (before[old], after[now]))
        pairing.pairs += [Pair(labels[c], name, olds.get(c), news.get(c)) for c in olds | news]
    return pairing


def within_run(run: StoredRun, between: str) -> Pairing:
    """`between` is NAME=BASE,NEW: a parameter, or `workload`, and two of its values."""
    name, base, new = _parse_between(between, list(cases_of(run).values()))
    pairing = Pairing(f"{name}={base}", f"{name}={new}", [run])

    def rest(case: Case) -> Case:
        return {**case, "params": {k: v for k, v in case["params"].items() if k != name}}

    labels = case_labels([rest(case) for case in cases_of(run).values()], chosen_params(run))
    planned = (one for series in _planned(run).values() for one in series)
    chosen = [one for one in planned if _value(one.case, name) in (base, new)]
    _refuse_other_hosts(chosen, name, between)
    for members in comparable(chosen, [name], lambda one: _value(one.case, name)):
        sides = {_value(one.case, name): one for one in members}
        label = labels[sides.get(new, members[0]).case["case"]]
        pairing.pairs.append(Pair(label, members[0].host.name, sides.get(base), sides.get(new)))
    return pairing


def _refuse_other_hosts(chosen: list[Series], name: str, between: str) -> None:
    """As with `nodes=1,2`, where each side would seem to have vanished from the other's hosts."""
    sides = grouped(chosen, lambda one: _value(one.case, name)).values()
    hosts = [{one.host for one in side} for side in sides]
    if len(hosts) == 2 and hosts[0].isdisjoint(hosts[1]):
        first, second = (listed(sorted(host.name for host in side), 3) for side in hosts)
        raise InputError(
            f"--between {between}: one side ran on {first} and the other on {second}, so no host "
            "has both; the report compares numbers of nodes, under Scaling"
        )


def _value(case: Case, name: str) -> str | None:
    if name in case["params"]:
        return value_text(case["params"][name])
    return case["workload"] if name == _WORKLOAD else None


def _parse_between(text: str, cases: list[Case]) -> tuple[str, str, str]:
    name, _, both = (part.strip() for part in text.partition("="))
    values = [value.strip() for value in both.split(",")]
    if len(values) != 2 or not all(values) or values[0] == values[1]:
        raise InputError(f"--between {text}: give two different values, as in rev=base,new")
    if name == SIZE:
        raise InputError(f"--between {text}: sizes do different work, and are never compared")
    known = [value for value in dict.fromkeys(_value(case, name) for case in cases) if value]
    if not known:
        names = dict.fromkeys([*(param for case in cases for param in case["params"]), _WORKLOAD])
        raise InputError(f"--between: the run has no parameter {name!r}; use {', '.join(names)}")
    for value in values:
        if value not in known:
            raise InputError(f"--between: {name} is never {value!r}; it is {', '.join(known)}")
    return name, values[0], values[1]


def _planned(run: StoredRun) -> dict[HostInRun, list[Series]]:
    """Every host's series, with an empty one for each planned case that has no trial."""
    hosts = hosts_of([run])
    ran = grouped(series_of(hosts), lambda series: series.host)
    planned = {}
    for host in hosts:
        found = {case["case"]: Series(host, case, case["workload"]) for case in host.planned}
        found.update((series.case["case"], series) for series in ran.get(host, []))
        planned[host] = list(found.values())
    return planned


def _match_hosts(
    before: list[HostInRun], after: list[HostInRun]
) -> list[tuple[HostInRun, HostInRun]]:
    """By name, and what is left by hardware."""
    free = {host.name: host for host in after}
    matches = {host: free.pop(host.name) for host in before if host.name in free}
    for host in before:
        if host not in matches and (hardware := hardware_of(host)):
            alike = [name for name, other in free.items() if hardware_of(other) == hardware]
            if alike:
                matches[host] = free.pop(alike[0])
    return list(matches.items())
