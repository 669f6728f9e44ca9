"""The files beside a spec that go to the hosts: `files`, local `pip` entries, `build` folders."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from rigbench.model.plan import Upload
from rigbench.spec.nodes import quote, suggest


def existing(text: str, folder: Path) -> Path:
    path = os.path.expanduser(text)
    if not os.path.exists(folder / path):
        path = path.replace("\\", "/")
    source = Path(os.path.abspath(folder / path))
    if not os.path.exists(source):
        fix = "paths start at the spec's folder"
        if os.path.isdir(source.parent) and os.access(source.parent, os.R_OK):
            nearest = suggest(source.name, os.listdir(source.parent))
            fix = nearest if nearest.endswith("?") else fix
        raise ValueError(f"{quote(text)} is not found in {source.parent}; {fix}")
    if not (source.is_file() or source.is_dir()) or not os.access(source, os.R_OK):
        raise ValueError(f"{source} is not a readable file or folder")
    return source


def upload(text: str, folder: Path) -> Upload:
    """A path under the spec's folder keeps its place; any other arrives under its last name."""
    source = existing(text, folder)
    inside = source.is_relative_to(folder)
    name = source.relative_to(folder).as_posix() if inside else source.name
    if not name:
        raise ValueError("cannot ship the whole file system; name the files")
    return {"source": str(source), "name": name}


def files(text: str, folder: Path) -> list[Upload]:
    if re.search(r"[*?\[]", text) and not os.path.exists(folder / text):
        matches = sorted(glob.glob(os.path.expanduser(text), root_dir=folder, recursive=True))
        if not matches:
            raise ValueError(f"{quote(text)} matches nothing in {folder}")
        return [upload(match, folder) for match in matches]
    return [upload(text, folder)]
