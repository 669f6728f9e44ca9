"""Running programs and reading files as the runner's user."""

from __future__ import annotations

import os
import pwd
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.linux import programs

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROXIES = ("http_proxy", "https_proxy", "no_proxy")


@dataclass
class Account:
    """Jobs can plant links anywhere in this user's home, so root reads and writes nothing there."""

    name: str
    home: Path

    def run(self, *command: str | Path, secrets: Mapping[str, str] | None = None) -> str:
        """The command's output. `secrets` go by the environment, and are kept out of errors."""
        secrets = secrets or {}
        inherited = {name: text for name, text in os.environ.items() if name.lower() in _PROXIES}
        entry = pwd.getpwnam(self.name)
        identity: dict[str, Any] = {}
        if os.geteuid() != entry.pw_uid:
            identity = {"user": entry.pw_uid, "group": entry.pw_gid, "extra_groups": []}
        try:
            return programs.run(
                *map(str, command),
                inherit_env=False,
                env={**inherited, "PATH": _PATH, "HOME": str(self.home), **secrets},
                stderr=subprocess.STDOUT,
                cwd=self.home,
                start_new_session=True,  # No access to the administrator's terminal.
                **identity,
            )
        except programs.ProgramFailed as error:
            said = str(error)
        for secret in secrets.values():
            said = said.replace(secret, "********")
        raise RigbenchError(f"{command[0]} failed: {said[-600:]}")

    def read(self, path: Path) -> str:
        """A small text file, or nothing if it is not there."""
        with suppress(KeyError):  # The user does not exist yet.
            return self.run("head", "-c", "1048576", path) if path.is_file() else ""
        return ""
