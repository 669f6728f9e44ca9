"""Trials that failed with their server. Their error is a line, and then the end of its log."""

from __future__ import annotations

import re
from pathlib import Path

from rigbench.report.numbers import sentence
from rigbench.store import layout
from rigbench.store.stored_run import StoredTrial

DIGITS = re.compile(r"0x[0-9a-f]+|\d+")
TRACEBACK = "Traceback (most recent call last)"
_ERROR = re.compile("error|exception|fatal|fail|abort|panic|out of memory|not found", re.IGNORECASE)
_STATUS = re.compile(r"(?:code|status|signal|HTTP) \d+")
_MOST_ERRORS = 3


def is_of_server(trial: StoredTrial) -> bool:
    return "load" in trial.record or _split(trial)[0].startswith("the server ")


def cause(trial: StoredTrial) -> str:
    """Without the times, ports, counts and earlier requests that the log also has."""
    what, log = _split(trial)
    lines = log.rpartition(TRACEBACK)[2].splitlines()
    said = [line for line in lines if _ERROR.search(line)][-_MOST_ERRORS:]
    # One that exits says why at the end. One that is killed, or hangs, stops at any line.
    said = said or (lines[-1:] if "exited" in what else [])
    texts = dict.fromkeys(DIGITS.sub("", text) for text in (what, *said))
    return "\n".join([*_STATUS.findall(what), *texts])


def caption(trial: StoredTrial, run_folder: Path) -> str:
    what, log = _split(trial)
    logs = (trial.folder.relative_to(run_folder) / layout.SERVER).as_posix()
    return sentence(what) + (f" The end of its log, in {logs}:" if log else "")


def log_end(trial: StoredTrial, lines: int) -> str:
    return "\n".join(_split(trial)[1].splitlines()[-lines:])


def _split(trial: StoredTrial) -> tuple[str, str]:
    what, _, log = (trial.record["error"] or "").partition("\n")
    return what, log
