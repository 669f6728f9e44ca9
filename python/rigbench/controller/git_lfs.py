"""Puts the real content in the place of Git LFS pointers."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rigbench.controller.git import git_or_none
from rigbench.controller.git_objects import FILE, PROGRAM, Entry, small_files
from rigbench.controller.repositories import TRANSFER_S, Local, Remote, Repository
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.masking.logins import git_environment, without_logins
from rigbench.spec.parameters import TRUE_WORDS
from rigbench.text import listed

_SIZES = range(100, 1024)  # Of a pointer.
_POINTER = re.compile(
    rb"\s*version https?://(?:git-lfs\.github\.com|hawser\.github\.com|git-media\.io)/\S+\s+"
    rb"(?:ext-.*\s+)*oid sha256:([0-9a-f]{64})\s+size (\d+)\s*"
)
_SKIP = "GIT_LFS_SKIP_SMUDGE"
_AT_ONCE = 8


def is_pointer(file: str) -> bool:
    """As a clone made without git-lfs has in place of the content."""
    with contextlib.suppress(OSError):
        return os.path.getsize(file) in _SIZES and bool(_POINTER.fullmatch(Path(file).read_bytes()))
    return False


def fill_in(repository: Repository, commit: str, entries: dict[str, Entry]) -> list[str]:
    """Changes `entries`. Returns the paths that stay pointers, as the user may ask."""
    small = {p: e for p, e in entries.items() if e.mode in (FILE, PROGRAM) and e.size in _SIZES}
    pointers = {
        path: found
        for path, content in small_files(repository, small)
        if (found := _POINTER.fullmatch(content))
    }
    if not pointers:
        return []
    origin, settings = repository.origin(), repository.settings()
    stores = [origin.git_dir / "lfs"] if origin else []
    if origin and (folder := Path(origin.name.removeprefix("file://"))).is_absolute():
        stores += [folder / "lfs", folder / ".git/lfs"]
    if isinstance(repository, Local):
        stores.append(repository.common_dir / settings.get("lfs.storage", "lfs"))

    def lacking() -> list[str]:
        for path, pointer in list(pointers.items()):
            oid, size = pointer[1].decode(), int(pointer[2])
            for file in (store / "objects" / oid[:2] / oid[2:4] / oid for store in stores):
                if os.path.isfile(file) and file.stat().st_size == size:
                    entries[path] = Entry(entries[path].mode, oid, size, str(file))
                    del pointers[path]
                    break
        return list(pointers)

    if not lacking() or os.environ.get(_SKIP, "").lower() in ("1", *TRUE_WORDS):
        return list(pointers)
    why = "the repository has no remote to fetch it from"
    if origin:
        server = repository.settings("--blob", f"{commit}:.lfsconfig") | settings
        why = _download(origin, server.get("lfs.url"), {each[0] for each in pointers.values()})
    if paths := lacking():
        raise InputError(
            f"Git LFS holds the content of {listed(paths)}, and the controller lacks it: {why}. "
            f"Get it with `git lfs fetch`, or set {_SKIP}=1 to ship the pointers"
        )
    return []


def _download(origin: Remote, server: str | None, pointers: set[bytes]) -> str:
    """Into the cache. Returns what went wrong."""
    if git_or_none(Path("/"), "lfs", "version") is None:
        return "git-lfs is not installed"
    settings = [f"remote.origin.url={origin.name}", "lfs.storage=lfs", "lfs.transfer.maxretries=2"]
    settings += ["lfs.fetchinclude=", "lfs.fetchexclude="]
    settings += [f"lfs.url={without_logins(server)}"] if server else []
    options = [word for setting in settings for word in ("-c", setting)]
    env = git_environment([server or "", *origin.urls])
    failures: list[str] = []

    def download(pointer: bytes) -> None:
        try:
            if not failures:
                how = {"env": env, "timeout_s": TRANSFER_S, "stdout": subprocess.DEVNULL}
                origin.git(*options, "lfs", "smudge", stdin=os.fsdecode(pointer), **how)
        except ProgramFailed as error:
            failures.append(re.sub(r"^.*Smudge error: | Errors logged to .*", "", str(error)))

    with origin.cache(), ThreadPoolExecutor(_AT_ONCE) as pool:
        list(pool.map(download, pointers))
    return failures[0] if failures else f"{origin.name} did not give it"
