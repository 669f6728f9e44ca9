"""Having a workload write each line at once, for phases that are timed by its lines.

A pseudo-terminal would do that too, but programs draw bars and colours on one, which is other work.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

from rigbench.measuring import line_hook
from rigbench.model.plan import ProcessSpec
from rigbench.runtimes.runtime import UNBUFFERED

_STDBUF = "_STDBUF_O"
# Python's -I and -E ignore the environment, so they need -u.
_ISOLATED_PYTHON = re.compile(
    r"(?:^|[;&|(\n])\s*(?:\w+=\S* +|exec +)*[\w./~-]*python[\d.]*"
    r"(?=(?: +-[BOsSq]+)* +-[BOsSq]*[IE])"
)


def flushing(process: ProcessSpec, env: Mapping[str, str]) -> tuple[ProcessSpec, dict[str, str]]:
    changed = {line_hook.FORCED: "1"}
    if env.get(UNBUFFERED) in ("", "0"):
        changed[UNBUFFERED] = line_hook.BY_LINES
    if "PERL5OPT" not in env:
        changed["PERL5OPT"] = "-Mstrict();$|=1"  # Only -M can run code here; this imports nothing.
    # An image may have another C library than the host's.
    if not process["container"] and _STDBUF not in env and (library := _stdbuf_library()):
        changed["LD_PRELOAD"] = ":".join(filter(None, (env.get("LD_PRELOAD"), library)))
        changed[_STDBUF] = "L"
        # AddressSanitizer refuses to start behind a preloaded library.
        changed["ASAN_OPTIONS"] = f"verify_asan_link_order=0:{env.get('ASAN_OPTIONS', '')}"
    return {**process, "command": _with_u(process["command"])}, {**env, **changed}


def _with_u(command: str | list[str]) -> str | list[str]:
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
