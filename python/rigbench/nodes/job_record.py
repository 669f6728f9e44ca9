"""The measurement of a whole job, judged by the spec's rules as a trial on one host is."""

from __future__ import annotations

from collections.abc import Mapping

from rigbench.measuring.declared import declare
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.model.flags import add_flag
from rigbench.model.metrics import PER_COUNT
from rigbench.model.nodes import PARTIAL_COUNT, WINDOW_ERROR
from rigbench.model.outcome import Outcome
from rigbench.model.plan import MetricRule, reductions_of
from rigbench.model.reading import Value
from rigbench.model.reason import gaps
from rigbench.model.records import Measurement
from rigbench.model.work import NOT_TIMED, NOT_TIMED_KEY
from rigbench.nodes import totals
from rigbench.nodes.phases import Node, job_phases
from rigbench.runtimes.request import TrialRequest
from rigbench.text import listed

_TOLERATED_SHARE = 0.01  # Of the window, by which its edges may differ between nodes.


def without_limits(rules: Mapping[str, MetricRule]) -> dict[str, MetricRule]:
    """For a node's own record, since only the job has to meet them."""
    return {name: {**rule, "min": None, "max": None} for name, rule in rules.items()}


def for_job(rules: Mapping[str, MetricRule]) -> dict[str, MetricRule]:
    """A job's counts are sums of values that have been reduced already."""
    own = {name: rule.copy() for name, rule in rules.items()}
    for name in own.keys() & PER_COUNT:
        own[name].pop("reduction", None)
    return own


def job_measurement(
    nodes: Mapping[str, Node],
    request: TrialRequest,
    outcome: Outcome,
    window_error_s: Value,
    *,
    every_node_counts: bool,
) -> Measurement:
    """`nodes` are in the order of their ranks."""
    records = {name: node.measurement for name, node in nodes.items()}
    leader, spans = next(iter(records.values())), {name: [one] for name, one in records.items()}
    reductions = reductions_of(request.metrics)
    values = {**totals.measured(records), WINDOW_ERROR: window_error_s}
    metrics, reported, reasons = totals.figures(values, spans, reductions)
    phases, short = job_phases(nodes, request.interval_s, reductions)
    for phase in phases:  # Another node may have timed what the first did not print.
        reasons.pop(phase["name"] + NOT_TIMED_KEY, None)
    parts = (part for record in records.values() for part in record["energy_parts"])
    stored = gaps(reasons)
    job: Measurement = {
        "started": leader["started"],
        "status": outcome[0],
        "exit_code": leader["exit_code"],
        "error": outcome[1],
        "metrics": metrics,
        "energy_parts": list(dict.fromkeys(parts)),
        "missing": stored["missing"],
        "missing_codes": stored["missing_codes"],
        "reported": reported,
        "phases": phases,
        "devices": [{**d, "node": name} for name, one in records.items() for d in one["devices"]],
        "flags": [],
        "flag_details": {},
    }
    if "image" in leader:
        job["image"] = leader["image"]
    if "profile" in leader:
        job["profile"] = leader["profile"]
    _add_nodes_flags(job, records)
    _flag_edges(job)
    if short:
        add_flag(
            job,
            "short_phase",
            f"{short[0]!r} is too short for exact energy on the nodes that are outside it; "
            "shorten `interval`",
        )
    for name in PER_COUNT if every_node_counts else ():
        counted = totals.counts(spans, name, reductions)
        if 0 < len(counted) < len(nodes) and name not in request.declared:
            add_flag(
                job,
                PARTIAL_COUNT,
                f"only {listed(counted)} reported {name}, which is taken for the whole job's; have "
                f"each node report its own share, or give the job's with `{name}:`",
            )
    rules = for_job(request.metrics)
    declare(job, request.declared, request.work_phase)
    apply_rules(job, rules)
    if job["status"] == "ok" and (error := broken_limit(job, rules)):
        job["status"], job["error"] = "failed", error
    return job


def _add_nodes_flags(job: Measurement, records: Mapping[str, Measurement]) -> None:
    nodes_of: dict[tuple[str, str], list[str]] = {}
    for name, record in records.items():
        for said in record["flag_details"].items():
            nodes_of.setdefault(said, []).append(name)
    for (flag, detail), names in nodes_of.items():
        if flag != NOT_TIMED:
            add_flag(job, flag, f"on {listed(names)}: {detail.removesuffix('.')}")
    for key, why in job["missing"].items():
        if key.endswith(NOT_TIMED_KEY):
            add_flag(job, NOT_TIMED, why)


def _flag_edges(job: Measurement) -> None:
    error_s, wall_s = job["metrics"][WINDOW_ERROR], job["metrics"]["wall_s"]
    if error_s and wall_s and error_s > _TOLERATED_SHARE * wall_s:
        add_flag(
            job,
            "window_inexact",
            f"the nodes' windows may differ by {error_s * 1000:.1f} ms at an edge, which is over "
            f"{_TOLERATED_SHARE:.0%} of the trial; make the job longer",
        )
