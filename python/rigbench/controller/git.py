"""Running the user's git on the controller, with no terminal on which it could ask anything."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from rigbench.linux.programs import ProgramFailed, find
from rigbench.masking.logins import without_logins

TIMEOUT_S = 600
# Set within a hook, where they would point every command at the hook's repository.
_OF_ANOTHER_REPOSITORY = (
    *("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_PREFIX"),
    *("GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE"),
)
_SETTINGS = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",  # Or `git status` would rewrite the index.
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
}


def git(folder: Path, *arguments: str, **options: Any) -> str:
    """Its output, with file names as `os` spells them. Raises ProgramFailed."""
    return os.fsdecode(git_bytes(folder, *arguments, **options)).removesuffix("\n")


def git_or_none(folder: Path, *arguments: str, **options: Any) -> str | None:
    try:
        return git(folder, *arguments, **options)
    except ProgramFailed:
        return None


def git_bytes(
    folder: Path,
    *arguments: str,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    timeout_s: float = TIMEOUT_S,
    stdout: int = subprocess.PIPE,
) -> bytes:
    with started(folder, *arguments, env=env, stdout=stdout, stderr=subprocess.PIPE) as process:
        try:
            output, said = process.communicate(os.fsencode(stdin), timeout_s)
        except subprocess.TimeoutExpired:
            raise ProgramFailed(f"git gave no answer within {timeout_s:g} s") from None
    if process.returncode:
        lines = [line.strip() for line in said.decode(errors="replace").splitlines()]
        told = [line.removeprefix("fatal: ") for line in lines if line and line[:5] != "hint:"]
        raise ProgramFailed(without_logins(" ".join(told[:4])) or "git failed")
    return output or b""


@contextlib.contextmanager
def started(
    folder: Path,
    *arguments: str,
    env: Mapping[str, str] | None = None,
    stdout: int = subprocess.PIPE,
    stderr: int = subprocess.DEVNULL,
) -> Iterator[subprocess.Popen[bytes]]:
    if not (program := find("git")):
        raise ProgramFailed("git is not installed on the controller; install it")
    own = {name: text for name, text in os.environ.items() if name not in _OF_ANOTHER_REPOSITORY}
    with subprocess.Popen(
        [program, "-C", str(folder), *arguments],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        env={**own, **_SETTINGS, **(env or {})},
        start_new_session=True,
    ) as process:
        try:
            yield process
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)  # With its ssh; git then removes its locks.
            raise
