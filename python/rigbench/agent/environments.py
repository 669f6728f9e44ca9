"""The Python that a workload gets: a cached `pip:` environment, or the agent's own."""

from __future__ import annotations

import fcntl
import os
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.linux.folders import remove_tree
from rigbench.model.plan import Upload

READY = "rigbench-ready"

# Runs a command as the user, and raises RigbenchError with its output if it fails.
RunStep = Callable[[list[str], str], None]


def own_python_folder(workspace: Workspace) -> Path:
    """A folder for PATH in which `python` is the interpreter that runs us."""
    if sys.prefix != sys.base_prefix:
        return Path(sys.executable).parent  # A link from elsewhere would leave the environment.
    folder = workspace.scratch / "bin"
    with acting_as(workspace.user):
        folder.mkdir(exist_ok=True)
        for name in ("python", "python3"):
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(sys.executable)
    return folder


class PipEnvironment:
    def __init__(self, requirements: list[str | Upload], workspace: Workspace) -> None:
        self._requirements = requirements
        self._workspace = workspace
        python = (os.path.realpath(sys.executable), sys.version, platform.machine())
        self.folder = workspace.home / "environments" / fingerprint(python, requirements)

    def __str__(self) -> str:
        return " ".join(
            entry if isinstance(entry, str) else entry["name"] for entry in self._requirements
        )

    def is_ready(self) -> bool:
        with acting_as(self._workspace.user):
            try:
                os.utime(self.folder / READY)  # For `rigbench clean`, which goes by last use.
            except FileNotFoundError:
                return False
        return True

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
            path = [str(folder) for folder in self.folder.glob("lib/*/site-packages")]
            found = [package.metadata for package in metadata.distributions(path=path)]
        return dict(sorted((package["Name"], package["Version"]) for package in found))

    def _install(self, run: RunStep) -> None:
        try:
            run([sys.executable, "-m", "venv", "--clear", str(self.folder)], "python -m venv")
        except RigbenchError as error:
            hint = "`pip:` needs venv on the host: apt install python3-venv, or provision the host"
            raise RigbenchError(f"{hint}. {error}") from error
        sources = self._workspace.empty("pip")
        unpack = self._workspace.unpack
        arguments = [
            entry if isinstance(entry, str) else str(unpack(entry, sources / str(n)))
            for n, entry in enumerate(self._requirements)
        ]
        pip = [str(self.folder / "bin/python"), "-m", "pip", "install", "--no-input"]
        run([*pip, "--disable-pip-version-check", *arguments], f"pip install {self}")
        # Or the kernel writes gigabytes back during the first trials.
        run(["sync", "-f", str(self.folder)], "sync")
        with acting_as(self._workspace.user):
            (self.folder / READY).touch()
