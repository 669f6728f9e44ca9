"""The login node's side: a Scheduler whose agent runs in batch jobs."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from rigbench.agent.channel import require_controller
from rigbench.agent.job import Finished, Job, Progress
from rigbench.agent.journal import Journal
from rigbench.agent.schedule import Schedule
from rigbench.agent.scheduler import Pause
from rigbench.agent.undo import abandon
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree
from rigbench.model.meters import NamedMeter, password_variables
from rigbench.model.slurm import Settings
from rigbench.schedulers.slurm import submitting
from rigbench.schedulers.slurm.journal import COLLECTED, SlurmJournal
from rigbench.schedulers.slurm.order import Order
from rigbench.schedulers.slurm.queue import Queue

_TICK_S = 0.5
_CANCEL_PATIENCE_S = 300


class SlurmScheduler:
    """Serves one request about one journal."""

    def __init__(
        self,
        journal: SlurmJournal,
        settings: Settings,
        environment: Mapping[str, str],
        *,
        is_polling: bool = False,
    ) -> None:
        self._journal, self._settings, self._environment = journal, settings, dict(environment)
        self._queue = Queue(journal, is_polling=is_polling)
        self._has_news = False

    def submit(self, journal: Journal, job: Job) -> None:
        job = for_any_number_of_jobs(job)
        done, total, _ = Schedule(job["plan"], job["seed"], job["finished"], False).outlook()
        message = "Slurm is starting the job"  # Shown during the prologue too.
        journal.note(
            Progress(state="waiting", message=message, done=done, total=total, left_s=None)
        )
        self.enqueue(job, job.get("meters", []))

    def enqueue(self, job: Job | None, meters: list[NamedMeter]) -> None:
        journal = self._journal
        journal.folder.chmod(0o700)
        journal.log.unlink(missing_ok=True)
        remove_tree(journal.folder / COLLECTED)
        try:
            env = submitting.exported(self._environment, job["secrets"].values() if job else ())
            for name in password_variables(meters, env):
                del env[name]
            wanted = submitting.node_counts(job) if job else ()
            order = Order(
                job=job,
                meters=meters,
                settings=self._settings,
                environment=self._environment,
                exported=env,
                most_nodes=submitting.most_nodes(self._settings, env, wanted),
                is_second_try=False,
            )
            submitting.submit(journal, order)
        except RigbenchError as error:
            journal.conclude("broken", str(error))
            raise
        self._has_news = True

    def is_alive(self, journal: Journal) -> bool:
        return self._queue.has_job()

    def wait(self, journal: Journal, patience_s: float | None) -> Pause:
        deadline = time.monotonic() + (0 if self._has_news else patience_s or 0)
        before = _headline(journal)
        while self.is_alive(journal) and time.monotonic() < deadline:
            if _headline(journal) != before:
                break
            require_controller()
            time.sleep(_TICK_S)
        return Pause(None, lambda _: None)

    def cancel(self, journal: Journal) -> None:
        self._queue.cancel(_CANCEL_PATIENCE_S)

    def clean_up(self, journal: Journal) -> None:
        for each in (*self._journal.node_journals(), journal):
            abandon(each)


def _headline(journal: Journal) -> object:
    progress = journal.progress()
    return progress and (progress["state"], progress["message"])


def for_any_number_of_jobs(job: Job) -> Job:
    """Trials that had failed are tried once more, and not once in every job."""

    def again(trial: Finished) -> Finished:
        is_retried = job.get("retry_failed") and trial["status"] != "ok"
        return {**trial, "status": "cancelled"} if is_retried else trial

    job = {**job, "finished": list(map(again, job["finished"]))}
    job["retry_failed"] = job["followed"] = False
    if "cwd" in job:
        job["cwd"] = os.path.abspath(job["cwd"])
    return job
