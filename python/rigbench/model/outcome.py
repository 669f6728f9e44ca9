"""Putting how a command ended into words."""

from __future__ import annotations

import signal
from typing import Optional

from rigbench.model.records import TrialStatus

Outcome = tuple[TrialStatus, Optional[str]]  # With the reason, unless it is ok.

CANCELLED = "the run was cancelled"
_SIGNALS = {each.value: each.name for each in signal.Signals}
# The shell's conventions. A search of PATH that meets a closed folder can end in 126 too.
_MEANINGS = {
    126: "the command cannot be executed, or is in no folder of PATH that this user may open",
    127: "the command was not found",
}


def exited(exit_code: int) -> Outcome:
    return ("failed", failure(exit_code)) if exit_code else ("ok", None)


def failure(exit_code: int) -> str:
    if exit_code in _MEANINGS:
        return f"{_MEANINGS[exit_code]} (exit code {exit_code})"
    if exit_code >= 0:
        return f"the command exited with code {exit_code}"
    name = _SIGNALS.get(-exit_code, f"signal {-exit_code}")
    hint = ", perhaps for lack of memory" if name == "SIGKILL" else ""
    return f"the command was killed by {name}{hint}"
