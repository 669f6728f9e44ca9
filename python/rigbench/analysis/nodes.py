"""Each node's share of a job, and the nodes that are consistently slow or hungry."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median_low

from rigbench.analysis.cases import grouped
from rigbench.analysis.contrast import LEAST_DIFFERENCE
from rigbench.analysis.quantities import ENERGY, RATES, WALL, WHOLE_MACHINE, is_energy
from rigbench.analysis.series import HostInRun, Series
from rigbench.analysis.statistics import Difference, difference, holm, significant
from rigbench.model.nodes import COMMAND_TIME
from rigbench.store.stored_run import StoredTrial
from rigbench.store.values import Key

COMMAND = Key(COMMAND_TIME)
_LEAST_TRIALS = 3


@dataclass(frozen=True)
class Node:
    """One node's own records, of the trials of a job that count."""

    job: Series
    series: Series
    ranks: list[int]  # Under Slurm, it may have had several.

    @property
    def name(self) -> str:
        return self.series.host.name


@dataclass(frozen=True)
class OddNode:
    node: Node
    key: Key  # A time, or the energy.
    peers: list[Node]
    difference: Difference  # From the median node of each trial.
    trials: int
    p: float | None  # Corrected.

    @property
    def is_hungry(self) -> bool:
        return is_energy(self.key)


def nodes_of(job: Series) -> list[Node]:
    records = (node.record for trial in job.counted for node in trial.nodes)
    found = []
    for name, own in grouped(records, lambda record: record["host"]).items():
        # Without its rank, a record counts within this series, which nothing else reads.
        copies = [record.copy() for record in own]
        ranks = sorted({copy.pop("rank") for copy in copies})
        trials = [StoredTrial(copy, job.host.run.folder) for copy in copies]
        host = HostInRun(job.host.run, name, name)
        found.append(Node(job, Series(host, job.case, job.label, trials), ranks))
    return found


def several_report_a_rate(job: Series) -> bool:
    """The job's is then the first node's, which may be that node's alone."""
    nodes = job.counted[0].nodes
    return sum(any(name in node.record["reported"] for name in RATES) for node in nodes) > 1


def odd_nodes(jobs: list[list[Node]]) -> list[OddNode]:
    """Over 3% above the median node in every trial, and significantly so. The worst come first."""
    tested = [
        (node, key, peers, *_against_median(node, key, medians))
        for nodes in jobs
        for key, peers in _rivals(nodes)
        for medians in [_medians(peers, key)]
        for node in peers
        if len(medians.keys() & node.series.by_repetition[key]) >= _LEAST_TRIALS
    ]
    corrected = holm([found.p for *_, found, _, _ in tested])
    odd = [
        OddNode(node, key, [peer for peer in peers if peer is not node], found, trials, p)
        for (node, key, peers, found, trials, is_always), p in zip(tested, corrected)
        if is_always and significant(p)
    ]
    return sorted(odd, key=lambda one: -(one.difference.ratio or 0))


def _rivals(nodes: list[Node]) -> Iterator[tuple[Key, list[Node]]]:
    """Each quantity, with the nodes in which it means the same."""

    def meters(node: Node) -> tuple[object, ...]:
        record, parts = node.series.counted[0].record, node.series.energy_parts
        kinds = sorted(device["kind"] for device in record["devices"] if device["kind"] in parts)
        return node.series.covers(energy), *kinds

    def having(key: Key) -> list[Node]:
        return [node for node in nodes if min(node.series.values(key), default=0) > 0]

    work = Key(WALL.name, nodes[0].job.span)
    time = work if work.phase and len(having(work)) > 1 else COMMAND
    yield time, having(time)
    energy = ENERGY if having(ENERGY) else WHOLE_MACHINE
    yield from ((energy, alike) for alike in grouped(having(energy), meters).values())


def _medians(peers: list[Node], key: Key) -> dict[int, float]:
    """By repetition. Of two nodes, it is the lower."""
    values = (item for peer in peers for item in peer.series.by_repetition[key].items())
    rounds = grouped(values, lambda item: item[0]).items()
    return {at: median_low(value for _, value in own) for at, own in rounds if len(own) > 1}


def _against_median(
    node: Node, key: Key, medians: dict[int, float]
) -> tuple[Difference, int, bool]:
    own = node.series.by_repetition[key]
    pairs = [(medians[at], value) for at, value in own.items() if at in medians]
    is_always = all(value > typical * (1 + LEAST_DIFFERENCE) for typical, value in pairs)
    typical, values = zip(*pairs)
    return difference(typical, values, paired=True), len(pairs), is_always
