"""Finding and calling the apptainer program."""

from __future__ import annotations

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.model.reason import Reason, Unavailable
from rigbench.runtimes.request import RunAs, expand_home

_ABSENT = Reason(
    "not_installed",
    "neither apptainer nor singularity is on this host's PATH",
    "install Apptainer, or add its folder to PATH in rigbench_env or Slurm's prologue",
)
START_S = 600  # A large image on a busy network disk can take minutes.
# These would bind the host's folders, or pass into the container in spite of --cleanenv.
_WITHHELD = re.compile("(APPTAINER|SINGULARITY)(ENV_|_(?!CONFIG)).*|TERM|(?i:.*_proxy)")
_ISOLATED = ("--cleanenv", "--no-home", "--no-mount", "home,cwd,tmp,hostfs,bind-paths")
# What Docker leaves to root. Apptainer would ask for all, and fail on a host that lacks one.
_CAPABILITIES = "CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,SETGID,SETUID,NET_BIND_SERVICE,SYS_CHROOT"
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FAULT = re.compile(r"^(?:FATAL|ERROR) *:? *(?:\[U=\d+,P=\d+\] *\S+ +)?(.+)", re.MULTILINE)


def find() -> str | None:
    return programs.find("apptainer") or programs.find("singularity")


def path() -> str:
    if not (found := find()):
        raise Unavailable(_ABSENT)
    return found


def version() -> str:
    """Such as `Apptainer 1.4.5`."""
    try:
        said = programs.run(path(), "--version")
    except programs.ProgramFailed as error:
        raise Unavailable(Reason("unreadable", f"{path()} does not run: {error}")) from error
    if not (
        found := re.search(r"^((?:apptainer|singularity)\S*) version (\S+)", said, re.I | re.M)
    ):
        raise Unavailable(Reason("unreadable", f"{path()} --version says {said[-200:]!r}"))
    return f"{found[1].capitalize()} {found[2]}"


def environment(user: RunAs | None) -> dict[str, str]:
    """The program may be a site's script, which needs the host's other variables."""
    # conda keeps mksquashfs and the like beside the program.
    folders = (os.environ.get("PATH", os.defpath), os.path.dirname(os.path.realpath(path())))
    passed = {name: value for name, value in os.environ.items() if not _WITHHELD.fullmatch(name)}
    return {**passed, "PATH": os.pathsep.join(folders), "HOME": expand_home("~", user)}


def setting(name: str, value: str = "true") -> dict[str, str]:
    """In place of a global option, since a site's script may expect the subcommand first."""
    return {f"APPTAINER_{name}": value, f"SINGULARITY_{name}": value}


def shell(root: str, options: Sequence[str], user: RunAs | None) -> list[str]:
    """The arguments for a shell in this image, which reads its script from stdin."""
    if not (user.uid if user else os.geteuid()):
        options = ["--no-privs", "--add-caps", _CAPABILITIES, *options]
    return ["exec", *_ISOLATED, "--pwd", "/", *options, root, "/bin/sh", "-s"]


def run_script(root: str, options: Sequence[str], user: RunAs | None, script: str) -> list[str]:
    """What the script prints in this image, each item followed by a null byte."""
    marked = f"printf '\\0'; {script}"  # A site's script may print something of its own.
    output, log = run(shell(root, options, user), user, marked, setting("SILENT"), START_S)
    if "\0" not in output:
        raise programs.ProgramFailed(fault(log) or f"{path()} ended without running the shell")
    return output.split("\0")[1:-1]


def run(
    arguments: Sequence[str],
    user: RunAs | None,
    script: str = "",
    env: Mapping[str, str] | None = None,
    timeout_s: float | None = None,
    **options: Any,
) -> tuple[str, str]:
    """Its output and its log. An interruption also ends the programs that it has started."""
    try:
        process = subprocess.Popen(
            [path(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd="/",
            env={**(env or {}), **environment(user)},
            start_new_session=True,
            **(user.for_popen() if user else {}),
            **options,
        )
    except OSError as error:
        raise RigbenchError(f"{path()} does not run: {error.strerror}") from error
    with process:
        try:
            output, log = map(os.fsdecode, process.communicate(os.fsencode(script), timeout_s))
        except BaseException as error:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            if isinstance(error, subprocess.TimeoutExpired):
                raise programs.ProgramFailed(f"{path()} hung for {timeout_s:g} s") from error
            raise
    if process.returncode:
        raise programs.ProgramFailed(fault(log) or f"{path()} exited {process.returncode}")
    return output, log


def fault(log: str) -> str:
    """Why it failed, without the rest of its log."""
    log = _COLOUR.sub("", os.fsencode(log).decode(errors="replace"))
    return " ".join(_FAULT.findall(log) or log.strip().splitlines()[-3:]).strip()[-700:]
