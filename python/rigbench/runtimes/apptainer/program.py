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
# Other variables would bind the host's folders, or pass into the container as proxies do.
_PASSED = re.compile("LD_LIBRARY_PATH|(APPTAINER|SINGULARITY)_CONFIG(_FILE|DIR)")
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
        name, _, number = programs.run(path(), "--version").partition(" version ")
    except programs.ProgramFailed as error:
        raise Unavailable(Reason("unreadable", f"{path()} does not run: {error}")) from error
    return f"{name.capitalize()} {number}".strip()


def environment(user: RunAs | None) -> dict[str, str]:
    # conda keeps mksquashfs and the like beside the program.
    folders = (os.environ.get("PATH", os.defpath), os.path.dirname(os.path.realpath(path())))
    passed = {name: value for name, value in os.environ.items() if _PASSED.fullmatch(name)}
    return {**passed, "PATH": os.pathsep.join(folders), "HOME": expand_home("~", user)}


def shell(root: str, options: Sequence[str], user: RunAs | None) -> list[str]:
    """The arguments for a shell in this image, which reads its script from stdin."""
    if not (user.uid if user else os.geteuid()):
        options = ["--no-privs", "--add-caps", _CAPABILITIES, *options]
    return ["--silent", "exec", *_ISOLATED, "--pwd", "/", *options, root, "/bin/sh", "-s"]


def run(
    arguments: Sequence[str],
    user: RunAs | None,
    script: str = "",
    env: Mapping[str, str] | None = None,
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
            output, log = map(os.fsdecode, process.communicate(os.fsencode(script)))
        except BaseException:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    if process.returncode:
        raise programs.ProgramFailed(fault(log) or f"it exited {process.returncode}")
    return output, log


def fault(log: str) -> str:
    """Why it failed, without the rest of its log."""
    log = _COLOUR.sub("", os.fsencode(log).decode(errors="replace"))
    return " ".join(_FAULT.findall(log) or log.strip().splitlines()[-3:]).strip()[-700:]
