"""The folders in which workloads work. They belong to the connecting user."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
from pathlib import Path

from rigbench.host.plan import PlannedCase
from rigbench.host.request import RunAs
from rigbench.host.runner.journal import host_area
from rigbench.host.runner.uploads import Uploads
from rigbench.host.runner.users import acting_as
from rigbench.results.layout import folder_name

BEGAN = "began"  # In a run's scratch folder, while a runner may be at work there.


def fingerprint(*values: object) -> str:
    """A digest of plan values that ignores where the controller keeps its files."""

    def content(value: object) -> object:
        if isinstance(value, dict):
            return {key: content(item) for key, item in value.items() if key != "source"}
        return list(map(content, value)) if isinstance(value, (list, tuple)) else value

    return hashlib.sha256(json.dumps(content(values), sort_keys=True).encode()).hexdigest()[:16]


def remove_tree(folder: Path) -> None:
    """Also where a workload made folders read-only."""
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():
        for parent, names, _ in os.walk(folder):
            for path in (Path(parent, name) for name in names):
                with contextlib.suppress(OSError):
                    if not path.is_symlink():
                        path.chmod(0o700)
        shutil.rmtree(folder, ignore_errors=True)


def user_home(home: Path, configured: str | None, user: RunAs | None) -> Path:
    if user is None:
        return home
    configured = configured or "~/.cache/rigbench"
    return Path(user.home, configured[2:] if configured.startswith("~/") else configured)


class Workspace:
    def __init__(self, home: Path, host: str, run: str, user: RunAs | None) -> None:
        self.home = home
        self.user = user
        self._run = run
        area = host_area(home, host)
        self.data = area / "data"
        self._outputs = area / "outputs"
        self.scratch = area / "work" / folder_name(run)

    def create(self) -> None:
        with acting_as(self.user):
            for folder in (self.data, self._outputs, self.scratch):
                folder.mkdir(parents=True, exist_ok=True)
            (self.scratch / BEGAN).touch()

    def pause(self) -> None:
        with acting_as(self.user):
            (self.scratch / BEGAN).unlink(missing_ok=True)

    def remove(self) -> None:
        with acting_as(self.user):
            remove_tree(self.scratch)

    def empty(self, name: str) -> Path:
        folder = self.scratch / name
        with acting_as(self.user):
            with contextlib.suppress(OSError):
                if not os.listdir(folder):
                    return folder
            remove_tree(folder)
            # What cannot be removed, such as a container's files, must not pass for new output.
            if folder.exists():
                folder.rename(folder.with_name(f"{name}-{os.urandom(4).hex()}"))
            folder.mkdir()
        return folder

    def working_directory(self, case: PlannedCase, uploads: Uploads) -> Path:
        """Kept for the whole run. Cases share one only if `setup` would build the same in it."""
        parts = (case["setup"], case["env"], case["pip"], case["container"], case["needs"])
        built = parts if case["setup"] else None
        folder = self.scratch / f"cwd-{fingerprint(case['workload'], case['files'], built)}"
        with acting_as(self.user):
            if folder.is_dir():
                return folder
        staging = self.empty("new-cwd")
        for upload in case["files"]:
            uploads.unpack(upload, staging, self.user)
        with acting_as(self.user):
            return staging.rename(folder)

    def has_done(self, step: str) -> bool:
        with acting_as(self.user):
            return (self.scratch / f"done-{step}").exists()

    def mark_done(self, step: str) -> None:
        with acting_as(self.user):
            (self.scratch / f"done-{step}").touch()

    def output_folder(self, case: PlannedCase) -> Path:
        """A changed workload gets another folder, so that old output never stands in for it."""
        parts = (case["command"], case["env"], case["files"], case["pip"], case["container"])
        return self._outputs / fingerprint(case["case"], case["setup"], case["before"], *parts)

    def has_output(self, case: PlannedCase) -> bool:
        """A case that is part of this run must have made its output in this run."""
        folder = self.output_folder(case)
        with acting_as(self.user):
            if not folder.is_dir():
                return False
            os.utime(folder)  # For `rigbench clean`, which goes by last use.
            maker = folder.with_suffix(".run")
            return not case["selected"] or (maker.exists() and maker.read_text() == self._run)

    def keep_output(self, case: PlannedCase, out: Path) -> None:
        folder = self.output_folder(case)
        with acting_as(self.user):
            remove_tree(folder)
            out.rename(folder)
            folder.with_suffix(".run").write_text(self._run)
