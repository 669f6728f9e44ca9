"""Keeping the files that a workload's `artifacts:` names with its trial."""

from __future__ import annotations

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath

from rigbench.host.request import TrialRequest
from rigbench.results import layout

# Files are stamped from a coarser clock than time.time().
_CLOCK_TICK_S = 0.01


def collect(request: TrialRequest, since: float) -> dict[str, str]:
    """Copy the matches in $RIGBENCH_OUT and the working folder; return entries for `missing`.

    The working folder outlives a trial, so only what changed there after `since` (as
    `time.time()` gives it) is this trial's.
    """
    if not request.artifacts:
        return {}
    destination = request.folder / layout.ARTIFACTS
    problems = []
    for root, oldest in ((request.cwd, since - _CLOCK_TICK_S), (request.out, 0.0)):
        for name in _files(root, skip=(request.folder, request.out, destination)):
            if not any(matches(name, pattern) for pattern in request.artifacts):
                continue
            status = (root / name).lstat()
            # A link could lead a privileged runner to files that the workload may not read.
            if stat.S_ISLNK(status.st_mode):
                problems.append(f"{name} is a link, and links are not followed")
            elif stat.S_ISREG(status.st_mode) and status.st_ctime >= oldest:
                (destination / name).parent.mkdir(parents=True, exist_ok=True)
                try:
                    shutil.copyfile(root / name, destination / name)
                except PermissionError:
                    problems.append(f"{name} cannot be read")
    kept = list(_files(destination))
    problems += [
        f"the trial wrote no file that matches {pattern}"
        for pattern in request.artifacts
        if not any(matches(name, pattern) for name in kept)
    ]
    return {"artifacts": "; ".join(problems)} if problems else {}


def matches(name: PurePath, pattern: str) -> bool:
    """Whether a glob names this file or a folder above it. `**` is any number of folders."""
    return _matches(name.parts, PurePosixPath(pattern).parts)


def _matches(name: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_matches(name[skipped:], pattern[1:]) for skipped in range(len(name)))
    return bool(name) and fnmatchcase(name[0], pattern[0]) and _matches(name[1:], pattern[1:])


def _files(root: Path, skip: Sequence[Path] = ()) -> Iterator[Path]:
    for parent, folders, files in os.walk(root):
        folders[:] = [name for name in folders if Path(parent, name) not in skip]
        yield from (Path(parent, name).relative_to(root) for name in sorted(files))
