"""The cached environments that `pip:` builds."""

from __future__ import annotations

import contextlib
import fcntl
import os
import platform
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from rigbench.agent.interpreters import installed
from rigbench.agent.pip_paths import CODE, PipArguments
from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree
from rigbench.linux.sysfs import read_text
from rigbench.model.plan import PlannedCase

READY = "rigbench-ready"  # It holds a digest of all that was installed but local projects' code.
_SITE = "lib/*/site-packages"

# Runs a command as the user, and raises RigbenchError with its output if it fails.
RunStep = Callable[[list[str], str], None]


class PipEnvironment:
    def __init__(self, case: PlannedCase, workspace: Workspace) -> None:
        self._arguments = PipArguments(case, workspace)
        self._workspace = workspace
        self._python = (os.path.realpath(sys.executable), sys.version, platform.machine())
        name = fingerprint(self._python, self._arguments.content)
        self.folder = workspace.home / "environments" / name

    def __str__(self) -> str:
        return self._arguments.text

    def is_ready(self) -> bool:
        with acting_as(self._workspace.user):
            try:
                os.utime(self.folder / READY)  # For `rigbench clean`, which goes by last use.
            except FileNotFoundError:
                return False
        return True

    def discard(self) -> None:
        """It is built again when it is next needed."""
        with acting_as(self._workspace.user):
            (self.folder / READY).unlink(missing_ok=True)

    def build(self, run: RunStep) -> None:
        with acting_as(self._workspace.user):
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            lock = self.folder.with_suffix(".lock").open("w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)  # Hosts that share a home take turns.
            except OSError as error:
                raise RigbenchError(
                    f"{self.folder.parent} is on a disk that cannot lock files "
                    f"({error.strerror}); set rigbench_home to a local disk"
                ) from error
            if self.is_ready():
                return
            try:
                self._install(run)
            except BaseException:
                with acting_as(self._workspace.user):
                    remove_tree(self.folder)
                raise

    def packages(self) -> dict[str, str]:
        with acting_as(self._workspace.user):
            # An older pip leaves an editable project's metadata with its code.
            links = (read_text(link) or "" for link in self.folder.glob(f"{_SITE}/*.egg-link"))
            editable = [link.partition("\n")[0] for link in links if link]
            return installed([*map(str, self.folder.glob(_SITE)), *editable])

    def _install(self, run: RunStep) -> None:
        family = fingerprint(self._python, self._arguments.stage())
        pip = [str(self.folder / "bin/python"), "-m", "pip", "--disable-pip-version-check"]
        with acting_as(self._workspace.user):
            is_copy = self._copy_relative(family)
            projects = _local_projects(self.folder) if is_copy else []
        if projects:
            run([*pip, "uninstall", "--yes", *projects], "pip uninstall")
        if not is_copy:
            try:
                run([sys.executable, "-m", "venv", "--clear", str(self.folder)], "python -m venv")
            except RigbenchError as error:
                fix = "apt install python3-venv, or provision the host"
                raise RigbenchError(f"`pip:` needs venv on the host: {fix}. {error}") from error
        arguments = self._arguments.for_pip(self.folder)
        run([*pip, "install", "--no-input", *arguments], f"pip install {self}")
        # Or the kernel writes gigabytes back during the first trials.
        run(["sync", "-f", str(self.folder)], "sync")
        with acting_as(self._workspace.user):
            (self.folder / READY).write_text(family)

    def _copy_relative(self, family: str) -> bool:
        """Start from an environment that differs only in local projects' code, if there is one.

        PyTorch is then not installed again for each edit, and revisions get the same versions.
        """
        for ready in sorted(self.folder.parent.glob(f"[!.]*/{READY}")):
            # pip changes the checkouts in src, of `-e git+...`, in place.
            if read_text(ready) == family and not ready.with_name("src").exists():
                remove_tree(self.folder)
                with contextlib.suppress(OSError):
                    os.utime(ready)
                    _link_copy(ready.parent, self.folder)
                    return True
        return False


def _link_copy(old: Path, new: Path) -> None:
    """pip replaces files and never writes into them, so the two can share most of theirs."""

    def copy(source: str, target: str) -> None:
        path = Path(source)
        if path.parent in (old, old / "bin") or path.suffix == ".pth":
            # The two names are of one length, so this is safe in a binary too.
            Path(target).write_bytes(path.read_bytes().replace(*names))
            shutil.copymode(source, target)
            return
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)

    def left_out(folder: str, names: list[str]) -> list[str]:
        if Path(folder) == old:
            return [READY, CODE]
        return [name for name in names if name.endswith((".egg-link", "easy-install.pth"))]

    names = old.name.encode(), new.name.encode()
    shutil.copytree(old, new, symlinks=True, ignore=left_out, copy_function=copy)


def _local_projects(folder: Path) -> list[str]:
    notes = folder.glob(f"{_SITE}/*.dist-info/direct_url.json")
    local = [note for note in notes if '"dir_info"' in (read_text(note) or "")]
    return [note.parent.name.partition("-")[0] for note in local]
