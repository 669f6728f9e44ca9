"""The agent: takes the host's lock, runs the plan, and says how it ended."""

from __future__ import annotations

import functools
import os
import time
import traceback
from pathlib import Path
from typing import Any

from rigbench.agent.cases import Preparer
from rigbench.agent.channel import HOLD_S, ControlServer
from rigbench.agent.faults import is_disk_full
from rigbench.agent.idle_power import UNTUNED, Baselines
from rigbench.agent.interruption import Cancelled, Interruption
from rigbench.agent.job import Job, Progress, State
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.measurer import Measurer
from rigbench.agent.requirements import unmet
from rigbench.agent.schedule import Schedule
from rigbench.agent.shipped_files import Uploads
from rigbench.agent.trial_loop import TrialLoop
from rigbench.agent.undo import UndoLog, recover, recover_others, require_untuned
from rigbench.agent.users import user_to_drop_to
from rigbench.agent.workspace import Workspace, fingerprint, remove_leftovers, user_home
from rigbench.errors import RigbenchError
from rigbench.linux.lock import TOKEN_VARIABLE, HostLock
from rigbench.measuring import Bench, facts
from rigbench.model.plan import containers
from rigbench.model.same_host import merge_host
from rigbench.store import layout
from rigbench.store.files import write_json

_NOTE_PERIOD_S = 1.0


class Agent:
    def __init__(
        self,
        job: Job,
        journal: Journal,
        interruption: Interruption,
        server: ControlServer,
        ancestors: list[int] | None = None,
    ) -> None:
        self._job = job
        self._journal = journal
        self._interruption = interruption
        self._server = server
        self._home = Path(job["home"])
        self._finished = list(job["finished"])
        self._schedule = Schedule(job["plan"], job["seed"], self._finished, job["retry_failed"])
        what = f"experiment {job['plan']['experiment']}"
        self._lock = HostLock(what, user=job["user"], ancestors=ancestors)
        self._host_record: dict[str, Any] = {}
        self._noted = float("-inf")

    def run(self) -> Progress:
        try:
            self._journal.create()
            self._read_journal()
            if not self._schedule.is_complete() or self._journal.undo_file.exists():
                self._run_locked()
            progress = self._progress("done")
        except Cancelled:
            progress = self._progress("cancelled")
        except Exception as error:
            self._journal.discard_partial()
            progress = self._progress("broken", self._explain(error))
        finally:
            self._lock.release()
        self._journal.note(progress)
        self._server.close()  # First, so that whoever hears of the end finds no agent alive.
        self._server.send(progress)
        return progress

    def _read_journal(self) -> None:
        job = self._job
        self._finished += self._journal.finished()
        self._schedule = Schedule(job["plan"], job["seed"], self._finished, job["retry_failed"])

    def _run_locked(self) -> None:
        with self._interruption.allowed():
            if self._job["followed"]:
                self._server.await_client(HOLD_S)
            self._lock.acquire(self._report_waiting)
        self._read_journal()  # The lock's last holder may have been an agent on this journal.
        os.environ[TOKEN_VARIABLE] = self._lock.token
        recover(self._journal)
        recover_others(self._journal)
        require_untuned()
        self._journal.note(self._progress("running"))

        job = self._job
        user = user_to_drop_to(job["user"])
        home = user_home(self._home, job["user_home"], user)
        workspace = Workspace(home, job["host"], job["run"], user)
        workspace.create()
        owner = fingerprint(str(self._journal.folder))
        with_containers = any(map(containers, job["plan"]["cases"]))
        leftovers = workspace.leftovers(has_secrets=bool(job["secrets"]))
        undo = UndoLog(self._journal, owner, with_containers, leftovers)
        with Bench() as bench:
            self._interruption.on_cancel = bench.cancel
            preparer = Preparer(
                job,
                bench,
                self._journal,
                workspace,
                Uploads(self._home),
                self._interruption,
                self._announce,
                owner,
            )
            baselines = Baselines(bench, job["plan"]["idle_s"], self._interruption)
            self._describe_host(bench, baselines)
            measurer = Measurer(preparer, undo, baselines, self._server)
            between_trials = functools.partial(self._between_trials, preparer)
            try:
                TrialLoop(preparer, measurer, self._schedule, between_trials).run()
            except Cancelled:
                undo.close()
                workspace.pause()
                raise
            finally:
                remove_leftovers(leftovers)
        undo.close()
        workspace.remove()

    def _describe_host(self, bench: Bench, baselines: Baselines) -> None:
        self._interruption.check()
        runnable = (not unmet(case["requires"], bench) for case in self._schedule.cases)
        idle = None
        if baselines.lacks(UNTUNED, None) and any(runnable):
            idle = baselines.measure(UNTUNED, None).of_host()
        record = {
            "format": layout.FORMAT,
            "host": self._job["host"],
            **facts.gather(bench),
            "idle": idle,
            "packages": {},
        }
        self._host_record = merge_host(read_json(self._journal.host_file), record)
        write_json(self._journal.host_file, self._host_record)

    def _between_trials(self, preparer: Preparer) -> None:
        with self._interruption.allowed():
            self._server.await_quiet()
        packages = {**self._host_record["packages"], **preparer.packages}
        if packages != self._host_record["packages"]:
            self._host_record["packages"] = packages
            write_json(self._journal.host_file, self._host_record)
        if self._server.is_due():
            self._announce(None)
        elif time.monotonic() - self._noted > _NOTE_PERIOD_S:
            self._journal.note(self._progress("running"))
            self._noted = time.monotonic()

    def _announce(self, message: str | None) -> None:
        progress = self._progress("running", message)
        self._journal.note(progress)
        with self._interruption.allowed():
            self._server.send(progress)

    def _report_waiting(self, holder: str) -> None:
        progress = self._progress("waiting", f"waiting for the host, which is in use by {holder}")
        self._journal.note(progress)
        self._server.send(progress)

    def _progress(self, state: State, message: str | None = None) -> Progress:
        done, total, left_s = self._schedule.outlook()
        return {"state": state, "message": message, "done": done, "total": total, "left_s": left_s}

    def _explain(self, error: Exception) -> str:
        if isinstance(error, RigbenchError):
            return str(error)
        if is_disk_full(error):
            return (
                f"the host's disk is full at {self._home}. Make room there (`rigbench clean` "
                "removes old environments), or set rigbench_home to a larger disk."
            )
        if isinstance(error, OSError):
            return str(error)
        return f"rigbench's agent failed, which is a bug:\n{traceback.format_exc()}"
