"""Packs finished trials into one archive for the controller to fetch."""

from __future__ import annotations

import contextlib
import os
import tarfile
import tempfile
from pathlib import Path
from typing import TypedDict

from rigbench.agent.journal import Journal
from rigbench.agent.users import acting_as
from rigbench.errors import RigbenchError
from rigbench.runtimes.request import RunAs
from rigbench.store import layout
from rigbench.store.files import file_digest

_BATCH_BYTES = 256 * 2**20


class Archive(TypedDict):
    path: str
    bytes: int
    sha256: str
    more: bool  # Further finished trials did not fit.


def pack(journal: Journal, reader: RunAs | None) -> Archive | None:
    trials = journal.trial_folders()
    if not trials and not journal.host_file.exists():
        return None
    if reader:
        # Root's umask may have closed the folders above the journal, up to the home.
        for parent in list(journal.folder.parents)[:4]:
            with contextlib.suppress(OSError):
                parent.chmod(parent.stat().st_mode | 0o011)
    for stem in _stems(journal):
        path = Path(f"{stem}{os.urandom(6).hex()}")
        try:
            packed = _write(path, journal, trials)
            if reader:
                os.chown(path, reader.uid, reader.gid)  # Fetching does not use become.
                with acting_as(reader):
                    path.open("rb").close()
        except OSError as error:
            with contextlib.suppress(OSError):
                path.unlink()
            problem = error
            continue
        size, more = path.stat().st_size, packed < len(trials)
        return {"path": str(path), "bytes": size, "sha256": file_digest(path), "more": more}
    raise RigbenchError(f"cannot pack the results in {journal.folder}: {problem}")


def discard(journal: Journal) -> None:
    """Delete every archive, including one whose fetch failed or whose reply was lost."""
    for stem in _stems(journal):
        for path in stem.parent.glob(f"{stem.name}*"):
            with contextlib.suppress(OSError):
                path.unlink()


def _stems(journal: Journal) -> list[Path]:
    """How an archive's path may begin. The journal's disk may be full, or closed to the user."""
    folders = (journal.folder, tempfile.gettempdir(), "/dev/shm")
    return [Path(folder, f"rigbench-{journal.digest[:16]}-") for folder in folders]


def _write(path: Path, journal: Journal, trials: list[Path]) -> int:
    packed = 0
    with (
        open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file,
        # Three times as fast as PAX, which writes a second header for each member.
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
