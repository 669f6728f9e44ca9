"""One node's part of a job's trial, in a window that all of its nodes open and close together.

Each node holds its command and says `ready`. The leader says `go`, and once all have `opened` their
windows, `start`. Each says when its command has `ended`, and is measured until the leader says
`close`. After a failure the leader says `stop`.
"""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from rigbench.errors import RigbenchError
from rigbench.linux.pipes import Latch, Watch
from rigbench.logs.trial_metrics import TrialLogs
from rigbench.measuring.bench import Bench
from rigbench.measuring.observation import Observation
from rigbench.measuring.output import Output
from rigbench.measuring.trial import TrialRun
from rigbench.model.flags import add_flag
from rigbench.model.metrics import PER_COUNT
from rigbench.model.nodes import COMMAND_TIME, PARTIAL_COUNT
from rigbench.model.outcome import CANCELLED, Outcome, exited
from rigbench.model.reading import set_value
from rigbench.model.records import Measurement
from rigbench.nodes.link import Clock, Link, NodeGone, replies
from rigbench.nodes.remote_ranks import NO_COMMAND, WholeNode
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launcher, Usage

NOT_BEGUN = "the job did not begin, since another of its nodes was not ready"
_STOPPED: Outcome = "cancelled", "it was stopped with the rest of its job"


class _Command:
    """A started command, whose end a Watch can wait for."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self.over = launcher, Latch()
        self.exit_code, self.ended = 0, 0.0
        self.outcome: Outcome = "ok", None
        self._was_stopped = False
        self._thread = threading.Thread(target=self._wait, name="rigbench-rank", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        if not self.over.is_set and not self._was_stopped:
            self._was_stopped = True
            self._launcher.stop()

    def close(self) -> None:
        self.stop()
        self._thread.join()
        self.over.close()

    def _wait(self) -> None:
        try:
            self.exit_code = self._launcher.wait()
            self.outcome = _STOPPED if self._was_stopped else exited(self.exit_code)
        except Exception as error:
            self.exit_code, self.outcome = -1, ("failed", str(error))
        self.ended = self._launcher.ended or time.monotonic()
        self.over.set()


class Barrier:
    """What a node says to the others during one trial."""

    def __init__(self, cancelled: Latch) -> None:
        self._cancelled = cancelled
        self._begins: bool | None = None  # Once the nodes have met.
        self.edges: list[float] = []  # When its window opened and closed, by its own clock.

    def meet(self, *, ready: bool) -> bool:
        """Wait for the others, and say whether the job begins."""
        raise NotImplementedError

    def await_start(self) -> None:
        """Until every node's window is open, so that no work comes before one."""
        raise NotImplementedError

    def await_end(self, command: _Command) -> None:
        """Until the window is to close, by when the command has ended."""
        raise NotImplementedError

    def finish(self, error: str | None) -> None:
        """However this node's trial ended, so that the others do not wait for it for ever."""
        if self._begins is None:
            self.meet(ready=False)
        elif self._begins and len(self.edges) < 2:
            raise RigbenchError(f"the job's trial broke off: {error}")


class LeaderBarrier(Barrier):
    def __init__(
        self, node: str, followers: Sequence[Link], timeout_s: float | None, cancelled: Latch
    ) -> None:
        super().__init__(cancelled)
        self._node, self._followers, self._timeout_s = node, followers, timeout_s
        self.clocks: dict[str, Clock] = {}  # Just before the window opened.
        self.culprit: str | None = None  # The node whose failure ended the job.
        self.stopped: Outcome | None = None  # Why it was ended otherwise.
        self._probed = time.monotonic()

    def meet(self, *, ready: bool) -> bool:
        self.culprit = None if ready else self._node
        for link, reply in replies(self._followers, self._cancelled):
            self.culprit = self.culprit or (None if reply["ready"] else link.node)
        self.clocks = {link.node: link.read_clock(self._cancelled) for link in self._followers}
        self._begins = not self.culprit
        for link in self._followers:
            link.send("go", begins=self._begins)
        return self._begins

    def await_start(self) -> None:
        list(replies(self._followers, self._cancelled))
        for link in self._followers:
            link.send("start")

    def await_end(self, command: _Command) -> None:
        running, is_stopping = set(self._followers), False
        latches = [command.over, self._cancelled]  # Those that have not been seen to be set.
        deadline = self.edges[0] + (self._timeout_s or math.inf)
        while True:
            latches = [latch for latch in latches if not latch.is_set]
            if command.over.is_set and command.outcome[0] == "failed":
                self._blame(self._node)
            if not running and command.over not in latches:
                break
            if self._cancelled.is_set:
                self.stopped = "cancelled", CANCELLED
            if time.monotonic() >= deadline:
                deadline = math.inf
                self._time_out(running, is_stopping)
            if (self.culprit or self.stopped) and not is_stopping:
                is_stopping, deadline = True, time.monotonic() + self._followers[0].timeout_s
                for link in running:
                    link.send("stop")
                command.stop()
            if running or command.over in latches:
                self._listen(running, latches, deadline)
        for link in self._followers:
            link.send("close")

    def _listen(self, running: set[Link], latches: list[Latch], deadline: float) -> None:
        links = [link for link in self._followers if not link.gone]
        watch = Watch(*(link.fileno() for link in links), *(each.descriptor for each in latches))
        due = self._probed + self._followers[0].probe_period_s
        ready = dict(watch.wait(min(deadline, due) - time.monotonic()))
        if is_due := time.monotonic() >= due:
            self._probed = time.monotonic()
        for link in links:
            with suppress(NodeGone):
                if link.fileno() in ready and (said := link.receive_now())["kind"] == "ended":
                    running.discard(link)
                    if said["failed"]:
                        self._blame(link.node)
                if is_due:
                    link.probe()
            if link.gone:  # Sending may find that too.
                running.discard(link)
                self.stopped = self.stopped or ("cancelled", str(link.gone))

    def _blame(self, node: str) -> None:
        """The first to fail, since the others' failures follow from it."""
        if not self.stopped:
            self.culprit = self.culprit or node

    def _time_out(self, running: set[Link], is_stopping: bool) -> None:
        if not is_stopping:
            self.stopped = "timeout", f"the job was stopped at its timeout of {self._timeout_s:g} s"
            return
        for link in running:
            link.give_up(f"the node {link.node} was lost: it did not stop its command")
        running.clear()


class FollowerBarrier(Barrier):
    def __init__(self, node: str, leader: Link, cancelled: Latch) -> None:
        super().__init__(cancelled)
        self._node, self._leader = node, leader

    def meet(self, *, ready: bool) -> bool:
        self._leader.send("ready", ready=ready)
        self._begins = bool(self._leader.receive(self._cancelled)["begins"])
        return self._begins

    def await_start(self) -> None:
        self._leader.send("opened")
        self._leader.receive(self._cancelled)

    def await_end(self, command: _Command) -> None:
        leader, latches = self._leader, [command.over, self._cancelled]
        while not self._cancelled.is_set:
            watch = Watch(leader.fileno(), *(each.descriptor for each in latches))
            if not (ready := dict(watch.wait(leader.probe_period_s))):
                leader.probe()
            if command.over.descriptor in ready:
                latches.remove(command.over)
                leader.send("ended", failed=command.outcome[0] == "failed")
            if leader.fileno() in ready:
                if (kind := leader.receive_now()["kind"]) == "close":
                    return
                if kind == "stop":
                    command.stop()
        why = f"{self._node} was cancelled"
        leader.send("leave", why=why, cancelled=True)  # Now, so that the others stop meanwhile.
        raise NodeGone(why, cancelled=True)


class NodeRun(TrialRun):
    """Under `launch: first`, `is_launched` is true of the first node alone."""

    def __init__(
        self,
        request: TrialRequest,
        bench: Bench,
        barrier: Barrier,
        *,
        is_launched: bool,
        has_remote_ranks: bool,
    ) -> None:
        super().__init__(request, bench, measured=True)
        self._barrier, self._is_launched = barrier, is_launched
        self._has_remote_ranks = has_remote_ranks

    def _launch(self, output: Output) -> Launcher:
        launcher = super()._launch(output) if self._is_launched else None
        return WholeNode(launcher) if self._has_remote_ranks or not launcher else launcher

    def _follow(self, launcher: Launcher) -> tuple[int, Outcome | None]:
        barrier = self._barrier
        with self._observing(launcher) as observation:
            if not barrier.meet(ready=True):
                raise RigbenchError(NOT_BEGUN)
            barrier.edges.append(observation.open())
            barrier.await_start()
            launcher.start()
            with closing(_Command(launcher)) as command:
                barrier.await_end(command)
                barrier.edges.append(time.monotonic())
                observation.close(barrier.edges[1])
        self._command_s = max(command.ended - barrier.edges[0], 0.0)
        return command.exit_code, command.outcome

    def _observed(self, observation: Observation, usage: Usage, logs: TrialLogs) -> Measurement:
        measurement = super()._observed(observation, usage, logs)
        set_value(measurement, COMMAND_TIME, self._command_s if self._is_launched else NO_COMMAND)
        marked = observation.sampler.phases.reports.values()
        for name in PER_COUNT if self._has_remote_ranks else ():
            if name in marked:
                add_flag(
                    measurement,
                    PARTIAL_COUNT,
                    f"under `launch: first`, metric() reaches rigbench only from the first node, "
                    f"so the other nodes' {name} may be missing; give the job's with `{name}:`",
                )
        return measurement
