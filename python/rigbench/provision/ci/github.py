"""GitHub's Actions runner on this host."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from rigbench.errors import RigbenchError
from rigbench.provision.ci.installation import Installation

_REGISTRATION = (
    ".runner",
    ".runner_migrated",
    ".credentials",
    ".credentials_migrated",
    ".credentials_rsaparams",
)


@dataclass
class GitHubInstallation(Installation):
    """The program lies in the user's home, because the runner updates itself."""

    def __post_init__(self) -> None:
        self._root = self.account.home / "runner"
        self._program = self._root / "run.sh"

    def _register(self, identity: dict[str, Any], labels: Sequence[str], token: str) -> None:
        options = ["--unattended", "--replace", "--url", identity["url"]]
        options += ["--name", identity["name"], "--labels", ",".join(labels)]
        if identity["group"]:
            options += ["--runnergroup", identity["group"]]
        if identity["ephemeral"]:
            options.append("--ephemeral")
        secrets = {"ACTIONS_RUNNER_INPUT_TOKEN": token}
        # A configured folder refuses, even with --replace; so the old files go to a backup.
        backup = self._root / ".earlier_registration"
        names = [name for name in _REGISTRATION if (self._root / name).exists()]
        self.account.run("mkdir", "-p", backup)
        self._move(names, self._root, backup)
        try:
            self.account.run(self._root / "config.sh", *options, secrets=secrets)
        except RigbenchError:
            self.account.run("rm", "-f", *(self._root / name for name in _REGISTRATION))
            self._move(names, backup, self._root)
            raise
        self.account.run("rm", "-rf", backup)

    def _move(self, names: list[str], source: Path, target: Path) -> None:
        if names:
            self.account.run("mv", "-f", *(source / name for name in names), target)

    def _runner_id(self) -> int | None:
        with suppress(ValueError, KeyError, TypeError, AttributeError):
            settings = json.loads(self.account.read(self._root / ".runner"))
            return int({key.lower(): value for key, value in settings.items()}["agentid"])
        return None

    def _has_job(self) -> bool:
        # The listener starts a worker for each job, with this first argument.
        commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
        return any(
            "spawnclient" in words and any(word.startswith(f"{self._root}/") for word in words)
            for words in commands
        )
