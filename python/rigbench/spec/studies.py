"""The studies that ship with rigbench, and how a name on the command line finds its spec."""

from __future__ import annotations

import os
from pathlib import Path

from rigbench.errors import InputError
from rigbench.paths import project_root
from rigbench.spec.nodes import suggest

_SUFFIXES = (".yml", ".yaml", ".json")


def shipped_studies() -> dict[str, Path]:
    return {path.stem: path for path in sorted((project_root() / "experiments").glob("*.yml"))}


def find_study(name: str) -> Path | None:
    return shipped_studies().get(name.lower().replace("-", "_"))


def find_spec(name_or_path: str | os.PathLike[str] | None) -> Path:
    """A file of that name, else the shipped study, else a file with a spec's suffix added."""
    text = os.fspath(name_or_path) if name_or_path else ""
    path = Path(os.path.expanduser(text))
    if text and os.path.isfile(path):
        return path.absolute()
    # A study's path in a checkout works from any folder, and in an installed rigbench.
    in_checkout = path.parts[:-1] == ("experiments",) and path.suffix == ".yml"
    if study := find_study(path.stem if in_checkout else text or "default"):
        return study
    for suffix in _SUFFIXES:
        if os.path.isfile(candidate := f"{path}{suffix}"):
            return Path(candidate).absolute()
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; name a spec file")
    known = list(shipped_studies())
    if os.path.isdir(path.parent) and os.access(path.parent, os.R_OK):
        known += [str(each) for each in path.parent.iterdir() if each.suffix in _SUFFIXES]
    raise InputError(f"no spec file or study is named {text!r}; {suggest(text, known)}")
