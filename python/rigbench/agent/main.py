"""The agent: takes the host's lock, runs the plan, and says how it ended."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from rigbench.agent.cases import Preparer
from rigbench.agent.channel import HOLD_S, ControlServer
from rigbench.agent.faults import describe
from rigbench.agent.idle_power import UNTUNED, Baselines
from rigbench.agent.interruption import Cancelled, Interruption
from rigbench.agent.job import Job, Progress, State, followed, node_name
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.measurer import Measurer
from rigbench.agent.peers import Peers
from rigbench.agent.requirements import unmet_for
from rigbench.agent.schedule import Schedule, read_finished
from rigbench.agent.servers import Servers
from rigbench.agent.trial_loop import TrialLoop
from rigbench.agent.undo import UndoLog, recover_host
from rigbench.agent.workspace import Workspace, remove_leftovers
from rigbench.linux.lock import TOKEN_VARIABLE, HostLock
from rigbench.measuring import facts
from rigbench.measuring.bench import Bench
from rigbench.meters.first_readings import RUNS_PATIENCE_S, first_readings
from rigbench.model.meters import password_variables
from rigbench.model.same_host import merge_host
from rigbench.nodes.link import NodeGone
from rigbench.store import layout
from rigbench.store.files import write_json

_NOTE_PERIOD_S = 1.0


@dataclass
class Agent:
    job: Job
    journal: Journal
    interruption: Interruption
    server: ControlServer
    ancestors: list[int] | None = None  # The processes whose host lock it may enter.
    # Told how long the next trial or warm-up may take, if that is known. It may raise Cancelled.
    before_trial: Callable[[float | None], None] = lambda _: None

    def __post_init__(self) -> None:
        what = f"experiment {self.job['plan']['experiment']}"
        self._lock = HostLock(what, user=self.job["user"], ancestors=self.ancestors)
        self._noted = float("-inf")
        self._finished = list(self.job["finished"])
        self._schedule = self._new_schedule()
        self._peers: Peers | None = None

    def run(self) -> Progress:
        cause = None
        try:
            self.journal.create()
            self._read_journal()
            has_work = not self._schedule.is_complete() or "rendezvous" in self.job
            if has_work or self.journal.undo_file.exists():
                self._run_locked()
            progress = self._progress("done")
        except Cancelled:
            progress = self._progress("cancelled")
        except NodeGone as gone:
            cause = str(gone)
            progress = self._progress("cancelled" if gone.cancelled else "broken", cause)
        except Exception as error:
            self.journal.discard_partial()
            progress = self._progress("broken", describe(error, self.job))
        finally:
            self._lock.release()
        if self._peers:  # What ends one node's jobs ends the others', with the first cause.
            why = cause or f"on {self._peers.node}: {progress['message'] or 'it was cancelled'}"
            self._peers.leave(why, cancelled=progress["state"] == "cancelled")
        self.journal.note(progress)
        self.server.close()  # First, so that whoever hears of the end finds no agent alive.
        self.server.send(progress)
        return progress

    def _new_schedule(self) -> Schedule:
        retry_failed = self.job.get("retry_failed", False)
        return Schedule(self.job["plan"], self.job["seed"], self._finished, retry_failed)

    def _read_journal(self) -> None:
        self.journal.drop_incomplete()
        known = {trial["id"] for trial in self._finished}
        self._finished += [t for t in read_finished(self.journal.folder) if t["id"] not in known]
        self._schedule = self._new_schedule()

    def _run_locked(self) -> None:
        if rendezvous := self.job.get("rendezvous"):
            self.journal.note(self._progress("waiting", "waiting for the other nodes"))
            self._peers = Peers(node_name(self.job), rendezvous, self.interruption)
            self._peers.join(self._take_lock, self._report_waiting)
        else:
            self._take_lock(partial(self._report_waiting, "the host"))
        self._read_journal()  # The lock's last holder may have been an agent on this journal.
        os.environ[TOKEN_VARIABLE] = self._lock.token
        recover_host(self.journal)
        self.journal.note(self._progress("running"))

        job, journal, interruption = self.job, self.journal, self.interruption
        workspace = Workspace(job)
        workspace.create()
        undo = UndoLog(journal, job["plan"], workspace.leftovers)
        journal.steps.begin({"kind": "preparation"})
        meters = job.get("meters", ())
        for name in password_variables(meters, os.environ):
            del os.environ[name]  # Or workloads would inherit it.
        with Bench(meters) as bench:
            interruption.on_cancel.append(bench.cancel)
            with interruption.allowed():
                first_readings(bench.meters(bench.all_gpus), RUNS_PATIENCE_S)
            baselines = Baselines(bench, job["plan"]["idle_s"], interruption)
            self._describe_host(bench, baselines)
            preparer = Preparer(
                job, bench, journal, workspace, interruption, self._announce_step, undo.owner
            )
            try:
                with closing(Servers(preparer)) as servers:
                    measurer = Measurer(preparer, undo, baselines, self.server, servers)
                    hooks = self._between_trials, self.before_trial
                    TrialLoop(preparer, measurer, self._schedule, *hooks, self._peers).run()
            except (Cancelled, NodeGone):
                undo.close()
                workspace.pause()
                raise
            finally:
                remove_leftovers(workspace.leftovers)
        undo.close()
        workspace.remove()

    def _take_lock(self, on_wait: Callable[[str], None]) -> None:
        with self.interruption.allowed():
            if self.job.get("followed"):
                self.server.await_client(HOLD_S)
            self._lock.acquire(on_wait)

    def _describe_host(self, bench: Bench, baselines: Baselines) -> None:
        self.interruption.check()
        cases = (*self._schedule.cases, *followed(self.job))
        runnable = (not unmet_for(case, bench) for case in cases)
        idle = None
        if baselines.lacks(UNTUNED, None) and any(runnable):
            self.journal.steps.begin({"kind": "idle"})
            idle = baselines.measure(UNTUNED, None).of_host()
        described = facts.gather(bench)
        record = {
            "format": layout.FORMAT,
            "host": self.job["host"],
            **described,
            "idle": idle,
            "packages": {},
            **({"nodes": {self.job["node"]: described}} if "node" in self.job else {}),
        }
        write_json(self.journal.host_file, merge_host(read_json(self.journal.host_file), record))

    def _between_trials(self) -> None:
        with self.interruption.allowed():
            self.server.await_quiet()
        if self.server.is_due():
            self._announce(None)
        elif time.monotonic() - self._noted > _NOTE_PERIOD_S:
            self.journal.note(self._progress("running"))
            self._noted = time.monotonic()

    def _announce(self, message: str | None, state: State = "running") -> None:
        progress = self._progress(state, message)
        self.journal.note(progress)
        with self.interruption.allowed():
            self.server.send(progress)

    def _announce_step(self, message: str) -> None:
        """Name a part of the step that has begun."""
        self.journal.steps.begin({**(self.journal.steps.step or {}), "detail": message})
        self._announce(message)

    def _report_waiting(self, node: str, holder: str) -> None:
        self._announce(f"waiting for {node}, which is in use by {holder}", "waiting")

    def _progress(self, state: State, message: str | None = None) -> Progress:
        done, total, left_s = self._schedule.outlook()
        if state == "running" and not total and not message:
            message = "running ranks of another node's jobs"
        return {"state": state, "message": message, "done": done, "total": total, "left_s": left_s}
