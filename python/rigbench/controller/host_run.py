"""One host's part in a run, and the outcome that run.json gets for it."""

from __future__ import annotations

import contextlib
import functools

from rigbench.agent.job import Job, Progress, last_attempts
from rigbench.agent.schedule import Schedule
from rigbench.ansible import messages
from rigbench.ansible.action import RuntimeAction
from rigbench.controller import interrupt
from rigbench.controller.agent_client import HostLink, Unreachable
from rigbench.controller.cancelling import CancelRequests
from rigbench.controller.locking import LOCK_FILE, Busy, locked
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError, RigbenchError
from rigbench.model.records import HostOutcome, HostStatus

_KILLED_LEAVES_S = 3.0  # A controller that was just killed still holds the host for a moment.
_CANCELLED_LEAVES_S = 60.0
_UNSTOPPABLE = "its runner outlived SIGKILL, so it is stuck in a driver or a disk; reboot the host"


class _Elsewhere(Exception):
    """The run's journal on this host is not where these options lead."""


class HostPart:
    def __init__(self, action: RuntimeAction, run: RunFolder, host: str) -> None:
        self._action = action
        self._run = run
        self._host = host
        self._record = run.record()
        self._plan = run.plan(host)
        self._folder = run.host_folder(host)
        self._resume = run.command("run --resume")
        self._requests = CancelRequests(self._folder, action.scratch)

    def perform(self, state: str, *, retry_failed: bool, detach: bool) -> HostOutcome:
        """Never raises for the host's faults: they are its outcome, and other hosts go on."""
        if state == "cancelled":
            self._requests.add()
        try:
            self._require_same_delegate(retry_failed)
            self._require_same_journal()
            try:
                outcome = self._alone(_KILLED_LEAVES_S, state, retry_failed, detach)
            except Busy:
                outcome = self._beside_another_controller(state)
        except _Elsewhere as error:
            outcome = _outcome("failed", str(error))
        messages.emit("outcome", "", host=self._host, outcome=outcome)
        return outcome

    def _alone(self, patience_s: float, state: str, retry: bool, detach: bool) -> HostOutcome:
        """As the only collector of this host."""
        with locked(self._folder, patience_s):
            self._record = self._run.record()
            outcome = self._perform(state, retry, detach)
            if outcome is not self._record["hosts"][self._host]:
                self._store(outcome)
        return outcome

    def _link(self) -> HostLink:
        # In a run without `ran_on`, the journal and the trials go by the delegate's name.
        name = self._host if "ran_on" in self._record["options"] else self._action.host
        return HostLink(
            self._action,
            self._record["id"],
            name,
            self._plan,
            self._folder,
            self._run.finished(self._host),
            on_progress=functools.partial(messages.emit_progress, self._host),
            is_cancelled=self._requests.has_new,
            listing=self._run.listing,
        )

    def _is_stopping(self, state: str) -> bool:
        return state == "cancelled" or interrupt.is_raised() or self._requests.has_new()

    def _perform(self, state: str, retry_failed: bool, detach: bool) -> HostOutcome:
        link = self._link()
        before = self._record["hosts"][self._host]
        may_be_running = self._host in self._record["options"].get("journals", {})
        may_be_running = may_be_running or before["status"] == "running"
        try:
            if state == "collected":
                if before["status"] in ("ok", "pending"):
                    return before
                progress = link.look()
                if progress is None and before["status"] != "running":
                    return before
            elif self._is_stopping(state):
                if before["status"] == "ok":
                    return before
                progress = link.cancel() if may_be_running else None
            else:
                job = self._job(link, retry_failed, attended=not detach)
                if job is None and before["status"] == "ok":
                    return before
                self._note_start()
                progress = link.attend(job) if state == "finished" else link.start(job)
            outcome = self._judge(link, progress, self._is_stopping(state))
            if progress and outcome["status"] != "running":
                self._close(link)
        except RigbenchError as error:
            status: HostStatus = "unreachable" if isinstance(error, Unreachable) else "failed"
            going_on = link.was_reached or before["status"] == "running"
            return _outcome(status, f"{error}{self._advice(error, state, going_on)}")
        except OSError as error:
            return _outcome("failed", f"{error}\nThen go on with: {self._resume}")
        return outcome

    def _advice(self, error: RigbenchError, state: str, going_on: bool) -> str:
        if isinstance(error, InputError):
            return ""  # It has its own.
        if self._is_stopping(state):
            return f"\nThe host may still be running. Try again: {self._run.command('cancel')}"
        if not isinstance(error, Unreachable):
            return f"\nThen go on with: {self._resume}"
        advice = "Its runner goes on alone; collect" if going_on else "When it answers, go on"
        return f"\n{advice} with: {self._resume}"

    def _job(self, link: HostLink, retry_failed: bool, *, attended: bool) -> Job | None:
        if self._is_complete(link, retry_failed):
            return None
        no_skip = bool(self._record["options"].get("no_skip"))
        seed = self._record["seed"]
        return link.job(seed, attended=attended, retry_failed=retry_failed, no_skip=no_skip)

    def _is_complete(self, link: HostLink, retry_failed: bool = False) -> bool:
        return Schedule(self._plan, 0, link.finished, retry_failed).is_complete()

    def _note_start(self) -> None:
        with self._run.editing() as record:
            record["hosts"][self._host] = _outcome("running", None)
            record["finished"] = None
            record["options"].setdefault("journals", {})[self._host] = self._action.whereabouts()
            record["options"].get("ran_on", {})[self._host] = self._action.host

    def _require_same_journal(self) -> None:
        """Looking in another home would find nothing there, and run every trial again."""
        then = self._record["options"].get("journals", {}).get(self._host)
        if then and (now := self._action.whereabouts()) != then:
            changes = [
                f"{key} was {then[key]} and is now {now[key]}"
                for key in now
                if now[key] != then[key]
            ]
            raise _Elsewhere(f"{', '.join(changes)}. Give the -u, -b or -e that started this run.")

    def _require_same_delegate(self, retry_failed: bool) -> None:
        then = self._record["options"].get("ran_on", {}).get(self._host, self._action.host)
        is_over = self._record["hosts"][self._host]["status"] == "ok" and not retry_failed
        if then != self._action.host and not is_over:
            raise _Elsewhere(
                f"its trials run on {then}, and this would reach {self._action.host}. Use the "
                "playbook that started this run, with the same delegate_to and with "
                "rigbench_resume, rigbench_status or rigbench_cancel."
            )

    def _close(self, link: HostLink) -> None:
        with contextlib.suppress(RigbenchError, OSError):  # `rigbench clean` gets what this leaves.
            link.close()
            with self._run.editing() as record:
                record["options"].get("journals", {}).pop(self._host, None)

    def _judge(self, link: HostLink, progress: Progress | None, stopping: bool) -> HostOutcome:
        state = progress["state"] if progress else None
        if progress and state in ("waiting", "running"):
            if link.did_cancel:
                return _outcome("failed", _UNSTOPPABLE)
            return _outcome("running", progress["message"])
        if progress and state == "broken":
            return _outcome("failed", f"{progress['message']}\nGo on with: {self._resume}")
        if state != "done" and not self._is_complete(link):
            if state == "cancelled" or stopping:
                return _outcome("cancelled", f"Go on with: {self._resume}")
            return _outcome("failed", f"the host has no trace of this run. Go on: {self._resume}")
        trials = last_attempts(link.finished).values()
        if progress and len(trials) < progress["done"]:
            arrived = f"only {len(trials)} of the host's {progress['done']} trials are here"
            return _outcome("failed", f"{arrived}. Run the rest again with: {self._resume}")
        if failed := sum(trial["status"] in ("failed", "timeout") for trial in trials):
            return _outcome("failed", f"{failed} of {len(trials)} trials failed")
        return _outcome("ok", None)

    def _store(self, outcome: HostOutcome) -> None:
        try:
            self._run.set_outcome(self._host, outcome["status"], outcome["message"])
        except OSError as error:
            outcome["status"] = "failed"
            outcome["message"] = outcome["message"] or (
                f"cannot write to {self._run.path}: {error.strerror}. "
                f"Make room or allow writing, then go on with: {self._resume}"
            )

    def _beside_another_controller(self, state: str) -> HostOutcome:
        """That controller collects and records."""
        if state == "cancelled":
            return self._cancel_beside_another()
        done, total, _ = Schedule(self._plan, 0, self._run.finished(self._host), False).outlook()
        attended = f"another rigbench is attending this run, and has {done} of {total} trials"
        if (lock := self._folder / LOCK_FILE).exists():
            attended += f"; if it has ended, delete {lock}"
        if state == "collected":
            messages.emit("note", f"{self._host}: {attended}")
            return _outcome("running", attended)
        return _outcome("failed", attended)

    def _cancel_beside_another(self) -> HostOutcome:
        """It obeys our request, unless it is suspended; so the host is told as well."""
        try:
            progress = self._link().cancel(collect=False)
        except RigbenchError as error:
            return _outcome("failed", f"{error}{self._advice(error, 'cancelled', True)}")
        try:
            return self._alone(_CANCELLED_LEAVES_S, "cancelled", False, False)
        except Busy:
            if progress and progress["state"] in ("cancelled", "done"):
                return _outcome("cancelled", None)
        return _outcome(
            "failed",
            "the rigbench that attends this run does not answer, and may yet start this host. "
            f"End it, then: {self._run.command('cancel')}",
        )


def _outcome(status: HostStatus, message: str | None) -> HostOutcome:
    return {"status": status, "message": message}
