"""A run's journal on a cluster's shared disk, which jobs write and the login node reads."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from pathlib import Path
from typing import TypedDict

from rigbench.agent.job import ACTIVE, Progress, State
from rigbench.agent.journal import Journal, host_area, read_json
from rigbench.agent.steps import StepLog
from rigbench.linux.sysfs import read_text
from rigbench.schedulers.slurm.order import withdraw_orders
from rigbench.store import layout
from rigbench.store.files import replacing

COLLECTED = "collected"  # The records of trials that are gone, for the run's later jobs.


class QueueNote(TypedDict):
    """Slurm's last answer, which spares it the next questions."""

    asked: float
    changed: float
    ids: list[str]
    progress: Progress | None  # The journal's at that time.
    message: str | None  # Why the job is not running.


class _SharedSteps(StepLog):
    clock = staticmethod(time.time)  # No other is the same on two machines.

    def note_watcher(self, for_s: float) -> None:
        """A watcher on the login node disturbs no trial."""


class SlurmJournal(Journal):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.steps = _SharedSteps(folder, self.steps.partial)
        self.queue_file = folder / "queue.json"
        self._ids = folder / "slurm-jobs"

    @classmethod
    def of(cls, home: Path, host: str, run: str) -> SlurmJournal:
        return cls(host_area(home, host, slot=0) / "runs" / layout.folder_name(run))

    def of_node(self, name: str) -> Journal:
        return Journal(self.folder / layout.NODES / layout.folder_name(name))

    def node_journals(self) -> list[Journal]:
        return [Journal(folder) for folder in sorted(self.folder.glob(f"{layout.NODES}/*"))]

    def job_ids(self) -> list[str]:
        """Of the jobs since the run was last started. None once it has ended."""
        return (read_text(self._ids) or "").split()

    def add_job(self, job_id: str) -> None:
        if job_id not in self.job_ids():
            with self._ids.open("a") as file:
                file.write(f"{job_id}\n")

    def forget(self, trial_ids: set[str]) -> None:
        for folder in self.trial_folders():
            if folder.name in trial_ids and (folder / layout.TRIAL).exists():
                (kept := self.folder / COLLECTED / folder.name).mkdir(parents=True, exist_ok=True)
                with replacing(kept / layout.TRIAL) as copy:
                    shutil.copyfile(folder / layout.TRIAL, copy)
        super().forget(trial_ids)

    def stored_progress(self) -> Progress | None:
        with contextlib.suppress(OSError):
            os.listdir(self.folder)  # NFS then stops serving a replaced file from its cache.
        return super().progress()

    def progress(self) -> Progress | None:
        """With the queue's reason, unless the job has said something since."""
        stored, queue = self.stored_progress(), self.queue_note()
        is_current = stored and stored["state"] in ACTIVE and queue and queue["progress"] == stored
        if stored and queue and is_current and queue["message"]:
            return {**stored, "state": "waiting", "message": queue["message"], "left_s": None}
        return stored

    def queue_note(self) -> QueueNote | None:
        note: QueueNote | None = read_json(self.queue_file)
        return note

    def say(self, state: State, message: str | None) -> None:
        last = self.stored_progress()
        done, total = (last["done"], last["total"]) if last else (0, 0)
        self.note(Progress(state=state, message=message, done=done, total=total, left_s=None))

    def conclude(self, state: State, message: str | None) -> None:
        """No job follows. The login node may delete the journal once the state is noted."""
        withdraw_orders(self.folder)
        self.say(state, message)
        self._ids.unlink(missing_ok=True)
