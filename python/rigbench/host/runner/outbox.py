"""Packs finished trials into one archive for the controller to fetch."""

from __future__ import annotations

import contextlib
import os
import tarfile
import tempfile
from pathlib import Path
from typing import TypedDict

from rigbench.errors import RigbenchError
from rigbench.host.request import RunAs
from rigbench.host.runner.journal import Journal
from rigbench.results import layout
from rigbench.results.files import file_digest

_BATCH_BYTES = 256 * 2**20


class Parcel(TypedDict):
    path: str
    bytes: int
    sha256: str
    more: bool  # Further finished trials did not fit.


def pack(journal: Journal, reader: RunAs | None) -> Parcel | None:
    trials = journal.trial_folders()
    if not trials and not journal.host_file.exists():
        return None
    # When the journal's disk is full, what finished must still get out.
    for folder in (journal.folder, Path(tempfile.gettempdir()), Path("/dev/shm")):
        path = folder / f"{_prefix(journal)}{os.urandom(6).hex()}"
        try:
            packed = _write(path, journal, trials)
            if reader:
                os.chown(path, reader.uid, reader.gid)  # Fetching does not use become.
        except OSError as error:
            path.unlink(missing_ok=True)
            problem = error
            continue
        size, more = path.stat().st_size, packed < len(trials)
        return {"path": str(path), "bytes": size, "sha256": file_digest(path), "more": more}
    raise RigbenchError(f"cannot pack the results in {journal.folder}: {problem}")


def discard(journal: Journal, path: str | None) -> None:
    if path and Path(path).name.startswith(_prefix(journal)):
        Path(path).unlink(missing_ok=True)


def _prefix(journal: Journal) -> str:
    return f"rigbench-{journal.folder.name}-"


def _write(path: Path, journal: Journal, trials: list[Path]) -> int:
    packed = 0
    with (
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
        # This format needs no second header for fractions of seconds, which triples the speed.
        tarfile.open(fileobj=file, mode="w:gz", compresslevel=1, format=tarfile.GNU_FORMAT) as tar,
    ):
        with contextlib.suppress(FileNotFoundError):
            _add(tar, journal.host_file, layout.HOST)
        for trial in trials:
            if tar.offset > _BATCH_BYTES:
                break
            for member in sorted(trial.rglob("*")):
                if member.is_file() and not member.is_symlink():
                    _add(tar, member, str(member.relative_to(journal.folder)))
            packed += 1
    return packed


def _add(tar: tarfile.TarFile, file: Path, name: str) -> None:
    with file.open("rb") as content:
        member = tarfile.TarInfo(name)
        member.size = os.fstat(content.fileno()).st_size
        tar.addfile(member, content)
