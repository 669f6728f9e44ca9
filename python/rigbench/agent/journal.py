"""One run's folder on one host. A trial is in `trials/` whole, or not at all."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rigbench.agent.job import Progress
from rigbench.agent.steps import StepLog
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree
from rigbench.linux.sysfs import read_text
from rigbench.model.records import Trial
from rigbench.store import layout
from rigbench.store.files import sync_trial, write_json


def host_area(home: Path, host: str, slot: int | None = None) -> Path:
    """Hosts may share one home, and each of them may go by the name localhost.

    A cluster's nodes change from job to job, so there it goes by the node's `slot` in the job.
    """
    if slot is not None:
        return home / "hosts" / f"{layout.folder_name(host)}.slurm-{slot}"
    machine = read_text("/etc/machine-id") or os.uname().nodename
    machine_digest = hashlib.sha256(machine.encode()).hexdigest()[:6]
    return home / "hosts" / f"{layout.folder_name(host)}.{machine_digest}"


@contextlib.contextmanager
def writing_in(home: Path) -> Iterator[None]:
    """Say how to mend a rigbench_home that is full or read-only."""
    try:
        yield
    except OSError as error:
        file = f" ({error.filename})" if error.filename else ""
        raise RigbenchError(
            f"cannot write to {home}: {error.strerror}{file}. Make room there (`rigbench clean`), "
            "or set rigbench_home to a folder that this user can write."
        ) from error


class Journal:
    """Its file names are those of earlier releases, whose agents may still be at work."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digest = hashlib.sha256(os.fsencode(folder)).hexdigest()  # For names outside it.
        self.trials = folder / layout.TRIALS
        self.host_file = folder / layout.HOST
        self.log = folder / "runner.log"
        self.pid_file = folder / "runner.pid"
        self.invocation_file = folder / "invocation"  # The id of the last to start an agent.
        # While this exists, processes may be running and settings may be changed.
        self.undo_file = folder / "undo.json"
        self._progress = folder / "progress.json"
        self._partial = folder / "partial"
        self.steps = StepLog(folder, self._partial)

    @classmethod
    def of(cls, home: Path, host: str, run: str) -> Journal:
        return cls(host_area(home, host) / "runs" / layout.folder_name(run))

    def create(self) -> None:
        self.trials.mkdir(parents=True, exist_ok=True)

    def fresh_folder(self) -> Path:
        """An empty folder for the next trial or step, in place of what the last one left."""
        self.discard_partial()
        self._partial.mkdir()
        return self._partial

    def discard_partial(self) -> None:
        self.steps.end_output()
        remove_tree(self._partial)

    def commit(self, trial: Trial) -> None:
        write_json(self._partial / layout.TRIAL, trial)
        sync_trial(self._partial, trial["metrics"].get("wall_s"))
        self._partial.rename(self.trials / trial["id"])
        self.steps.end()

    def drop_incomplete(self) -> None:
        """Delete the trials that a power cut kept from reaching the disk."""
        for folder in self.trial_folders():
            if read_json(folder / layout.TRIAL) is None:
                remove_tree(folder)

    def trial_folders(self) -> list[Path]:
        return sorted(self.trials.iterdir()) if self.trials.is_dir() else []

    def forget(self, trial_ids: set[str]) -> None:
        """Delete the trials that the controller has verified its own copy of."""
        for folder in self.trial_folders():
            if folder.name in trial_ids:
                remove_tree(folder)

    def progress(self) -> Progress | None:
        progress: Progress | None = read_json(self._progress)
        return progress

    def note(self, progress: Progress) -> None:
        # On a full disk stale progress would mislead; the control socket still carries it.
        try:
            write_json(self._progress, progress)
        except OSError:
            with contextlib.suppress(OSError):
                self._progress.unlink()


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
