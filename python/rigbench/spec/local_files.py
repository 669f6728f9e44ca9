"""The files beside a spec that go to the hosts: `files`, local `pip` entries, `build` folders."""

from __future__ import annotations

import glob
import os
import re
from pathlib import Path

from rigbench.model.plan import Upload
from rigbench.spec.nodes import quote, suggest

_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip")
_PINNED = re.compile(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?(==[0-9]+(\.[0-9]+)*)?", re.ASCII)
_OPTIONS_WITH_FILES = ("-r", "--requirement", "-c", "--constraint")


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


def pip_arguments(text: str, folder: Path) -> list[str | Upload]:
    """One entry of `pip:` as arguments of `pip install`."""
    if text.startswith("-"):
        option, *values = re.split(r"\s*=\s*|\s+", text, maxsplit=1)
        if option in ("-e", "--editable"):
            raise ValueError("a host gets a copy, which cannot be editable; give the path alone")
        if values and "://" not in values[0] and option in _OPTIONS_WITH_FILES:
            return [option, upload(values[0], folder)]
        return [option, *values]
    if re.match(r"[\w+]+://", text):
        return [text]
    if not re.search(r"[@;]", text) or text.startswith((".", "/", "~")):
        if text.endswith(".txt"):
            return ["-r", upload(text, folder)]
        if text.startswith((".", "~")) or "/" in text or text.endswith(_ARCHIVES):
            if text.endswith("]") and not os.path.exists(folder / text):
                raise ValueError("a local path takes no [extras]; list those packages beside it")
            return [upload(text, folder)]
    if not _PINNED.fullmatch(text):
        from packaging.requirements import InvalidRequirement, Requirement  # Slow to import.

        try:
            Requirement(text)
        except InvalidRequirement:
            raise ValueError(
                f"{quote(text)} is not a requirement; write one an entry, "
                "as in [torch==2.13.0, 'numpy>=1.26,<3', ./my_package]"
            ) from None
    return [text]
