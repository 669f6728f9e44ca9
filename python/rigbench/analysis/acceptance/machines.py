"""The machines that get a verdict, and the trials that each one took part in."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, cast

from rigbench.analysis.cases import grouped
from rigbench.analysis.series import HostInRun, Series, hosts_of, series_of
from rigbench.model.records import GpuFacts, Host, Trial
from rigbench.store.stored_run import StoredRun, StoredTrial

# A reason rejects, and a doubt leaves the verdict inconclusive. The other two change no verdict.
Level = Literal["reason", "doubt", "warning", "not_judged"]
Verdict = Literal["accepted", "inconclusive", "rejected"]


class Note(NamedTuple):
    level: Level
    code: str
    text: str
    case: str | None = None
    gpus: tuple[int, ...] = ()


@dataclass(eq=False)
class Machine:
    """A host of the inventory; under Slurm, one of the compute nodes behind it."""

    host: HostInRun  # Its `facts` are this machine's own.
    node: str | None = None
    tests: list[Test] = field(default_factory=list)
    records: list[Trial] = field(default_factory=list)  # Its own, of every attempt there was.
    notes: list[Note] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.node} (via {self.host.name})" if self.node else self.host.name

    @property
    def gpus(self) -> list[GpuFacts]:
        return self.host.facts["hardware"].get("gpus", []) if self.host.facts else []

    @property
    def verdict(self) -> Verdict:
        levels = {note.level for note in self.notes}
        if "reason" in levels:
            return "rejected"
        return "inconclusive" if "doubt" in levels else "accepted"

    def note(
        self,
        level: Level,
        code: str,
        text: str,
        case: str | None = None,
        gpus: tuple[int, ...] = (),
    ) -> None:
        if (note := Note(level, code, text, case, gpus)) not in self.notes:
            self.notes.append(note)

    def gpu_index(self, uuid: str, otherwise: int) -> int:
        """As the host numbers it."""
        known = (gpu.get("index", otherwise) for gpu in self.gpus if gpu.get("uuid") == uuid)
        return next(known, otherwise)


@dataclass(eq=False)
class Test:
    """The trials of one case on one machine, or on the machines of one job."""

    series: Series
    machines: list[Machine]
    whole: Series  # Under Slurm, with the trials that ran on other nodes.

    @property
    def case(self) -> str:
        return self.series.case["case"]

    @property
    def label(self) -> str:
        names = "+".join(machine.node or machine.name for machine in self.machines)
        return f"{self.series.label} (a job on {names})" if self.is_job else self.series.label

    @property
    def is_job(self) -> bool:
        return len(self.machines) > 1

    def note(self, level: Level, code: str, text: str, gpus: tuple[int, ...] = ()) -> None:
        for machine in self.machines:
            machine.note(level, code, f"{self.label}: {text}", self.case, gpus)


def gpu_ids(trial: Trial) -> list[str]:
    """Of the GPUs that the workload was given, in the order in which it sees them."""
    return [device["id"] for device in trial["devices"] if device["kind"] == "gpu"]


def machines_of(run: StoredRun) -> list[Machine]:
    hosts = hosts_of([run])
    everything = grouped([*run.trials, *run.replaced], lambda trial: trial.record["host"])
    behind = {
        host.name: _machines_behind(host, everything.get(host.name, []))
        for host in hosts
        if not host.is_job
    }

    def ran_on(trial: StoredTrial) -> tuple[Machine, ...]:
        """By rank. Under Slurm, a trial that never began names no node, and counts for all."""
        record = trial.record
        nodes = behind.get(record["host"], {})
        if not nodes or None in nodes:
            names = record.get("members") or [record["host"]]
            return tuple(behind[name][None] for name in names if None in behind.get(name, {}))
        if record["status"] == "skipped" and record.get("nodes", 0) > 1:
            return tuple(nodes.values())  # Whichever node found that they were too few.
        return tuple(nodes[name] for name in _compute_nodes(record) or nodes)

    for trial in (trial for trials in everything.values() for trial in trials):
        own = {node.record["rank"]: node.record for node in trial.nodes}
        for rank, machine in enumerate(ran_on(trial)):
            machine.records += [own[rank]] if rank in own else [] if own else [trial.record]
    for whole in series_of(hosts):
        for trials in grouped(whole.trials, lambda trial: frozenset(ran_on(trial))).values():
            series = Series(whole.host, whole.case, whole.label, trials)
            test = Test(series, list(ran_on(trials[0])), whole)
            for machine in test.machines:
                machine.tests.append(test)
    return [machine for nodes in behind.values() for machine in nodes.values()]


def _machines_behind(host: HostInRun, trials: list[StoredTrial]) -> dict[str | None, Machine]:
    known = host.facts.get("nodes", {}) if host.facts else {}
    used = (name for trial in trials for name in _compute_nodes(trial.record))
    machines: dict[str | None, Machine] = {}
    for node in dict.fromkeys([*known, *used]):
        facts = {host.name: cast(Host, {**host.facts, **known.get(node, {})})} if host.facts else {}
        machines[node] = Machine(replace(host, run=replace(host.run, hosts=facts)), node)
    return machines or {None: Machine(host)}


def _compute_nodes(record: Trial) -> list[str]:
    """Of a trial that is stored under a single host's name."""
    members = record.get("members", [])
    return members if len(members) > 1 else list(filter(None, [record.get("node")]))
