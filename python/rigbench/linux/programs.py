"""Finding and running a host's system programs."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError

_SYSTEM_FOLDERS = ("/usr/local/sbin", "/usr/sbin", "/sbin")
_TIMEOUT_S = 600


class ProgramFailed(RigbenchError):
    """The message is the end of what the program printed."""


def find(name: str, *folders: str, path: str | None = None) -> str | None:
    """Looks in `path` or $PATH, in `folders`, and in sbin, which is off most users' PATH."""
    path = path or os.environ.get("PATH", os.defpath)
    return shutil.which(name, path=os.pathsep.join([path, *folders, *_SYSTEM_FOLDERS]))


def run(name: str, *arguments: str, inherit_env: bool = True, **options: Any) -> str:
    """The program's output, in the C locale. `options` go to `subprocess.run`."""
    env = {**(os.environ if inherit_env else {}), "LC_ALL": "C", **options.pop("env", {})}
    program = find(name, path=env.get("PATH"))
    if program is None:
        raise ProgramFailed(f"{name} is not installed")
    options = {"input": b"", "timeout": _TIMEOUT_S, "stderr": subprocess.PIPE, **options}
    try:
        done = subprocess.run([program, *arguments], stdout=subprocess.PIPE, env=env, **options)
    except subprocess.TimeoutExpired as error:
        raise ProgramFailed(f"{Path(name).name} timed out after {error.timeout:.0f} s") from error
    except OSError as error:
        raise ProgramFailed(f"{name}: {error}") from error
    output: str = done.stdout.decode("utf-8-sig", "replace").strip()
    if done.returncode:
        said = (done.stderr or b"").decode(errors="replace").strip() or output
        last_lines = [line for line in said.splitlines() if line.strip()][-4:]
        raise ProgramFailed(" ".join(last_lines) or f"{name} exited {done.returncode}")
    return output


def output_or_none(name: str, *arguments: str) -> str | None:
    try:
        return run(name, *arguments)
    except ProgramFailed:
        return None
