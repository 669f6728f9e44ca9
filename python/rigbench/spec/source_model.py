"""The keys under `source` and `ignore`."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Annotated

from rigbench.model.plan import Source
from rigbench.spec import units
from rigbench.spec.fields import Keys, ListOf, Record, Value, key
from rigbench.spec.ignore_patterns import IgnorePatterns
from rigbench.spec.local_files import existing
from rigbench.spec.nodes import Node, quote

_check_rev = units.matching(r"[^\x00-\x1f\x7f]{1,1000}", "a commit, tag or branch")


class WrittenSource(Source):
    """Before the controller has read the repository. `git` may still hold a login."""

    place: str  # In the spec, for messages.


def is_path(location: str) -> bool:
    """As git decides it: a colon before any slash makes a URL, as in host:path."""
    return not re.match(r"[^/]+:", location)


def _location(text: str, folder: Path) -> str:
    if is_path(text) or os.path.exists(folder / text):
        return str(existing(text, folder))
    if text.startswith("-") or not text.isprintable():
        raise ValueError(f"expected a repository's URL or path, not {quote(text)}")
    return re.sub(r"^git\+(?=https?:|file:)", "", text)  # As pip spells it.


class _NeverEmpty(Value):
    """An unset variable in a pipeline would else have HEAD judged against itself."""

    def is_empty(self, node: Node) -> bool:
        return False


class SourceKeys(Keys):
    git: Annotated[str, Value(_location, local=True)] = key(
        "A repository's URL or path, read on the controller.", ...
    )
    rev: Annotated[str, _NeverEmpty(_check_rev)] = key("A commit, tag or branch.", "HEAD")

    def planned(self) -> Source:
        return {"git": self.git, "rev": self.rev}


def _patterns(text: str) -> list[str]:
    lines = [line.strip() for line in text.splitlines()]
    for line in lines:
        if line.removeprefix("!").startswith(("../", "~/")):
            raise ValueError(
                f"{quote(line)} can match nothing; patterns start at the working directory, "
                "where a path such as ../net/out arrives as net/out"
            )
    IgnorePatterns(lines)
    return [line for line in lines if line and not line.startswith("#")]


GitSource = Annotated[SourceKeys, Record()]
Ignored = Annotated[list[Annotated[str, Value(_patterns)]], ListOf(unique=False)]
