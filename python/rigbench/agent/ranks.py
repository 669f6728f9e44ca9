"""Runs a job's trials: as its leader, who stores them, or as a follower, who runs what it is asked.

A leader takes its followers in the inventory's order, and is itself the first of them. So leaders
that share a follower cannot wait for each other.
"""

from __future__ import annotations

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rigbench.agent.measurer import Measurer, TrialOutcome
from rigbench.agent.peers import Peers
from rigbench.agent.schedule import Obstacle
from rigbench.agent.steps import Activity
from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace
from rigbench.linux.orphans import end_marked
from rigbench.linux.ports import free_port
from rigbench.model.outcome import Outcome
from rigbench.model.plan import PlannedCase
from rigbench.model.reading import NOT_MEASURED, Value
from rigbench.model.records import Measurement
from rigbench.nodes import remote_ranks, totals
from rigbench.nodes.job_record import job_measurement, without_limits
from rigbench.nodes.link import Link, Message, NodeGone, readable, replies
from rigbench.nodes.phases import Node
from rigbench.nodes.variables import Place
from rigbench.nodes.window import Barrier, FollowerBarrier, LeaderBarrier, NodeRun
from rigbench.runtimes.request import TrialRequest
from rigbench.store import layout
from rigbench.store.files import last_lines
from rigbench.store.trials import unmeasured


@dataclasses.dataclass
class _Rank:
    measurer: Measurer
    peers: Peers

    def _measure_own(
        self,
        case: PlannedCase,
        prepared: TrialRequest,
        doing: Activity,
        barrier: Barrier,
        order: Message,
        link: Link,
    ) -> TrialOutcome:
        preparer, rank = self.measurer.preparer, case["members"].index(self.peers.node)
        has_remote_ranks = "launch" in case

        def run(request: TrialRequest) -> Measurement:
            if has_remote_ranks:
                marked = {**request.variables, remote_ranks.MARK_VARIABLE: order["mark"]}
                request = dataclasses.replace(request, variables=marked)
            return NodeRun(
                request,
                preparer.bench,
                barrier,
                is_launched=not (has_remote_ranks and rank),
                has_remote_ranks=has_remote_ranks,
            ).run()

        addresses = list(map(self.peers.address, case["members"]))
        place = Place(rank, addresses, order["port"], link.own_address)
        own = dataclasses.replace(prepared, declared={}, metrics=without_limits(prepared.metrics))
        outcome = self.measurer.measure(case, own, doing, place=place, run=run)
        barrier.finish(outcome.measurement["error"])
        return outcome


class Leader(_Rank):
    @contextlib.contextmanager
    def preparing(self, case: PlannedCase, block: Callable[[Obstacle], None]) -> Iterator[None]:
        """The followers prepare the case while the block does."""
        followers = self._followers(case)
        for link in followers:
            link.send("prepare", case=case["case"])
        yield
        said = {link.node: reply for link, reply in replies(followers, self.peers.cancelled)}
        for node in case["members"][1:]:
            if found := said[node]["obstacle"]:
                status, reason, _ = found
                return block(Obstacle(status, f"on {node}: {reason}", False))

    def measure(self, case: PlannedCase, prepared: TrialRequest, doing: Activity) -> TrialOutcome:
        """The outcome is the job's. If a node has gone, `Peers.check` raises afterwards."""
        followers, cancelled = self._followers(case), self.peers.cancelled
        order = {"port": free_port(), "mark": os.urandom(12).hex(), "cwd": str(prepared.cwd)}
        for link in followers:
            link.send("trial", case=case["case"], doing=doing, **order)
            link.receive(cancelled)
        barrier = LeaderBarrier(self.peers.node, followers, prepared.timeout_s, cancelled)
        own = self._measure_own(case, prepared, doing, barrier, order, followers[0])

        folder = self.measurer.preparer.journal.steps.partial
        nodes, meters = {self.peers.node: own}, {self.peers.meters: self.peers.node}
        errors_s: list[Value] = []
        _move_aside(folder, layout.node_folder(folder, 0))
        for rank, link in enumerate(followers, 1):
            try:
                report, error_s = self._collect(link, barrier, layout.node_folder(folder, rank))
            except NodeGone as gone:
                barrier.stopped, barrier.culprit = ("cancelled", str(gone)), None
                nodes[link.node] = TrialOutcome(unmeasured("cancelled", str(gone)))
                errors_s.append(NOT_MEASURED)
                continue
            nodes[link.node] = outcome = TrialOutcome(**report["outcome"])
            errors_s.append(error_s)
            if (twin := meters.setdefault(report["meters"], link.node)) != link.node:
                _flag_same_meters(outcome, twin)
        return self._total(case, prepared, nodes, barrier, errors_s)

    def _followers(self, case: PlannedCase) -> list[Link]:
        return [self.peers.followers[name] for name in case["members"][1:]]

    def _collect(self, link: Link, barrier: LeaderBarrier, folder: Path) -> tuple[Message, Value]:
        """A follower's report and files, and by how much its edges can differ from ours."""
        # Read again, since two clocks drift apart during a long trial.
        clocks = barrier.clocks[link.node], link.read_clock(self.peers.cancelled)
        link.send("report")
        report = link.receive(self.peers.cancelled)
        link.receive_folder(folder, self.peers.cancelled)
        errors_s = [
            abs(theirs - clock.ahead_s - ours) + clock.error_s
            for ours, theirs, clock in zip(barrier.edges, report["edges"], clocks)
        ]
        return report, max(errors_s) if len(errors_s) == len(clocks) else NOT_MEASURED

    def _total(
        self,
        case: PlannedCase,
        prepared: TrialRequest,
        outcomes: dict[str, TrialOutcome],
        barrier: LeaderBarrier,
        errors_s: Sequence[Value],
    ) -> TrialOutcome:
        folder, own = self.measurer.preparer.journal.steps.partial, outcomes[self.peers.node]
        nodes = {
            name: Node(outcome.measurement, layout.node_folder(folder, rank))
            for rank, (name, outcome) in enumerate(outcomes.items())
        }
        failed = [name for name, node in nodes.items() if node.measurement["status"] != "ok"]
        culprit = barrier.culprit or (None if barrier.stopped else next(iter(failed), None))
        ended: Outcome = barrier.stopped or ("ok", None)
        if culprit:
            ended = _failure(culprit, nodes[culprit], is_leader=culprit == self.peers.node)
        error_s = totals.combined(dict(zip(case["members"][1:], errors_s)), max)
        job = job_measurement(
            nodes, prepared, ended, error_s, every_node_counts="launch" not in case
        )
        if culprit:
            job["exit_code"] = nodes[culprit].measurement["exit_code"]
        idle = totals.idle({name: outcome.idle for name, outcome in outcomes.items()})
        return TrialOutcome(job, own.tuning, idle if own.idle else None, own.out, outcomes)


class Follower(_Rank):
    def serve(
        self,
        prepare: Callable[[str], Obstacle | None],
        begin: Callable[[str], tuple[PlannedCase, TrialRequest]],
        *,
        to_the_end: bool,
    ) -> None:
        """What leaders are waiting for now; or all that they ask, until each has no job left."""
        leaders, cancelled = self.peers.leaders, self.peers.cancelled
        while leaders and (asking := readable(leaders, cancelled, wait=to_the_end)):
            link, order = asking[0], asking[0].receive_now()
            if order["kind"] == "release":
                leaders.remove(link)
            elif order["kind"] == "prepare":
                link.send("prepared", obstacle=prepare(order["case"]))
            else:
                link.send("taken")
                self._run(link, order, *begin(order["case"]))

    def _run(self, link: Link, order: Message, case: PlannedCase, prepared: TrialRequest) -> None:
        preparer, doing = self.measurer.preparer, order["doing"]
        doing.pop("trial", None)  # This node will not have it.
        barrier = FollowerBarrier(self.peers.node, link, self.peers.cancelled)
        with contextlib.ExitStack() as stack:
            if "launch" in case:
                paths = prepared.cwd, order["cwd"]
                stack.enter_context(_at_leaders_path(preparer.workspace, *paths))
                stack.callback(end_marked, order["mark"])
            outcome = self._measure_own(case, prepared, doing, barrier, order, link)
        link.receive(self.peers.cancelled)
        said = {"measurement": outcome.measurement, "tuning": outcome.tuning, "idle": outcome.idle}
        link.send("report", outcome=said, edges=barrier.edges, meters=self.peers.meters)
        link.send_folder(preparer.journal.steps.partial)
        preparer.journal.discard_partial()
        preparer.journal.steps.end()


@contextlib.contextmanager
def _at_leaders_path(workspace: Workspace, own: Path, path: str) -> Iterator[None]:
    """A launcher starts every rank in the folder that it has itself, so ours must be there too."""
    link, is_made = Path(path), False
    with acting_as(workspace.user), contextlib.suppress(OSError):
        if link.is_relative_to(workspace.home) and (link.is_symlink() or not link.exists()):
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)  # That of an agent that was killed.
            link.symlink_to(own)
            is_made = True
    try:
        yield
    finally:
        with acting_as(workspace.user), contextlib.suppress(OSError):
            if is_made:
                link.unlink()
                os.removedirs(link.parent)


def _move_aside(job: Path, own: Path) -> None:
    """The leader's files become its own record's. The job keeps its logs and profile too."""
    files = list(job.iterdir())
    own.mkdir(parents=True)
    for file in files:
        if file.name in (*layout.LOGS, layout.PROFILE):
            shutil.copyfile(file, own / file.name)
        else:
            file.rename(own / file.name)


def _failure(name: str, node: Node, *, is_leader: bool) -> Outcome:
    said = "" if is_leader else last_lines(node.folder / layout.STDERR)
    return node.measurement["status"], f"on {name}: {node.measurement['error']}\n{said}".strip()


def _flag_same_meters(outcome: TrialOutcome, twin: str) -> None:
    if outcome.measurement["energy_parts"]:
        outcome.flag(
            "same_machine",
            f"it is the same machine as {twin}, so the job's energy counts what both read twice",
        )
