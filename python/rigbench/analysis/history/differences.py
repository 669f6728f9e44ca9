"""What differs between two runs of a case, and so may explain a change of its results."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from rigbench.analysis.changes import Change, changes, host_changes
from rigbench.analysis.history.keys import SAME_AMOUNT, counts
from rigbench.analysis.history.results import statistics_of
from rigbench.analysis.history.trends import Point
from rigbench.analysis.loads import FAILED, REPLY_LENGTH
from rigbench.analysis.series import HostInRun
from rigbench.model.metrics import metric
from rigbench.store.stored_run import StoredRun
from rigbench.text import SHORT_COMMIT

_NEARBY = 3  # How many runs on each side show what changes as a matter of course.
_NOT_OF_A_CASE = ("workloads", "description", "name")


def differences(points: Sequence[Point], before: int, after: int) -> dict[Change, bool]:
    """Between two of the points, each with whether it also differs between most nearby runs."""
    near = (at for edge in (before, after - 1) for at in range(edge - _NEARBY, edge + _NEARBY + 1))
    nearby = [points[at : at + 2] for at in set(near) if 0 <= at < len(points) - 1]
    seen = Counter(what for pair in nearby for what in {one.what for one in _between(*pair)})
    found = _between(points[before], points[after])
    return {one: 2 * seen[one.what] > len(nearby) for one in found}


def _between(before: Point, after: Point) -> list[Change]:
    return [
        *_amounts(before, after),
        *changes(_code(before), _code(after)),
        *host_changes(_host(before), _host(after)),
        *changes(_setup(before), _setup(after)),
    ]


def _code(point: Point) -> dict[str, Any]:
    record, git = point.run.record, point.run.record.get("git")
    case = point.run.cases.get(point.result["case"])
    source = case.get("source", {}).get("commit") if case else None
    return {
        "commit": git and git["commit"][:SHORT_COMMIT] + " with uncommitted changes" * git["dirty"],
        "source commit": source and source[:SHORT_COMMIT],
        "image": [_short(digest) for digest in point.result.get("images", ())] or None,
        "label": record.get("labels", {}),
        "host": point.result["host"],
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
        Change(what, f"{old[what]:,.10g}", f"{new[what]:,.10g}")
        for what in old
        if what in new and not math.isclose(old[what], new[what], rel_tol=SAME_AMOUNT)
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
