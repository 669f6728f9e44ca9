"""What differs between two runs of a case, and so may explain a change of its results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

from rigbench.analysis.changes import FACT_LABELS, Change, changes, host_changes
from rigbench.analysis.history.keys import counts
from rigbench.analysis.history.results import statistics_of
from rigbench.analysis.history.trends import Point
from rigbench.analysis.loads import FAILED, REPLY_LENGTH
from rigbench.analysis.series import HostInRun
from rigbench.analysis.spans import same_amount
from rigbench.model.metrics import metric
from rigbench.store.stored_run import StoredRun
from rigbench.text import SHORT_COMMIT

_NEARBY = 3  # How many runs on each side show what changes as a matter of course.
_NOT_OF_A_CASE = ("workloads", "description", "name")


def differences(points: Sequence[Point], before: int, after: int) -> dict[Change, bool]:
    """Between two of the points, each with whether it often differs both before and after."""
    earlier = _often_differing(points[max(before - _NEARBY, 0) : before + 2])
    later = _often_differing(points[max(after - 1, 0) : after + _NEARBY + 1])
    return {one: one.what in earlier & later for one in _between(points[before], points[after])}


def _often_differing(points: Sequence[Point]) -> set[str]:
    pairs = list(pairwise(points))
    seen = Counter(what for pair in pairs for what in {one.what for one in _between(*pair)})
    return {what for what, times in seen.items() if 2 * times >= len(pairs)}


def _between(before: Point, after: Point) -> list[Change]:
    return [
        *_amounts(before, after),
        *changes(_code(before), _code(after)),
        *map(_in_words, host_changes(_host(before), _host(after))),
        *changes(_setup(before), _setup(after)),
    ]


def _in_words(change: Change) -> Change:
    """A fact's name is a key of host.json. A package's and a node's are left as they are."""
    fact, on, node = change.what.partition(" on ")
    if fact.startswith("package "):
        return change
    words = (FACT_LABELS.get(word) or word.replace("_", " ") for word in fact.split(" "))
    return replace(change, what=" ".join(words) + on + node)


def _code(point: Point) -> dict[str, Any]:
    record, git = point.run.record, point.run.record.get("git")
    case = point.run.cases.get(point.result["case"])
    source = case.get("source", {}).get("commit") if case else None
    facts = point.run.hosts.get(point.result["host"])
    nodes = sorted(facts.get("nodes", ())) if facts else []
    return {
        "commit": git and git["commit"][:SHORT_COMMIT] + " with uncommitted changes" * git["dirty"],
        "source commit": source and source[:SHORT_COMMIT],
        "image": [_short(digest) for digest in point.result.get("images", ())] or None,
        "label": record.get("labels", {}),
        "host": point.result["host"],
        "Slurm nodes": nodes or None,
    }


def _setup(point: Point) -> dict[str, Any]:
    record = point.run.record
    spec, name = record["spec"], point.result["workload"]
    workloads = spec.get("workloads") if isinstance(spec.get("workloads"), list) else None
    own = next((w for w in workloads or () if isinstance(w, dict) and w.get("name") == name), {})
    shared = {key: value for key, value in spec.items() if key not in _NOT_OF_A_CASE}
    return {
        "spec": {key: value for key, value in (shared | own).items() if value not in ([], {})},
        "file": {path: _short(digest) for path, digest in record["files"].items()},
        "version of": record["versions"],
    }


def _short(digest: str) -> str:
    return digest.rpartition(":")[2][:SHORT_COMMIT]


def _amounts(before: Point, after: Point) -> list[Change]:
    """Less work looks like more speed, and so do shorter replies and refused requests."""
    old, new = (
        {f"number of {key.name}": one["mean"] for key, one in counts(point.result).items()}
        | {
            metric(key.name).label: one["mean"]
            for key in (REPLY_LENGTH, FAILED)
            if (one := statistics_of(point.result, key))
        }
        for point in (before, after)
    )
    return [
        Change(what, *(f"{round(side[what], 2):,.12g}" for side in (old, new)))
        for what in old
        if what in new and not same_amount([old[what], new[what]])
    ]


def _host(point: Point) -> HostInRun:
    """With only the packages of this case."""
    run, result = point.run, point.result
    stored, members = StoredRun(run.folder, run.record), run.members(result["host"])
    if len(members) > 1:
        stored.placement.add_job(result["case"], members)
    for name in members:
        if facts := run.hosts.get(name):
            own = facts["packages"].get(result["case"]) or facts["packages"].get(result["workload"])
            stored.hosts[name] = {**facts, "packages": {"": own} if own is not None else {}}
    return HostInRun(stored, result["host"], result["host"])
