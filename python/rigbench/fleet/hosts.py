"""One host's part in a run, and the outcome that run.json gets for it."""

from __future__ import annotations

import contextlib
import functools
import shlex

from rigbench.errors import RigbenchError
from rigbench.fleet import events, interrupt
from rigbench.fleet.action import RuntimeAction
from rigbench.fleet.link import HostLink, Unreachable
from rigbench.fleet.runs import HostBusy, RunFolder
from rigbench.host.runner.job import Job, Progress, last_attempts
from rigbench.host.runner.schedule import Schedule
from rigbench.results.records import HostOutcome, HostStatus


class _Elsewhere(Exception):
    """The run's journal on this host is not where these options lead."""


class HostPart:
    def __init__(self, action: RuntimeAction, run: RunFolder, host: str) -> None:
        self._action = action
        self._run = run
        self._host = host
        self._record = run.record()
        self._plan = run.plan(host)
        self._resume = f"rigbench run --resume {shlex.quote(str(run.path))}"

    def perform(self, state: str, *, retry_failed: bool, detach: bool) -> HostOutcome:
        """Never raises for the host's faults: they are its outcome, and other hosts go on."""
        try:
            self._require_same_journal()
            with self._run.claiming(self._host):
                outcome = self._perform(state, retry_failed, detach)
                self._store(outcome)
        except _Elsewhere as error:
            outcome = _outcome("failed", str(error))
            events.emit("note", f"{self._host}: {error}")
        except HostBusy:
            outcome = self._beside_another_controller(state)
        events.emit("outcome", "", host=self._host, status=outcome["status"])
        return outcome

    def _link(self) -> HostLink:
        return HostLink(
            self._action,
            self._record["id"],
            self._plan,
            self._run.host_folder(self._host),
            self._run.finished(self._host),
            functools.partial(events.emit_progress, self._host),
        )

    def _perform(self, state: str, retry_failed: bool, detach: bool) -> HostOutcome:
        link = self._link()
        before = self._record["hosts"][self._host]
        try:
            if state in ("collected", "cancelled"):
                if before["status"] in ("ok", "pending"):
                    return before
                progress = link.look() if state == "collected" else link.cancel()
                if progress is None and before["status"] != "running":
                    return before
            elif interrupt.is_raised():
                progress = link.cancel() if before["status"] == "running" else None
            else:
                job = self._job(link, retry_failed, attended=not detach)
                if job is None and before["status"] == "ok":
                    return before
                self._note_start()
                if state == "finished":
                    progress = link.attend(job)
                else:
                    progress = link.start(job) if job else link.look()
                    if interrupt.is_raised():
                        progress = link.cancel()
            outcome = self._judge(link, progress)
            if progress and outcome["status"] != "running":
                self._close(link)
        except Unreachable as error:
            going_on = link.was_reached or before["status"] == "running"
            advice = "Its runner goes on alone; collect" if going_on else "When it answers, go on"
            return _outcome("unreachable", f"{error}\n{advice} with: {self._resume}")
        except (RigbenchError, OSError) as error:
            return _outcome("failed", f"{error}\nThen go on with: {self._resume}")
        return outcome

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

    def _close(self, link: HostLink) -> None:
        with contextlib.suppress(RigbenchError, OSError):  # `rigbench clean` gets what this leaves.
            link.close()
            with self._run.editing() as record:
                record["options"].get("journals", {}).pop(self._host, None)

    def _judge(self, link: HostLink, progress: Progress | None) -> HostOutcome:
        state = progress["state"] if progress else None
        if progress and state in ("waiting", "running"):
            return _outcome("running", progress["message"])
        if progress and state == "broken":
            return _outcome("failed", f"{progress['message']}\nGo on with: {self._resume}")
        if state != "done" and not self._is_complete(link):
            if state == "cancelled" or interrupt.is_raised():
                return _outcome("cancelled", f"Go on with: {self._resume}")
            return _outcome("failed", f"the host has no trace of this run. Go on: {self._resume}")
        trials = last_attempts(link.finished).values()
        if failed := sum(trial["status"] in ("failed", "timeout") for trial in trials):
            return _outcome("failed", f"{failed} of {len(trials)} trials failed")
        return _outcome("ok", None)

    def _store(self, outcome: HostOutcome) -> None:
        try:
            self._run.set_outcome(self._host, outcome["status"], outcome["message"])
        except OSError as error:
            outcome["status"] = "failed"
            outcome["message"] = outcome["message"] or f"cannot write to {self._run.path}: {error}"

    def _beside_another_controller(self, state: str) -> HostOutcome:
        """That controller collects and records; this one only passes a cancel on."""
        if state == "cancelled":
            try:
                self._link().cancel(collect=False)
            except RigbenchError as error:
                return _outcome("failed", str(error))
            return _outcome("cancelled", None)
        done, total, _ = Schedule(self._plan, 0, self._run.finished(self._host), False).outlook()
        attended = f"another rigbench is attending this run, and has {done} of {total} trials"
        if state == "collected":
            events.emit("note", f"{self._host}: {attended}")
            return _outcome("running", attended)
        return _outcome("failed", attended)


def _outcome(status: HostStatus, message: str | None) -> HostOutcome:
    return {"status": status, "message": message}
