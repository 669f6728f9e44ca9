"""What a run is found by later: its labels, and the commit of the spec's folder."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from rigbench.controller.git import git
from rigbench.errors import InputError
from rigbench.linux.programs import ProgramFailed
from rigbench.masking.logins import without_logins
from rigbench.model.records import Checkout
from rigbench.paths import PACKAGE

_LONGEST_LABEL = 1000


def labels_of_variable(given: object) -> Mapping[str, object]:
    """A map, NAME=VALUE, or a list of those.

    Bare text is the label `label`, since `-e label=nightly` may be meant for a spec's templates.
    """
    if isinstance(given, Mapping):
        return given
    items = given if isinstance(given, list) else [] if given in (None, "") else [given]
    return dict(
        (text if "=" in text else f"label={text}").split("=", 1) for text in map(str, items)
    )


def checked_labels(given: Mapping[str, object]) -> dict[str, str]:
    labels = {}
    for name, value in given.items():
        if not re.fullmatch(r"\w[\w.-]{0,99}", str(name)):
            raise InputError(
                f"the label {name!r} needs a name of up to 100 letters, digits and _ . -"
            )
        if not isinstance(value, (str, int, float)):
            raise InputError(f"the label {name} needs one value, as in {name}=text")
        text = str(value).lower() if isinstance(value, bool) else str(value)
        if len(text) > _LONGEST_LABEL:
            raise InputError(f"the label {name} is over {_LONGEST_LABEL:,} characters; shorten it")
        labels[str(name)] = without_logins(text)
    return labels


def checkout(spec_file: Path) -> Checkout | None:
    """None outside a repository, before its first commit, or without git."""
    folder = spec_file.parent
    if folder.is_relative_to(PACKAGE):  # An installed study, in a venv inside someone's project.
        return None
    try:
        status = git(folder, "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno")
        is_tracked = git(folder, "--literal-pathspecs", "ls-files", "--", spec_file.name)
    except ProgramFailed:
        return None
    lines = status.splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# branch."))
    commit, branch = headers["branch.oid"], headers["branch.head"]
    if commit == "(initial)":
        return None
    return {
        "commit": commit,
        "branch": None if branch == "(detached)" else branch,
        "dirty": not is_tracked or any(not line.startswith("#") for line in lines),
    }
