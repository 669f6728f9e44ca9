"""Starts, follows, collects or cancels one host's part of a run, and stores its outcome."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from rigbench.agent.job import ACTIVE, Progress, Submission
from rigbench.agent.schedule import Schedule, last_attempts
from rigbench.agent.tail import Current
from rigbench.controller.agent_client import AgentClient
from rigbench.controller.cancelling import CancelRequests
from rigbench.controller.case_progress import outcome_of
from rigbench.controller.locking import KILLED_HOLDER_S, LOCK_FILE, Busy, locked
from rigbench.controller.meeting import Meeting, has_jobs_left, without_jobs
from rigbench.controller.runs import RunFolder, may_hold_trials
from rigbench.controller.transport import HostAccess, Interrupted, Unreachable
from rigbench.controller.watching import Watcher, may_be_running
from rigbench.errors import InputError, RigbenchError
from rigbench.model.nodes import follows
from rigbench.model.records import HostOutcome, HostStatus, JournalLocation

_CANCELLED_HOLDER_S = 60.0  # A controller that was told to cancel collects first.
_START_PATIENCE_S = 30.0  # For a host of a run that has only just been planned.
_UNSTOPPABLE = "its agent outlived SIGKILL, so it is stuck in a driver or a disk; reboot the host"


@dataclass
class HostRun:
    run: RunFolder
    host: str
    access: HostAccess
    journal_location: JournalLocation
    goal: Literal["staged", "started", "finished", "collected", "cancelled", "shown"]
    retry_failed: bool = False
    detach: bool = False
    on_progress: Callable[[Progress], None] = lambda _: None
    is_interrupted: Callable[[], bool] = lambda: False  # By Ctrl-C.
    watcher: Watcher | None = None

    def __post_init__(self) -> None:
        self.current: Current | None = None  # What the host was found doing.
        self._record = self.run.record()
        self._plan = self.run.plan(self.host)
        self._folder = self.run.host_folder(self.host)
        self._resume = self.run.command("run --resume")
        self._cancels = CancelRequests(self._folder, self.access.scratch)
        self._meeting = Meeting(self.run, self.host, self.access.scratch)

    def stage(self) -> None:
        """Collect and ship, and note whether the host can start with those that share its jobs."""
        try:
            if problem := self._other_delegate() or self._other_journal():
                raise RigbenchError(problem)
            with locked(self._folder, KILLED_HOLDER_S):
                self._record = self.run.record()
                is_active = bool(self._catch_up(self._client()))
                self._record, self._plan = self.run.record(), self.run.plan(self.host)
                progress = None if self._is_stopping() else self._client().stage()
            is_active |= bool(progress and progress["state"] in ACTIVE)
            why = f"{self.host} was still at work" if is_active else None
        except Busy:
            why = f"another rigbench is following {self.host}"
        except (RigbenchError, OSError, Interrupted):  # Starting the host says what is wrong.
            why = f"{self.host} could not be started"
        self._meeting.note_absence(why)

    def perform(self) -> HostOutcome:
        """Never raises for the host's faults: they are its outcome, and other hosts go on."""
        if self.goal == "cancelled":
            self._cancels.add()
        if problem := self._other_delegate() or self._other_journal():
            return _outcome("failed", problem)
        try:
            return self._as_only_collector(KILLED_HOLDER_S)
        except Busy:
            return (
                self._cancel_beside_another()
                if self.goal == "cancelled"
                else self._report_other_collector()
            )

    def show(self) -> None:
        """Only show the output. It takes no lock and stores nothing, and a fault raises."""
        assert self.watcher
        deadline = time.monotonic() + _START_PATIENCE_S
        while may_be_running(self._record, self.host):
            if problem := self._other_delegate() or self._other_journal():
                raise RigbenchError(problem)
            if self._record["hosts"][self.host]["status"] == "pending":
                awaits_agent = self.watcher.follow and time.monotonic() < deadline
            else:
                had_agent = self._client().show(self.watcher)
                awaits_agent = self.watcher.follow and not had_agent and self._is_being_started()
            if not awaits_agent:
                break
            with self.access.transport.watching(lambda: False):
                time.sleep(1)
            self._record = self.run.record()
        self.watcher.finish_logs(self.access.on_note)

    def _is_being_started(self) -> bool:
        """For a host with no agent: whether a controller is at work on it."""
        with contextlib.suppress(Busy), locked(self._folder, 0):
            return False
        return True

    def _other_delegate(self) -> str | None:
        now = self.access.machine
        then = self._record["options"].get("ran_on", {}).get(self.host, now)
        is_over = self._record["hosts"][self.host]["status"] == "ok" and not self.retry_failed
        if then == now or is_over:
            return None
        return (
            f"its trials run on {then}, and this would reach {now}. Use the playbook that started "
            "this run, with the same delegate_to and with rigbench_resume, rigbench_status or "
            "rigbench_cancel."
        )

    def _other_journal(self) -> str | None:
        """Looking in another home would find nothing there, and run every trial again."""
        now = self.journal_location
        then = dict(self._record["options"].get("journals", {}).get(self.host) or now)
        changes = [f"{k} was {then[k]} and is now {v}" for k, v in now.items() if v != then[k]]
        if not changes:
            return None
        return f"{', '.join(changes)}. Give the -u, -b or -e that started this run."

    def _as_only_collector(self, patience_s: float) -> HostOutcome:
        with locked(self._folder, patience_s):
            self._record = self.run.record()
            before, client = self._record["hosts"][self.host], self._client()
            try:
                if not (outcome := self._catch_up(client)):
                    if "amendments" in self._record:
                        self._record, self._plan = self.run.record(), self.run.plan(self.host)
                        before, client = self._record["hosts"][self.host], self._client()
                    outcome = self._reach_goal(client, before)
            except RigbenchError as error:
                status: HostStatus = "unreachable" if isinstance(error, Unreachable) else "failed"
                going_on = client.was_reached or before["status"] == "running"
                outcome = _outcome(status, f"{error}{self._advice(error, going_on)}")
            except OSError as error:
                outcome = _outcome("failed", f"{error}\nThen go on with: {self._resume}")
            if outcome is not before:
                self._store(outcome)
        return outcome

    def _catch_up(self, client: AgentClient) -> HostOutcome | None:
        """Ends and collects an agent whose plan has been amended. None if there is none left."""
        outdated = self.host in self._record.get("outdated_agents", ())
        if outdated:
            progress = client.look() if self.goal == "collected" else client.cancel()
            if progress and progress["state"] in ACTIVE:
                return self._judge(client, progress)
            self._close(client)
        if "amendments" in self._record:
            from rigbench.controller.amending import restart_unfinished

            for note in restart_unfinished(self.run, self.host, collected=outdated):
                self.access.on_note(note)
        return None

    def _client(self) -> AgentClient:
        # In a run without `ran_on`, the journal and the trials go by the delegate's name.
        name = self.host if "ran_on" in self._record["options"] else self.access.machine
        return AgentClient(
            self.access,
            self._record["id"],
            name,
            self._plan,
            self._folder,
            self.run.finished(self.host),
            on_progress=self.on_progress,
            is_cancelled=self._cancels.has_new,
            listing=self.run.listing,
        )

    def _is_stopping(self) -> bool:
        return self.goal == "cancelled" or self.is_interrupted() or self._cancels.has_new()

    def _reach_goal(self, client: AgentClient, before: HostOutcome) -> HostOutcome:
        """Returns `before` itself if there is nothing to do."""
        if self.goal == "collected":
            if before["status"] in ("ok", "pending"):
                return before
            progress, self.current = client.look(), client.current
            if progress is None and before["status"] != "running":
                return before
        elif self._is_stopping():
            if before["status"] == "ok":
                return before
            progress = client.cancel() if may_hold_trials(self._record, self.host) else None
        else:
            job = self._submission(client)
            if job is None and before["status"] == "ok":
                return before
            self._record_start()
            progress = self._follow(client, job) if self.goal == "finished" else client.start(job)
        outcome = self._judge(client, progress)
        if progress and outcome["status"] != "running":
            self._close(client)
        return outcome

    def _follow(self, client: AgentClient, job: Submission | None) -> Progress | None:
        progress = client.follow(job, self.watcher)
        if self.watcher:
            self.watcher.finish()
        return progress

    def _advice(self, error: RigbenchError, going_on: bool) -> str:
        if isinstance(error, InputError):
            return ""  # It has its own.
        if self._is_stopping():
            return f"\nThe host may still be running. Try again: {self.run.command('cancel')}"
        if not isinstance(error, Unreachable):
            return f"\nThen go on with: {self._resume}"
        advice = "Its agent goes on alone; collect" if going_on else "When it answers, go on"
        return f"\n{advice} with: {self._resume}"

    def _submission(self, client: AgentClient) -> Submission | None:
        plan, rendezvous = self._plan, None
        if self._meeting.was_taken():  # The others would not come a second time.
            return None
        if any(case.get("members") for case in plan["cases"]):
            rendezvous = self._meeting.take(retry_failed=self.retry_failed)
            plan = plan if rendezvous else without_jobs(plan)
        if not rendezvous and Schedule(plan, 0, client.finished, self.retry_failed).is_complete():
            return None
        job = client.submission(
            self._record["seed"],
            followed=not self.detach and not self.watcher,
            retry_failed=self.retry_failed,
            no_skip=bool(self._record["options"].get("no_skip")),
        )
        job["plan"] = plan
        return {**job, "rendezvous": rendezvous} if rendezvous else job

    def _record_start(self) -> None:
        with self.run.editing() as record:
            record["hosts"][self.host] = _outcome("running", None)
            record["finished"] = None
            record["options"].setdefault("journals", {})[self.host] = self.journal_location
            record["options"].get("ran_on", {})[self.host] = self.access.machine

    def _close(self, client: AgentClient) -> None:
        with contextlib.suppress(RigbenchError, OSError):  # `rigbench clean` gets what this leaves.
            client.close()
            with self.run.editing() as record:
                record["options"].get("journals", {}).pop(self.host, None)

    def _judge(self, client: AgentClient, progress: Progress | None) -> HostOutcome:
        """The one place where an agent's state becomes a host's status."""
        state = progress["state"] if progress else None
        if progress and state in ACTIVE:
            if client.did_cancel:
                return _outcome("failed", _UNSTOPPABLE)
            return _outcome("running", progress["message"])
        if progress and state == "broken":
            return _outcome("failed", f"{progress['message']}\nGo on with: {self._resume}")
        if (state == "cancelled" or (not state and self._is_stopping())) and self._is_needed():
            return _outcome("cancelled", f"Go on with: {self._resume}")
        is_idle = state in ("done", None) and not self._is_stopping()
        if is_idle and has_jobs_left(self.run, self.host, False):
            why = self._meeting.absence or "their nodes were not started together"
            return _outcome("failed", f"jobs are left, since {why}. Go on with: {self._resume}")
        if state != "done" and not Schedule(self._plan, 0, client.finished, False).is_complete():
            if state == "cancelled" or self._is_stopping():
                return _outcome("cancelled", f"Go on with: {self._resume}")
            return _outcome("failed", f"the host has no trace of this run. Go on: {self._resume}")
        trials = last_attempts(client.finished, self._plan).values()
        if progress and len(trials) < progress["done"]:
            arrived = f"only {len(trials)} of the host's {progress['done']} trials are here"
            return _outcome("failed", f"{arrived}. Run the rest again with: {self._resume}")
        return outcome_of(trials)

    def _is_needed(self) -> bool:
        """By a job that another host leads, of which this one's own trials tell nothing."""
        leaders = {case["members"][0] for case in self._plan["cases"] if follows(case, self.host)}
        return any(has_jobs_left(self.run, leader, False) for leader in leaders)

    def _store(self, outcome: HostOutcome) -> None:
        try:
            self.run.set_outcome(self.host, outcome)
        except OSError as error:
            outcome["status"] = "failed"
            outcome["message"] = outcome["message"] or (
                f"cannot write to {self.run.path}: {error.strerror}. "
                f"Make room or allow writing, then go on with: {self._resume}"
            )

    def _report_other_collector(self) -> HostOutcome:
        """Another controller collects from this host, and records its outcome."""
        done, total, _ = Schedule(self._plan, 0, self.run.finished(self.host), False).outlook()
        message = f"another rigbench is following this run, and has {done} of {total} trials"
        if (lock := self._folder / LOCK_FILE).exists():
            message += f"; if it has ended, delete {lock}"
        if self.goal == "collected":
            self.access.on_note(f"{self.host}: {message}")
            client = self._client()
            try:
                client.peek()
            except RigbenchError as error:
                self.access.on_note(f"{self.host}: cannot ask what it is doing: {error}")
            self.current = client.current
            return _outcome("running", message)
        return _outcome("failed", message)

    def _cancel_beside_another(self) -> HostOutcome:
        """That controller obeys our request, unless it is suspended; so the host is told too."""
        try:
            progress = self._client().cancel(collect=False)
        except RigbenchError as error:
            return _outcome("failed", f"{error}{self._advice(error, True)}")
        try:
            return self._as_only_collector(_CANCELLED_HOLDER_S)
        except Busy:
            if progress and progress["state"] in ("cancelled", "done"):
                return _outcome("cancelled", None)
        return _outcome(
            "failed",
            "the rigbench that follows this run does not answer, and may yet start this host. "
            f"End it, then: {self.run.command('cancel')}",
        )


def _outcome(status: HostStatus, message: str | None) -> HostOutcome:
    return {"status": status, "message": message}
