"""Finds the files that git ignores among those that are about to be shipped."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from rigbench.controller.git import git_or_none
from rigbench.paths import PACKAGE


def ignored_by_git(files: Iterable[str]) -> Iterator[str]:
    """Outside a repository, or without git, only a `.env` counts."""

    @functools.cache
    def top_of(folder: str) -> str | None:
        if os.path.exists(os.path.join(folder, ".git")):
            return folder
        # An installed study may lie in a venv that someone's project ignores.
        is_last = folder in (os.path.dirname(folder), str(PACKAGE))
        return None if is_last else top_of(os.path.dirname(folder))

    real = functools.cache(os.path.realpath)
    by_top: dict[str | None, dict[str, str]] = {}
    for file in files:
        folder, name = os.path.split(file)
        top = top_of(real(folder))
        by_top.setdefault(top, {})[os.path.join(real(folder), name)] = file
    for top, paths in by_top.items():
        tracked = git_or_none(Path(top), "ls-files", "-z") if top else None
        if top is None or tracked is None:
            yield from (file for file in paths.values() if os.path.basename(file) == ".env")
            continue
        # With the index, check-ignore takes time by the square of the number of files.
        others = paths.keys() - {os.path.join(top, name) for name in tracked.split("\0")}
        asked = ("check-ignore", "--no-index", "-z", "--stdin")
        found = git_or_none(Path(top), *asked, stdin="\0".join(others)) if others else None
        yield from (paths[path] for path in sorted((found or "").split("\0")) if path in paths)
