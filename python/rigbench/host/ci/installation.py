"""A runner on this host, whichever the vendor."""

from __future__ import annotations

import grp
import json
import os
import platform
import shutil
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO, Any, ClassVar

from rigbench.errors import RigbenchError
from rigbench.host.ci import hardware, lock_library, web
from rigbench.host.ci.account import Account
from rigbench.host.ci.service import Service, quoted
from rigbench.host.ci.state import Release, State
from rigbench.host.lock import PATH_VARIABLE
from rigbench.host.provision.edits import Edits, read
from rigbench.results.files import write_json

# Without NoNewPrivileges, because CUDA makes its device files through the setuid nvidia-modprobe.
_UNIT = """\
# Written by rigbench, which undoes changes made here. Use `systemctl edit` for your own.
[Unit]
Description={vendor} runner whose jobs hold rigbench's lock
Wants=network-online.target
After=network-online.target docker.service

[Service]
User={user}
SupplementaryGroups={groups}
WorkingDirectory={home}
KillMode=mixed
RestartSec=30
{particulars}

[Install]
WantedBy=multi-user.target
"""


class Installation(ABC):
    """Root owns `folder` and the unit; the runner's user owns its home and nothing else."""

    vendor: ClassVar[str]
    lock_module: ClassVar[str]

    def __init__(
        self,
        account: Account,
        service: Service,
        folder: Path,
        unix_groups: Sequence[str],
        wanted_url: str,
    ) -> None:
        self.wanted_url = wanted_url
        self.account = account
        self.service = service
        self.folder = folder
        self._groups = [name for name in unix_groups if _group_exists(name)]
        self._library = folder / "lib"
        self._record_file = folder / "installed.json"
        # A local connection's Python may be in a home that the runner's user cannot enter.
        self._python = shutil.which("python3", path="/usr/bin") or sys.executable

    @property
    @abstractmethod
    def _program(self) -> Path: ...

    @abstractmethod
    def _unit_lines(self) -> list[str]: ...

    @abstractmethod
    def _unpack(self, download: IO[bytes]) -> None: ...

    @abstractmethod
    def _register(self, registration: dict[str, Any], token: str) -> None: ...

    @abstractmethod
    def _runner_id(self) -> int | None: ...

    @abstractmethod
    def _has_job(self) -> bool: ...

    @abstractmethod
    def _unregister(self) -> None: ...

    def _scripts(self) -> dict[Path, str]:
        return {}

    def take(self, step: str, **arguments: Any) -> dict[str, Any]:
        """One of the controller's steps: inspect, apply, prove or remove."""
        earlier = os.umask(0o022)  # The runner's user must read what root writes.
        try:
            if step == "inspect":
                return asdict(self.inspect())
            if step == "prove":
                return {"proof": hardware.prove_gpu_containers()}
            if step == "apply":
                self.apply(**arguments)
            else:
                self.remove()
            return {}
        except OSError as error:
            raise RigbenchError(f"cannot {step} the {self.vendor} runner: {error}") from error
        finally:
            os.umask(earlier)

    def inspect(self) -> State:
        record = self._record()
        running = self.service.is_running()
        gpus, gpu_problem = hardware.gpu_names()
        return State(
            machine=platform.machine(),
            gpus=gpus,
            gpu_problem=gpu_problem,
            has_docker=hardware.has_docker(),
            has_gpu_runtime=hardware.has_gpu_runtime(),
            unit=self.service.name,
            present=self.folder.exists() or self.service.file.exists(),
            release=record.get("release", {}) if self._program.exists() else {},
            registration=record.get("registration", {}),
            runner_id=self._runner_id(),
            stale_files=self._stale_files(),
            running=running,
            enabled=self.service.is_enabled(),
            busy=running and self._has_job(),
        )

    def apply(
        self, release: Release | None, registration: dict[str, Any] | None, token: str
    ) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self.account.run("chmod", "700", self.account.home)  # Checkouts hold the jobs' tokens.
        self._prove_lock()
        was_running = self.service.is_running()
        try:
            if release:
                self._install(release)
            if registration or self._stale_files():
                self.service.stop()
                self._write_files()
            if registration:
                self._register(registration, token)
                self._note("registration", registration["identity"])
        except (RigbenchError, OSError):
            if was_running:  # A mistyped token must not take a working runner down.
                with suppress(RigbenchError):  # The first error is the one to act on.
                    self.service.start()
            raise
        if self.service.is_outdated():
            self.service.reload_units()
        self.service.start()
        # The server is no witness: GitLab shows a runner online long after its last contact.
        if not self.service.stays_running():
            raise RigbenchError(
                f"the runner did not stay up; read `journalctl -u {self.service.name}`"
            )

    def remove(self) -> None:
        self.service.remove()
        self._unregister()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _python_command(self, library: Path, code: str) -> list[str]:
        """Runs `code` on our copy of the library, whatever a job left in the user's home."""
        setup = f"import sys; sys.path.insert(0, {str(library)!r})"
        return [self._python, "-ISBc", f"{setup}; {code}"]

    def _lock_command(self) -> list[str]:
        module = f"rigbench.host.ci.{self.lock_module}"
        code = f"import runpy; runpy.run_module({module!r}, None, '__main__')"
        return self._python_command(self._library, code)

    def _install(self, release: Release) -> None:
        with tempfile.TemporaryFile(dir=self.folder) as download:
            web.download(release["url"], release["sha256"], download)  # Before anything stops.
            self.service.stop()
            self._note("release", {})
            self._unpack(download)
        self._note("release", {"version": release["version"], "sha256": release["sha256"]})

    def _prove_lock(self) -> None:
        """The user can load the code that takes the lock, and can open the lock."""
        code = (
            f"import rigbench.host.ci.{self.lock_module}, rigbench.host.lock as lock; "
            "lock.HostLock('a test of the runner', lock.lock_path(sys.argv[1]), ancestors=())"
            ".acquire(lambda holder: sys.exit())"
        )
        # On a copy, so that nothing of a working runner has changed if this fails.
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            Path(scratch).chmod(0o755)
            library = Path(scratch, self._library.name)
            lock_library.install(library)
            command = self._python_command(library, code)
            self.account.run(*command, os.environ.get(PATH_VARIABLE, ""))

    def _texts(self) -> dict[Path, str]:
        lines = self._unit_lines()
        if lock := os.environ.get(PATH_VARIABLE):
            lines.append(f"Environment={quoted(f'{PATH_VARIABLE}={lock}')}")
        unit = _UNIT.format(
            vendor=self.vendor,
            user=self.account.name,
            groups=" ".join(self._groups),
            home=self.account.home,
            particulars="\n".join(lines),
        )
        return {**self._scripts(), self.service.file: unit}

    def _stale_files(self) -> list[dict[str, str]]:
        diffs = Edits(self._texts()).diff()
        if not lock_library.is_current(self._library):
            diffs += Edits({self._library / "...": "(the code that takes a job's lock)\n"}).diff()
        return diffs

    def _write_files(self) -> None:
        lock_library.install(self._library)
        unit = read(self.service.file)
        with Edits(self._texts()).on_trial():
            if read(self.service.file) != unit:
                self.service.reload_units()

    def _record(self) -> dict[str, Any]:
        with suppress(ValueError):
            return dict(json.loads(read(self._record_file) or "{}"))
        return {}

    def _note(self, key: str, value: object) -> None:
        write_json(self._record_file, {**self._record(), key: value})


def _group_exists(name: str) -> bool:
    try:
        grp.getgrnam(name)
    except KeyError:
        return False
    return True
