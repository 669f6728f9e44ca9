"""The line of a log that says why a program failed, and what such lines have in common."""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple

from rigbench.report.document import printable

_TRACEBACK = "Traceback (most recent call last)"
_MOST_LINES, _LONGEST_LINE = 400, 2000
_NEAR_THE_END = 40  # An error with more lines after it is one that the program survived.
# What torchrun, mpirun, srun, Ray and vLLM put before each line of a worker.
_WORKER = re.compile(r"^(\[\w*\d\]: ?|\[\d+,\d+\]<std\w+>: ?|\d+: |\([\w ]+ pid=\d+[^)]*\) )+")
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")
_IGNORED = "Exception ignored "
_FRAME = re.compile(r'File "(?:.*/)?(.*)", line \d+, in (.*)')
_TORCHRUN = "errors.ChildFailedError"
_ROOT_CAUSE = re.compile(r"Root Cause.*?rank\s*: (\d+).*?exitcode\s*: (-?\d+)", re.DOTALL)
_ERROR = re.compile(
    # An error with a decimal number after it is a model's metric.
    r"error(?!s\b|\w*[ :=]+\d*\.\d+(?![.:]))|exception|fatal|fail|abort|panic|out of memory"
    r"|not found|no such|denied|cannot|can't|could not|unable to|what\(\):",
    re.IGNORECASE,
)
# Warnings, stack frames, and launchers that only say that their child ended.
_NO_CAUSE = re.compile(
    r"(?i:warn(ing)?\b)|^\[?W\d{3,4} |\bINFO\b|elastic[./]multiprocessing|^make.*\*\*\* \["
    r"|^srun: error: .*task|^(mpirun|mpiexec|prterun) (detected|noticed)|^Abort(ed|ing)\b"
    r"|^note: run with|^ERROR conda\.cli|Unable to register cu\w+ factory"
    r"|^(File \"|frame #|Exception raised from |Extension modules: )"
)
_OUT_OF_GPU_MEMORY = re.compile(r"(CUDA|HIP)( error:)? out of memory")
_KEPT = re.compile(r"No module named \S+|\b(?:code|status|signal|Xid|[Ee]rror|HTTP)[ =]-?\d+")
# The folder of a missing file may differ from host to host, but its name tells what is missing.
_MISSING_FILE = re.compile(
    r"(?<=No such file or directory: )'(?:[^']*/)?([^'/]+)/?'"
    r"|([^\s'/]+)'?: (?:No such file or directory|(?:command )?not found)"
)
_VARYING = re.compile(
    r"(?<![^\s'\"])[^\s'\"]*/[^\s'\"]*"  # Paths and URLs.
    r"|(?<=directory: )'.*'"
    r"|\b0x[0-9a-f]+|\b(?=[a-f]*\d)[0-9a-f]{4,}\b|\btmp\w{6,}"
    r"|-?\d[\d.,:]*(?:e[-+]?\d+)?(?: ?(?:[KMGT]i?B|bytes)\b)?"
)
_SEVERAL = re.compile(r"#(?:[\W_]*#)+")


class Reading(NamedTuple):
    log: str  # Without what a launcher added after it.
    errors: tuple[str, ...]  # The last one, and the first of its chain if it has one.
    last_line: str  # Other than a warning.
    worker_exit: int | None  # Of the first worker to fail, if torchrun says so.

    @property
    def has_traceback(self) -> bool:
        return _TRACEBACK in self.log


def read(log: str) -> Reading:
    log, rank, worker_exit = _without_torchrun(log)
    # As on a terminal, a progress bar's last state is all that is left of it.
    raw = (line.rstrip().rpartition("\r")[2] for line in log.rsplit("\n", _MOST_LINES))
    shown = [line if line.isprintable() else printable(line) for line in raw if line.strip()]
    shown = [line[:_LONGEST_LINE] for line in shown[-_MOST_LINES:]]
    if worker_exit is not None:
        # The other ranks fail because the first one did.
        own = [line for line in shown if line.startswith(f"[rank{rank}]:")]
        shown = own or [line for line in shown if "elastic" not in line or line[0] == " "]
    lines = [bare for line in shown if (bare := _WORKER.sub("", line)).strip()]
    last = next((line for line in reversed(lines) if not _NO_CAUSE.search(line.strip())), "")
    return Reading("\n".join(shown), _errors(lines), last.strip(), worker_exit)


def essence(line: str) -> str:
    """Without the numbers, sizes, addresses and paths that differ from one time to the next."""
    if found := _OUT_OF_GPU_MEMORY.search(line):  # The advice that follows it varies too.
        return f"{found[1]} out of memory"
    missing = ["".join(names) for names in _MISSING_FILE.findall(line)]
    plain = (_SEVERAL.sub("#", _VARYING.sub("#", text)) for text in (line, *missing))
    return " ".join([*plain, *_KEPT.findall(line)])


def _without_torchrun(log: str) -> tuple[str, str, int | None]:
    before, found, summary = log.rpartition(_TORCHRUN)
    if not found or not (root := _ROOT_CAUSE.search(summary)):
        return log, "", None
    return before.rpartition(_TRACEBACK)[0], root[1], int(root[2])


def _errors(lines: list[str]) -> tuple[str, ...]:
    starts = [at for at, line in enumerate(lines) if line.endswith(f"{_TRACEBACK}:")]
    starts = [at for at in starts if not (at and lines[at - 1].startswith(_IGNORED))]
    if starts and (last := _exception(lines, starts[-1])) and len(lines) - last[0] <= _NEAR_THE_END:
        first = len(starts) - 1
        while first and lines[starts[first] - 1].startswith(_CHAINED):
            first -= 1
        if "CalledProcessError" in last[1]:  # The child's own error comes before it.
            return (last[1], *_errors(lines[: starts[first]])[-1:])
        root = _exception(lines, starts[first]) or last
        return tuple(dict.fromkeys([last[1], root[1]]))
    near = (line.strip() for line in reversed(lines[-_NEAR_THE_END:]) if line[0] != "\t")
    said = (line for line in near if _ERROR.search(line) and not _NO_CAUSE.search(line))
    return tuple(islice(said, 1))


def _exception(lines: list[str], start: int) -> tuple[int, str] | None:
    """The place and text of the line that ends a traceback."""
    margin = lines[start].index(_TRACEBACK)  # A logger may put the same prefix on each line.
    if not "".join(lines[start + 1 : start + 2])[margin:].startswith("  "):
        margin = 0
    frame = ""
    for at in range(start + 1, len(lines)):
        text = lines[at][margin:]
        if found := _FRAME.search(text):
            frame = f" in {found[2]} of {found[1]}"
        elif text[:1].strip():
            if text.endswith(":"):  # Its message is on the next line.
                text = " ".join([text, *(line.strip() for line in lines[at + 1 : at + 2])])
            # With no message, only its place tells one AssertionError from another.
            return at, text if ":" in text else text + frame
    return None
