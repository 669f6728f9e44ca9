"""The patterns of `ignore:`, which mean what they would in a .gitignore."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from rigbench.spec.nodes import quote


class IgnorePatterns:
    """pathspec gives each pattern's expression. Its own verdicts differ from git's after a `!`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._rules = [rule for pattern in patterns if (rule := _rule(pattern))][::-1]

    def leaves_out(self, path: str, is_folder: bool) -> bool:
        """Given that none of the folders above it is left out."""
        for expression, only_folders, ignores in self._rules:
            if (is_folder or not only_folders) and expression.search(path):
                return ignores
        return False

    def leaves_out_all(self, path: str, is_folder: bool) -> bool:
        """By its own name, or by a folder's above it."""
        above = any(self.leaves_out(str(each), True) for each in PurePosixPath(path).parents[:-1])
        return above or (path != "." and self.leaves_out(path, is_folder))


def _rule(pattern: str) -> tuple[re.Pattern[str], bool, bool] | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    # A last step of our own makes the expression match a path, and nothing beneath it.
    stem = re.sub(r"^(!?)\./", r"\1/", pattern.removesuffix("/"))
    sign, stem = ("!", stem[1:]) if stem.startswith("!") else ("", stem)
    if not stem.strip("/") or pattern.startswith("#"):
        return None
    stem = re.sub(r"(^|/)\*\*$", r"\1**/*", stem if "/" in stem else f"**/{stem}")
    try:
        text, _ = GitIgnoreSpecPattern.pattern_to_regex(f"/{stem.removeprefix('/')}/END")
        expression = text and re.compile(text[: text.rindex("/END")] + r"\Z", re.DOTALL)
    except (ValueError, re.error):
        expression = None
    if not expression:
        raise ValueError(f"{quote(pattern)} is not a pattern; write it as in a .gitignore")
    return expression, pattern.endswith("/"), not sign
