"""Which hosts form which job, and so which hosts' agents must run at the same time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from rigbench.controller import slurm
from rigbench.model.nodes import is_job, job_host
from rigbench.model.plan import Plan
from rigbench.text import listed


def assign_members(plans: Mapping[str, Plan], hosts: Mapping[str, Mapping[str, Any]]) -> None:
    """`hosts` are all of the run's, in the inventory's order. Slurm chooses its own nodes."""
    if not any(is_job(case) for plan in plans.values() for case in plan["cases"]):
        return
    pool = [host for host, variables in hosts.items() if not slurm.settings(variables, host)]
    for place, host in enumerate(pool):
        for case in filter(is_job, plans[host]["cases"]) if host in plans else ():
            if (size := case["nodes"]) <= len(pool):
                members = pool[place - place % size :][:size]
                case["members"] = members if len(members) == size else []
                case["selected"] &= case["members"][:1] == [host]


def describe(plans: Mapping[str, Plan]) -> list[str]:
    """A sentence for each size of job."""
    jobs: dict[int, dict[str, list[str] | None]] = {}
    for host, plan in plans.items():
        for case in filter(is_job, plan["cases"]):
            jobs.setdefault(case["nodes"], {})[host] = case.get("members")
    lines = []
    for size, of_hosts in sorted(jobs.items()):
        left_over = [host for host, members in of_hosts.items() if members == []]
        if formed := list(dict.fromkeys(map(job_host, filter(None, of_hosts.values())))):
            rest = f", and leave out {listed(left_over, len(left_over))}" if left_over else ""
            lines.append(f"Jobs of {size} nodes run on {listed(formed, len(formed))}{rest}.")
    return lines


def connected(plans: Mapping[str, Plan], order: Sequence[str]) -> dict[str, list[str]]:
    """By host, all that share jobs with it, however indirectly, with itself and in `order`."""
    sets: dict[str, set[str]] = {}
    for members in memberships(plans):
        joined = {other for host in members for other in sets.get(host, {host})}
        sets.update(dict.fromkeys(joined, joined))
    return {host: sorted(others, key=order.index) for host, others in sets.items()}


def memberships(plans: Mapping[str, Plan]) -> set[tuple[str, ...]]:
    cases = (case for plan in plans.values() for case in plan["cases"])
    return {tuple(case["members"]) for case in cases if case.get("members")}
