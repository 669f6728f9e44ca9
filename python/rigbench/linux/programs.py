"""Running a host's system programs."""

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


def find(name: str) -> str | None:
    path = os.pathsep.join([os.environ.get("PATH", os.defpath), *_SYSTEM_FOLDERS])
    return shutil.which(name, path=path)


def run(name: str, *arguments: str, **options: Any) -> str:
    """The program's output, in the C locale. `options` go to `subprocess.run`."""
    program = find(name)
    if program is None:
        raise ProgramFailed(f"{name} is not installed")
    environment = {**os.environ, "LC_ALL": "C", **options.pop("env", {})}
    options = {"input": b"", "timeout": _TIMEOUT_S, **options}
    try:
        done = subprocess.run(
            [program, *arguments], capture_output=True, env=environment, **options
        )
    except subprocess.TimeoutExpired as error:
        raise ProgramFailed(f"{Path(name).name} timed out after {error.timeout:.0f} s") from error
    except OSError as error:
        raise ProgramFailed(f"{name}: {error}") from error
    output: str = done.stdout.decode(errors="replace").strip()
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip() or output
        raise ProgramFailed(" ".join(said.splitlines()[-4:]) or f"{name} exited {done.returncode}")
    return output


def output_or_none(name: str, *arguments: str) -> str | None:
    try:
        return run(name, *arguments)
    except ProgramFailed:
        return None
