"""Doing things as the runner's user."""

from __future__ import annotations

import os
import pwd
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")
_TIMEOUT_S = 600


class Account:
    """Jobs can plant links anywhere in this user's home, so root reads and writes nothing there."""

    def __init__(self, name: str, home: Path) -> None:
        self.name = name
        self.home = home

    def exists(self) -> bool:
        try:
            pwd.getpwnam(self.name)
        except KeyError:
            return False
        return True

    def run(self, *command: str | Path, secrets: Mapping[str, str] | None = None) -> str:
        """The command's output. `secrets` go by the environment, and are kept out of errors."""
        secrets = secrets or {}
        inherited = {name: text for name, text in os.environ.items() if name.lower() in _PROXIES}
        entry = pwd.getpwnam(self.name)
        identity: dict[str, Any] = {}
        if os.geteuid() != entry.pw_uid:
            identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                cwd=self.home,
                env={**inherited, "PATH": _PATH, "HOME": str(self.home), **secrets},
                timeout=_TIMEOUT_S,
                start_new_session=True,  # No access to the administrator's terminal.
                **identity,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RigbenchError(f"cannot run {command[0]} as {self.name}: {error}") from None
        output: str = done.stdout.decode(errors="replace")
        for secret in secrets.values():
            output = output.replace(secret, "********")
        if done.returncode:
            raise RigbenchError(f"{command[0]} failed: {' '.join(output.split())[-600:]}")
        return output

    def read(self, path: Path) -> str:
        """A small text file, or nothing if it is not there."""
        if not (self.exists() and path.is_file()):
            return ""
        return self.run("head", "-c", "1048576", path).lstrip("\ufeff")
