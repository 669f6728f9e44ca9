"""Keeping the files that a workload's `artifacts:` names with its trial."""

from __future__ import annotations

import errno
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from rigbench.linux.folders import walk
from rigbench.masking.redaction import Secrets
from rigbench.runtimes.request import TrialRequest
from rigbench.store import layout

# Files are stamped from a coarser clock than time.time().
_CLOCK_TICK_S = 0.01
# A path must still be usable below the controller's results folder.
_DEEPEST = 64
_LONGEST_PATH_BYTES = 2048
_MOST_PROBLEMS = 10
_LONGEST_SHOWN = 120


class Artifacts:
    """A file is kept whole, or the reason is noted; only a full disk raises."""

    def __init__(self, request: TrialRequest, secrets: Secrets) -> None:
        self._request, self._secrets = request, secrets
        self._destination = request.folder / layout.ARTIFACTS
        self._patterns = {each: PurePosixPath(each).parts for each in request.artifacts}
        self._found: set[str] = set()  # The patterns that matched something.
        self._problems: list[str] = []
        self.folder: Path | None = request.start_folder  # None if only a container has it.

    def wants(self, name: PurePath) -> bool:
        return any(matches(name.parts, pattern) for pattern in self._patterns.values())

    def collect(self, since: float) -> None:
        """Take the matches in $RIGBENCH_OUT and the folder in which the command started.

        That folder outlives a trial, so only what changed there after `since` (as
        `time.time()` gives it) is this trial's.
        """
        if self.folder:
            self._collect(self.folder, since - _CLOCK_TICK_S)
        self.collect_output(self._request.out, 0.0)

    def collect_output(self, out: Path, since: float) -> None:
        if not out.is_symlink():
            self._collect(out, since - _CLOCK_TICK_S)

    def keep(self, name: PurePath, source: IO[bytes]) -> None:
        if len(name.parts) > _DEEPEST or len(os.fsencode(name)) > _LONGEST_PATH_BYTES:
            self.note(name, "is too deep or too long a path to be kept")
            return
        if self._secrets.spans(os.fsencode(name), within_numbers=False):
            self.note(name, "is withheld, since its name holds a secret")
            return
        self._count(name)
        with self._target(name) as target:
            if self._secrets:
                from rigbench.masking.secret_files import copy_masked, holds_secret

                if holds_secret(source, self._secrets):
                    if obstacle := copy_masked(source, target, self._secrets):
                        os.unlink(target.name)
                        self.note(name, f"is withheld, since it holds a secret and {obstacle}")
                    else:
                        self.note(name, "held a secret, which is replaced by ***")
                    return
                source.seek(0)
            shutil.copyfileobj(source, target, 2**20)

    def note(self, name: PurePath, problem: str) -> None:
        self._count(name)
        shown = self._secrets.mask_text(os.fsencode(name).decode(errors="backslashreplace"))
        if len(shown) > _LONGEST_SHOWN:
            shown = f"{shown[: _LONGEST_SHOWN // 2]}…{shown[-_LONGEST_SHOWN // 2 :]}"
        self._problems.append(f"{shown if shown.isprintable() else repr(shown)} {problem}")

    def problems(self) -> str:
        said = self._problems[:_MOST_PROBLEMS]
        if more := len(self._problems) - len(said):
            said.append(f"{more} more files are left out or masked")
        unmatched = (each for each in self._request.artifacts if each not in self._found)
        return "; ".join([*said, *(f"the trial wrote no file that matches {p}" for p in unmatched)])

    def _count(self, name: PurePath) -> None:
        self._found.update(k for k, parts in self._patterns.items() if matches(name.parts, parts))

    def _collect(self, root: Path, oldest: float) -> None:
        request = self._request

        def may_hold_one(folder: Path) -> bool:
            parts = folder.relative_to(root).parts
            return any(_may_hold(parts, pattern) for pattern in self._patterns.values())

        def enter(folder: Path) -> bool:
            ours = (request.folder, request.out, self._destination)
            is_shallow = len(folder.parts) - len(root.parts) <= _DEEPEST
            return folder not in ours and is_shallow and may_hold_one(folder)

        for path, status in walk(root, enter):
            name = path.relative_to(root)
            if isinstance(status, OSError):
                if may_hold_one(path):
                    self.note(name, f"cannot be read ({status.strerror})")
            elif stat.S_ISDIR(status.st_mode):
                if len(name.parts) > _DEEPEST and may_hold_one(path):
                    self.note(name, "is too deep a folder to be searched")
            elif not self.wants(name) or status.st_ctime < oldest:
                continue
            elif stat.S_ISLNK(status.st_mode):
                # A link could lead a privileged agent to files that the workload may not read.
                self.note(name, "is a link, and links are not followed")
            elif stat.S_ISREG(status.st_mode):
                with self.excused(name), path.open("rb") as source:
                    self.keep(name, source)

    @contextmanager
    def excused(self, name: PurePath) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            self.note(name, f"cannot be copied ({error.strerror or error})")

    @contextmanager
    def _target(self, name: PurePath) -> Iterator[IO[bytes]]:
        path = self._destination / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            try:
                yield file
            except BaseException:
                path.unlink(missing_ok=True)
                raise


def _may_hold(folder: Sequence[str], pattern: Sequence[str]) -> bool:
    for name, wanted in zip(folder, pattern):
        if wanted == "**" or not fnmatchcase(name, wanted):
            return wanted == "**"
    return True


def matches(name: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a glob names this file or a folder above it. `**` is any number of folders."""
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(matches(name[skipped:], pattern[1:]) for skipped in range(len(name)))
    return bool(name) and fnmatchcase(name[0], pattern[0]) and matches(name[1:], pattern[1:])
