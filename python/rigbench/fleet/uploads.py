"""Names a spec's files by their content, and packs them for hosts that lack them."""

from __future__ import annotations

import hashlib
import os
import tarfile
from collections.abc import Iterator
from pathlib import Path

from rigbench.errors import InputError
from rigbench.host.runner.uploads import CONTENT
from rigbench.results import layout
from rigbench.results.files import file_digest

_NEVER_SHIPPED = {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


def digest(source: Path) -> str:
    total = hashlib.sha256()
    try:
        for name, path in _members(source, CONTENT, ()):
            content = "" if path.is_dir() else file_digest(path)
            total.update(os.fsencode(f"{name}\0{_mode(path):o}\0{content}\0"))
    except OSError as error:
        raise InputError(f"cannot ship {error.filename}: {error.strerror}") from error
    return total.hexdigest()[:32]


def archive(source: Path, expected: str, folder: Path) -> Path:
    path = folder / expected
    if not path.exists():
        partial = folder / f"{expected}.{os.getpid()}"
        with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as tar:
            for name, member in _members(source, CONTENT, ()):
                tar.add(member, name, recursive=False, filter=_plain)
        if digest(source) != expected:
            raise InputError(f"{source} has changed since the run began; start a new run")
        partial.replace(path)
    return path


def _members(path: Path, name: str, parents: tuple[Path, ...]) -> Iterator[tuple[str, Path]]:
    """Links are followed, because their targets do not exist on the host."""
    if path.is_file():
        yield name, path
    elif path.is_dir() and path.resolve() not in parents:
        yield name, path
        for child in sorted(path.iterdir()):
            if not _is_left_out(child):
                yield from _members(child, f"{name}/{child.name}", (*parents, path.resolve()))


def _is_left_out(path: Path) -> bool:
    """Virtual environments and stored results, too, so that `files: [.]` does what it should."""
    return path.name in _NEVER_SHIPPED or (
        path.is_dir()
        and ((path / "pyvenv.cfg").exists() or any(path.glob(f"*/[0-9]*Z/{layout.HOSTS}")))
    )


def _mode(path: Path) -> int:
    return 0o755 if path.stat().st_mode & 0o100 else 0o644


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
