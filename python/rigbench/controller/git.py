"""Running git on the controller."""

from __future__ import annotations

from pathlib import Path

from rigbench.linux import programs


def git(folder: Path, *arguments: str) -> str:
    """Its output. Raises ProgramFailed."""
    return programs.run("git", "-C", str(folder), *arguments)
