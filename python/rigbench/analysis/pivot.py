"""Arranges series by two dimensions, one series to a place, so that nothing is ever pooled.

`across` is a figure's x axis or a table's columns. `down` tells its lines or its rows apart: the
dimension that was asked for, then every other one that has to be named.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rigbench.analysis.cases import grouped
from rigbench.analysis.dimensions import (
    CASE,
    HOST,
    NODES,
    TASK,
    UNSET,
    WORKLOAD,
    Dimension,
    parameters,
)
from rigbench.analysis.series import Series

Place = tuple[str, ...]  # A text for each dimension of `down`.

# A job has other hosts at each size, so the sizes that begin with the same node form a line.
FIRST_NODE = Dimension(
    "first node", lambda one: one.leader + "".join(one.host.label.partition(" (run ")[1:])
)
_CASE_ID = Dimension("case id", lambda one: one.case["case"])


@dataclass
class Pivot:
    series: list[Series]
    across: Dimension
    down: list[Dimension]
    tied: list[tuple[Dimension, Dimension]]  # The first changes with the second, and is not named.
    fixed: list[Dimension]  # The same in all of them, and worth saying.
    left_out: list[Series]  # Their workloads lack a dimension that was asked for.

    @property
    def columns(self) -> list[str]:
        return self.across.ordered(self.series)

    def rows(self) -> dict[Place, list[Series]]:
        found = grouped(self.series, lambda one: tuple(d.text(one) for d in self.down))
        return {place: found[place] for place in self.ordered(found, self.down)}

    def ordered(self, places: Iterable[Place], by: Sequence[Dimension]) -> list[Place]:
        ranks = [{text: at for at, text in enumerate(one.ordered(self.series))} for one in by]
        return sorted(places, key=lambda place: [rank[text] for rank, text in zip(ranks, place)])


def pivot(
    chosen: Sequence[Series],
    every: Sequence[Series],
    across: Dimension,
    by: Dimension | None = None,
) -> Pivot:
    """`chosen` are some of `every` series of the run."""
    asked = [across, by] if by else [across]
    series = list(chosen)
    for one in asked:
        # Where `include` gave it to only some of a workload's cases, the others have it unset.
        having = {WORKLOAD.text(each) for each in every if one.value(each) != UNSET}
        series = [each for each in series if WORKLOAD.text(each) in having]
    kept = set(series)
    found = Pivot(series, across, asked[1:], [], [], [one for one in chosen if one not in kept])
    others = [one for one in (*parameters(series), TASK) if one not in asked]
    for one in others:
        if len(one.texts(series)) > 1:
            _place(found, one, by)
        elif len(one.texts(every)) > 1 and series and one.value(series[0]) != UNSET:
            found.fixed.append(one)
    if HOST not in asked:
        _place_hosts(found)
    if WORKLOAD not in asked and CASE not in asked:
        _place_workloads(found)
    if not _CASE_ID.follows([across, *found.down], series):
        found.down.append(_CASE_ID)
    return found


def _place(found: Pivot, one: Dimension, by: Dimension | None) -> None:
    for axis in filter(None, (found.across, by)):
        if not one.follows([axis], found.series):
            continue
        if axis in (CASE, WORKLOAD):  # Their names say what they are.
            return
        # A line must not join one model's small batches to another's large ones.
        is_category = axis == found.across and not axis.numbers(found.series)[0]
        if is_category or axis.follows([one], found.series):
            found.tied.append((one, axis))
            return
    found.down.append(one)


def _place_hosts(found: Pivot) -> None:
    series, across = found.series, found.across
    if len(HOST.texts(series)) == 1:
        found.fixed.append(HOST)
    elif (
        len(NODES.texts(series)) > 1
        and NODES.follows([across], series)
        and HOST.follows([across, FIRST_NODE, *found.down], series)
    ):
        found.tied.append((HOST, across))
        found.down += [FIRST_NODE] if len(FIRST_NODE.texts(series)) > 1 else []
    else:
        found.down.append(HOST)


def _place_workloads(found: Pivot) -> None:
    """Often each combination of parameters has its own workload, whose name would add nothing."""
    series = found.series
    place = [one for one in (found.across, *found.down) if one not in (HOST, FIRST_NODE)]
    if len(WORKLOAD.texts(series)) == 1:
        found.fixed.insert(0, WORKLOAD)
    elif not WORKLOAD.follows(place, series):
        found.down.append(WORKLOAD)
    elif found.across.numbers(series)[0] and not WORKLOAD.follows(found.down, series):
        if found.across.follows([WORKLOAD, *found.down], series):
            found.tied.append((WORKLOAD, found.across))
        else:
            found.down.append(WORKLOAD)
