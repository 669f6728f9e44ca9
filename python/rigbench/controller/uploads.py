"""Names a spec's files by their content, and packs them for hosts that lack them."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tarfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from rigbench.agent.shipped_files import CONTENT
from rigbench.errors import InputError
from rigbench.store import layout
from rigbench.store.files import file_digest

# By each member's name in the archive: its mode and the digest of its content.
Listing = dict[str, str]

_NEVER_SHIPPED = {".git", ".hg", "__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}


def list_files(
    source: Path, left_out: Collection[str] = (), is_ignored: Callable[[Path], bool] | None = None
) -> Listing:
    """`left_out` has real paths."""

    def is_shipped(path: Path, real: str) -> bool:
        is_left_out = real in left_out or (is_ignored and is_ignored(path))
        return not is_left_out and not _is_never_shipped(path)

    try:
        return {name: _state(path) for name, path in _members(source, CONTENT, (), is_shipped)}
    except OSError as error:
        raise InputError(f"cannot ship {error.filename}: {error.strerror}") from error


def digest(listing: Listing) -> str:
    text = "".join(f"{name}\0{state}\0" for name, state in listing.items())
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:32]


def changes(source: Path, then: Listing, now: Listing) -> Iterator[str]:
    for name in {**then, **now}:
        if then.get(name) != now.get(name):
            what = "is new" if name not in then else "has changed" if name in now else "is gone"
            yield f"{_path(source, name)} {what}"


def pack(source: Path, listing: Listing, tar: tarfile.TarFile) -> None:
    """Packs what was listed, so a file that has appeared since does no harm."""
    tar.dereference = True
    for name, state in listing.items():
        try:
            tar.add(_path(source, name), name, recursive=False, filter=_plain)
        finally:
            _require_state(_path(source, name), state)


def files_of(source: Path, listing: Listing) -> Iterator[Path]:
    """Without the folders."""
    return (_path(source, name) for name, state in listing.items() if not state.endswith("\0"))


def _require_state(path: Path, expected: str) -> None:
    with contextlib.suppress(OSError):
        if _state(path) == expected:
            return
    raise InputError(
        f"{path} changed while it was being shipped. Resume with --amend when nothing writes to "
        "it, or leave it out with `ignore:`."
    )


def _path(source: Path, name: str) -> Path:
    return source / Path(name).relative_to(CONTENT)


def _members(
    path: Path, name: str, parents: tuple[Path, ...], is_shipped: Callable[[Path, str], bool]
) -> Iterator[tuple[str, Path]]:
    """Links are followed, because their targets do not exist on the host."""
    if path.is_file():
        yield name, path
    elif path.is_dir() and (real := path.resolve()) not in parents:
        yield name, path
        for child in sorted(path.iterdir()):
            place = os.path.realpath(child) if child.is_symlink() else str(real / child.name)
            if is_shipped(child, place):
                yield from _members(child, f"{name}/{child.name}", (*parents, real), is_shipped)


def _is_never_shipped(path: Path) -> bool:
    """Caches, virtual environments and stored results, which `files: [.]` would else take."""
    return path.name in _NEVER_SHIPPED or (
        path.is_dir()
        and ((path / "pyvenv.cfg").exists() or any(path.glob(f"*/[0-9]*Z/{layout.HOSTS}")))
    )


def _state(path: Path) -> str:
    mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
    return f"{mode:o}\0{'' if path.is_dir() else file_digest(path)}"


def _plain(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
