"""The folders in which workloads work. They belong to the connecting user."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from rigbench.agent.interruption import Interruption
from rigbench.agent.job import Job
from rigbench.agent.journal import host_area, writing_in
from rigbench.agent.shipped_files import CONTENT, UPLOADS
from rigbench.agent.users import acting_as, user_to_drop_to
from rigbench.linux.folders import clear_away, remove_tree, reopen
from rigbench.model.plan import PlannedCase, Source, Upload
from rigbench.store.layout import folder_name

BEGAN = "began"  # In a run's scratch folder, while an agent may be at work there.
TEMPORARY = "tmp"  # There too: for installing and building, in place of /tmp.
_PLACES = {
    frozenset(("source", "name", "digest")): ("source",),
    frozenset(("source", "name", "digest", "project_of")): ("source", "project_of"),
    frozenset(Source.__annotations__): ("git", "rev"),
}


class Leftovers(TypedDict):
    """What must go whenever an agent stops, even if another has to see to it."""

    folder: str
    user: str | None


def fingerprint(*values: object) -> str:
    """A digest of plan values that ignores where the controller keeps its files."""

    def content(value: object) -> object:
        if isinstance(value, dict):
            ignored = _PLACES.get(frozenset(value), ())
            return {key: content(item) for key, item in value.items() if key not in ignored}
        return list(map(content, value)) if isinstance(value, (list, tuple)) else value

    return hashlib.sha256(json.dumps(content(values), sort_keys=True).encode()).hexdigest()[:16]


def remove_leftovers(leftovers: Leftovers) -> None:
    with contextlib.suppress(KeyError), acting_as(user_to_drop_to(leftovers["user"])):
        remove_tree(Path(leftovers["folder"]))


class Workspace:
    def __init__(self, job: Job) -> None:
        self.home = Path(job["home"])
        self._uploads = self.home / UPLOADS
        self._amendments = job["plan"].get("amendments", {})
        self.user = user_to_drop_to(job["user"])
        if self.user:  # The job's home is then root's.
            own = job["user_home"] or "~/.cache/rigbench"
            self.home = Path(self.user.home, own.removeprefix("~/"))
        # On a cluster, runs on different nodes use these folders at once, under different locks.
        self._is_shared = "slot" in job
        area = host_area(self.home, job["host"], job.get("slot"))
        self.data = area / "data"
        self.outputs = area / "outputs"
        self.scratch = area / "work" / folder_name(job["run"])
        # A secret may be anywhere that a workload wrote, so a resumed run then starts afresh.
        self.leftovers: Leftovers = {
            "folder": str(self.scratch if job["secrets"] else self.scratch / TEMPORARY),
            "user": self.user.name if self.user else None,
        }

    def create(self) -> None:
        with writing_in(self.home), acting_as(self.user):
            for folder in (self.data, self.outputs, self.scratch):
                folder.mkdir(parents=True, exist_ok=True)
            (self.scratch / BEGAN).touch()

    def pause(self) -> None:
        with acting_as(self.user):
            (self.scratch / BEGAN).unlink(missing_ok=True)

    def remove(self) -> None:
        with acting_as(self.user):
            remove_tree(self.scratch)

    def has_neighbours(self) -> bool:
        """Whether another run may be at work on the same data and outputs."""
        marks = self.scratch.parent.glob(f"*/{BEGAN}") if self._is_shared else ()
        return any(mark.parent != self.scratch for mark in marks)

    @contextlib.contextmanager
    def setting_up(self, interruption: Interruption) -> Iterator[None]:
        """Runs take turns, since each `setup` may be filling $RIGBENCH_DATA."""
        with contextlib.ExitStack() as stack:
            if self._is_shared:
                lock = stack.enter_context(self.data.with_suffix(".lock").open("w"))
                with interruption.allowed(), contextlib.suppress(OSError):  # Some disks have none.
                    fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def empty(self, name: str) -> Path:
        folder = self.scratch / name
        with acting_as(self.user):
            reopen(self.scratch)
            with contextlib.suppress(OSError):
                if reopen(folder) and not os.listdir(folder):
                    return folder
            clear_away(folder)
            folder.mkdir()
        return folder

    def unpack(self, upload: Upload, folder: Path) -> Path:
        """Put a copy that the user owns at `folder`/name, and return that path."""
        self._extract(upload["digest"], folder, Path(upload["name"]))
        return folder / upload["name"]

    def _extract(self, digest: str, folder: Path, name: Path) -> None:
        """It replaces what is in its way, and never writes through a link that a revision has."""
        stored = self._uploads / digest
        stored.touch()  # For `rigbench clean`, which goes by last use.
        made = {Path()}
        with tarfile.open(stored) as archive, acting_as(self.user):
            folder.mkdir(parents=True, exist_ok=True)
            for member in archive:
                inner = name / Path(member.name).relative_to(CONTENT)
                for above in (*reversed(inner.parents), *([inner] if member.isdir() else [])):
                    if above not in made and not reopen(folder / above):
                        (folder / above).unlink(missing_ok=True)
                        (folder / above).mkdir()
                    made.add(above)
                if member.isdir():
                    continue
                if os.path.lexists(path := folder / inner):
                    remove_tree(path)
                    made = {Path()}
                if member.issym():
                    path.symlink_to(member.linkname)
                elif source := archive.extractfile(member):
                    with path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                    path.chmod(member.mode)

    def working_directory(self, case: PlannedCase) -> Path:
        """Kept for the whole run. Cases share one only if `setup` would build the same in it."""
        seen = ("setup", "env", "secrets", "pip", "python", "cwd", "container", "needs")
        given = {**case, **case["processes"][0]}
        built = {key: value for key, value in given.items() if key in seen and case["setup"]}
        if source := case.get("source"):
            built["source"] = source
        if amendment := self._amendments.get(case["case"]):  # What it left before is not its own.
            built["amendment"] = amendment
        if self._is_shared and case["setup"]:  # What it compiled may not run on another node.
            from rigbench.measuring.facts import cpu_facts  # Too slow for every request to import.

            built["cpu"] = cpu_facts()["cpu_model"]
        folder = self.scratch / f"cwd-{fingerprint(case['workload'], case['files'], built)}"
        with acting_as(self.user):
            if reopen(folder):
                return folder
            clear_away(folder)
            _mark_of(folder).unlink(missing_ok=True)
        staging = self.empty("new-cwd")
        if source:
            self._extract(source["digest"], staging, Path())
        for upload in case["files"]:
            self.unpack(upload, staging)
        with acting_as(self.user):
            return staging.rename(folder)

    def setup_note(self, cwd: Path) -> str | None:
        """What was noted when `setup` had run in this folder; None if it has not."""
        with acting_as(self.user), contextlib.suppress(FileNotFoundError):
            return _mark_of(cwd).read_text()
        return None

    def mark_set_up(self, cwd: Path, note: str) -> None:
        with acting_as(self.user):
            _mark_of(cwd).write_text(note)


def _mark_of(cwd: Path) -> Path:
    return cwd.with_suffix(".set-up")
