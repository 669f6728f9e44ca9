"""Finding secrets in files, also inside archives, and copying text files without them."""

from __future__ import annotations

import codecs
import importlib
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from rigbench.linux.folders import walk
from rigbench.masking.redaction import Secrets, is_number, masked

_BLOCK_BYTES = 2**20
_DEEPEST_ARCHIVE = 4
_COMPRESSORS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}
_NOT_IN_TEXT = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]|\A%PDF")


def holds_secret(file: IO[bytes], secrets: Secrets, depth: int = 0) -> bool:
    file.seek(0)
    head = data = file.read(_BLOCK_BYTES)
    while not secrets.spans(data):
        if not (block := file.read(_BLOCK_BYTES)):
            break
        data = data[-secrets.reach :] + block
    else:
        return True
    # Each library has errors of its own for a damaged archive, which is searched as far as it goes.
    with suppress(Exception):
        for member in _members(file, head) if depth < _DEEPEST_ARCHIVE else ():
            with suppress(Exception), member:
                if holds_secret(member, secrets, depth + 1):
                    return True
    return False


def is_in(path: Path, secrets: Secrets) -> bool:
    with path.open("rb") as file:
        return holds_secret(file, secrets)


def may_hold_secret(folder: Path, secrets: Secrets) -> bool:
    """Also true where some of it cannot be read."""
    for path, status in walk(folder) if secrets else ():
        if isinstance(status, OSError) or secrets.spans(os.fsencode(path.relative_to(folder))):
            return True
        try:
            if stat.S_ISLNK(status.st_mode) and secrets.spans(os.fsencode(os.readlink(path))):
                return True
            if stat.S_ISREG(status.st_mode) and is_in(path, secrets):
                return True
        except OSError:
            return True
    return False


def copy_masked(source: IO[bytes], target: IO[bytes], secrets: Secrets) -> str | None:
    """Copy a text without its secrets; or stop, and say what makes that unsafe."""
    source.seek(0)
    decoder, data = codecs.getincrementaldecoder("utf-8")(), b""
    while (block := source.read(_BLOCK_BYTES)) or data:
        try:
            decoder.decode(block, not block)
        except UnicodeDecodeError:
            return "masking would corrupt it"
        if _NOT_IN_TEXT.search(block):
            return "masking would corrupt it"
        data += block
        spans, safe = secrets.split(data, more_follows=bool(block))
        if any(is_number(data[start:end]) for start, end in spans):
            return "masking would alter its numbers"
        target.write(masked(data[:safe], spans))
        data = data[safe:]
    return None


def mask_tables(folder: Path, secrets: Secrets) -> None:
    """Monitors write readings, which may only look like a secret, and the names of processes."""
    for path in folder.glob("*.csv"):
        heading, newline, rows = path.read_bytes().partition(b"\n")
        if spans := [(a, b) for a, b in secrets.spans(rows) if not is_number(rows[a:b])]:
            path.write_bytes(heading + newline + masked(rows, spans))


def _members(file: IO[bytes], head: bytes) -> Iterator[IO[bytes]]:
    file.seek(0)
    if head.startswith(b"PK\3\4"):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.open, archive.infolist())
    elif head[257:262] == b"ustar":
        with tarfile.open(fileobj=file, mode="r:") as tar:
            yield from filter(None, (tar.extractfile(each) for each in tar if each.isfile()))
    for magic, module in _COMPRESSORS.items():
        if head.startswith(magic):
            yield importlib.import_module(module).open(file)
