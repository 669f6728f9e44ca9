"""Having a workload write each line at once, for phases that are timed by its lines.

A pseudo-terminal would do that too, but programs draw bars and colours on one, which is other work.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from rigbench.measuring import line_hook
from rigbench.model.plan import Command, ProcessSpec
from rigbench.runtimes.runtime import UNBUFFERED
from rigbench.runtimes.shell_words import certain_calls

_STDBUF = "_STDBUF_O"
# Python's -I and -E ignore the environment, so they need -u.
_ISOLATED_PYTHON = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S* +|exec +)*[\w./~-]*python[\d.]*"
    r"(?=(?: +-[BOsSq]+)* +-[BOsSq]*[IE])"
)
# A pipe other than to `tee`, stdout sent to a file, or a substitution.
_REDIRECTION = re.compile(r"(?<!\|)\|(?!\||&? *tee\b)|(?<![2>])>(?!&\d)|[$<]\(|`")
_RUNS_SCRIPTS = re.compile(
    r"(?<![\w.=-])((ba|da|z|k)?sh|python[\d.]*|make|uv|pixi|xargs)(?!\S)|\.(sh|py)(?!\S)"
)


def flushing(
    process: ProcessSpec, env: Mapping[str, str], cwd: Path
) -> tuple[ProcessSpec, dict[str, str]]:
    changed = {line_hook.FORCED: "1"}
    if env.get(UNBUFFERED) in ("", "0"):
        changed[UNBUFFERED] = line_hook.BY_LINES
    # The rest reaches every process of the command, and makes one that writes data far slower.
    # An image may also have another C library than the host's.
    is_safe = not process["container"] and _only_prints(process["command"], cwd, env.get("PATH"))
    if is_safe and "PERL5OPT" not in env:
        changed["PERL5OPT"] = "-Mstrict();$|=1"  # Only -M can run code here; this imports nothing.
    if is_safe and _STDBUF not in env and (library := _stdbuf_library()):
        changed["LD_PRELOAD"] = ":".join(filter(None, (env.get("LD_PRELOAD"), library)))
        changed[_STDBUF] = "L"
        # AddressSanitizer refuses to start behind a preloaded library.
        changed["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{env.get('ASAN_OPTIONS', '')}"
    return {**process, "command": _with_u(process["command"])}, {**env, **changed}


def _only_prints(command: Command, cwd: Path, path: str | None) -> bool:
    """Whether it runs only compiled programs, whose stdout is the trial's."""
    if isinstance(command, str) and _REDIRECTION.search(command):
        return False
    if _RUNS_SCRIPTS.search(command if isinstance(command, str) else " ".join(command)):
        return False
    for program, *arguments in certain_calls(command, cwd, depth=0):
        if program == "cd" and arguments:
            cwd /= arguments[-1]
        file = cwd / program if "/" in program else shutil.which(program, path=path)
        if file and not _is_compiled(Path(file)):
            return False
    return True


def _is_compiled(program: Path) -> bool:
    with suppress(OSError):
        if program.is_file():
            with program.open("rb") as file:
                return file.read(4) == b"\x7fELF"
    return False


def _with_u(command: Command) -> Command:
    if isinstance(command, str):
        return _ISOLATED_PYTHON.sub(r"\g<0> -u", command)
    found = _ISOLATED_PYTHON.match(" ".join(command))
    return [command[0], "-u", *command[1:]] if found and found[0] == command[0] else command


@cache
def _stdbuf_library() -> str | None:
    with suppress(OSError):
        command = ["stdbuf", "-oL", "printenv", "LD_PRELOAD"]
        said = subprocess.run(
            command, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True
        )
        # The Rust coreutils make theirs anew for each run.
        if (library := said.stdout.strip()) and os.path.isfile(library):
            return library
    return None
