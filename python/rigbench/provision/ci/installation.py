"""A runner on this host, whichever the vendor: its state, its registration and its proof."""

from __future__ import annotations

import grp
import json
import os
import platform
import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rigbench.gpu.nvidia import open_driver
from rigbench.linux import programs
from rigbench.linux.lock import PATH_VARIABLE
from rigbench.provision.ci.account import Account
from rigbench.provision.ci.service import Service
from rigbench.provision.ci.state import RunnerState
from rigbench.provision.edits import read
from rigbench.store.files import write_json

_RECORD = "installed.json"
# Docker's `--gpus` works through one of the container toolkit's hooks.
_GPU_HOOKS = ("nvidia-container-runtime-hook", "nvidia-cdi-hook")


@dataclass
class Installation(ABC):
    """Root owns `folder` and the unit; the runner's user owns its home and nothing else."""

    account: Account
    service: Service
    folder: Path
    wanted_url: str
    run_folder: Path = Path("/run")
    _program: Path = field(init=False)

    @abstractmethod
    def _register(self, identity: dict[str, Any], labels: Sequence[str], token: str) -> None:
        """A failure leaves the earlier registration as it was."""

    @abstractmethod
    def _runner_id(self) -> int | None: ...

    @abstractmethod
    def _has_job(self) -> bool: ...

    def _contact_problem(self) -> str | None:
        """Why the running service has no answer from its server, where the host can tell."""
        return None

    def inspect(self, unix_groups: Sequence[str], bundle: Path) -> RunnerState:
        record = self._record()
        status = self.service.status()
        gpus, gpu_problem = gpu_names()
        files = (self.service.file, *self.folder.glob("*.sh"))
        return RunnerState(
            machine=platform.machine(),
            gpus=gpus,
            gpu_problem=gpu_problem,
            has_docker=bool(programs.find("dockerd")),
            has_gpu_runtime=any(map(programs.find, _GPU_HOOKS)),
            unix_groups=[name for name in unix_groups if _group_exists(name)],
            lock=os.environ.get(PATH_VARIABLE, ""),
            # A local connection's Python may be in a home that the runner's user cannot enter.
            python=shutil.which("python3", path="/usr/bin") or sys.executable,
            bundle=str(bundle),
            has_bundle=_is_copy(bundle, self.folder / "lib"),
            files={str(path): text for path in files if (text := read(path)) is not None},
            release=record.get("release", {}) if self._program.exists() else {},
            registration=record.get("registration", {}),
            runner_id=self._runner_id(),
            unit=self.service.name,
            has_unit=self.service.file.exists(),
            needs_reload=status.needs_reload,
            running=status.running,
            enabled=status.enabled,
            has_crashed=status.restarts > 0,
        )

    def is_busy(self) -> bool:
        return self.service.status().running and self._has_job()

    def register(self, identity: dict[str, Any], labels: Sequence[str], token: str) -> None:
        self._register(identity, labels, token)
        write_json(self.folder / _RECORD, {**self._record(), "registration": identity})

    def prove(self, has_crashed: bool = False) -> None:
        self.service.watch(self._contact_problem, has_crashed)

    def _record(self) -> dict[str, Any]:
        with suppress(ValueError):
            return dict(json.loads(read(self.folder / _RECORD) or "{}"))
        return {}


def gpu_names() -> tuple[list[str], str | None]:
    """The model of each NVIDIA GPU that the driver shows, and the driver's fault if it has one."""
    with closing(open_driver()) as driver:
        fault = next(iter(driver.lost.values()), None if driver.is_open else driver.problem)
        return ([], str(fault)) if fault else ([gpu.name for gpu in driver.gpus], None)


def _is_copy(original: Path, copy: Path) -> bool:
    files = (path for path in original.rglob("*") if path.is_file() and path.suffix != ".pyc")
    with suppress(FileNotFoundError):
        return all(f.read_bytes() == (copy / f.relative_to(original)).read_bytes() for f in files)
    return False


def _group_exists(name: str) -> bool:
    try:
        grp.getgrnam(name)
    except KeyError:
        return False
    return True
