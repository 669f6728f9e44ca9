"""Writing files so that a reader sees all of one or none of it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path

_WORTH_SYNCING_S = 0.5
_TAIL_BYTES = 4096


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` at once if the block ends well."""
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def write_text(path: Path, text: str, *, durable: bool = False) -> None:
    """A durable write also survives a power cut."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(text.encode(errors="backslashreplace"))
        if durable:
            file.flush()
            os.fsync(file.fileno())


def write_json(path: Path, value: object, *, durable: bool = False) -> None:
    text = json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False)
    write_text(path, text + "\n", durable=durable)


def utc_now() -> str:
    """The time as records hold it: 2026-01-02T03:04:05.678Z."""
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@contextmanager
def opened(path: Path) -> Iterator[int]:
    """A descriptor to sync or lock. Unlike `open`, this takes a folder too."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_trial(folder: Path, wall_s: float | None) -> None:
    """Make a trial's files survive a power cut, unless that costs more than running it again."""
    if wall_s is None or wall_s < _WORTH_SYNCING_S:
        return
    for path in (*folder.rglob("*"), folder):
        with opened(path) as descriptor:
            os.fsync(descriptor)


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def read_end(log: Path, most_bytes: int) -> str:
    """The end of a log of any size; empty if it cannot be read."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def last_lines(log: Path, count: int = 10) -> str:
    """For a message. As on a terminal, a progress bar's last state is all that is left of it."""
    shown = [line.rstrip().rpartition("\r")[2] for line in read_end(log, _TAIL_BYTES).split("\n")]
    return "\n".join([line for line in shown if line.strip()][-count:])
