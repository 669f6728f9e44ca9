"""Takes in an archive of trials from a host, trusting nothing in it."""

from __future__ import annotations

import json
import shutil
import tarfile
import zlib
from pathlib import Path

from rigbench.agent.job import Finished
from rigbench.agent.journal import read_json
from rigbench.agent.schedule import summarise
from rigbench.errors import RigbenchError
from rigbench.model.same_host import merge_host
from rigbench.store import layout
from rigbench.store.files import file_digest, sync_trial, write_json

_BAD_ARCHIVE = (tarfile.TarError, zlib.error, EOFError, FileNotFoundError)
_BAD_RECORD = (ValueError, LookupError, TypeError, AttributeError)


def receive(archive: Path, sha256: str, host_folder: Path) -> list[Finished]:
    """Move the archive's trials into place, each whole or not at all, and return them."""
    if file_digest(archive) != sha256:
        raise RigbenchError("the results were damaged on their way; the host still has them.")
    staging = archive.with_name("unpacked")
    try:
        _unpack(archive, staging)
        trials = {
            folder: summarise(json.loads((folder / layout.TRIAL).read_bytes()))
            for folder in staging.glob(f"{layout.TRIALS}/*")
        }
        if (staging / layout.HOST).exists():
            new, ours = json.loads((staging / layout.HOST).read_bytes()), host_folder / layout.HOST
            write_json(ours, merge_host(read_json(ours), new))
    except (*_BAD_ARCHIVE, *_BAD_RECORD) as error:
        raise RigbenchError(f"the host sent an archive that was refused: {error}.") from error
    (host_folder / layout.TRIALS).mkdir(exist_ok=True)
    for folder, trial in trials.items():
        sync_trial(folder, trial["wall_s"])
        place = host_folder / layout.TRIALS / folder.name
        shutil.rmtree(place, ignore_errors=True)  # Fetched before, but not yet acknowledged.
        folder.rename(place)
    return list(trials.values())


def _unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive, "r:gz") as tar:
        for member in tar:
            parts = member.name.split("/")
            expected = parts == [layout.HOST] or (parts[0] == layout.TRIALS and len(parts) > 2)
            content = tar.extractfile(member) if member.isreg() else None
            if content is None or not expected or {"", ".", ".."} & set(parts):
                raise ValueError(f"{member.name!r} is not a plain file of a trial")
            path = folder.joinpath(*parts)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as copy:
                shutil.copyfileobj(content, copy)
