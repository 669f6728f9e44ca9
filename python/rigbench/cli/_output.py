"""Where a command's result goes: a file, or standard output."""

from __future__ import annotations

from pathlib import Path

import click

from rigbench.errors import InputError


def write(name: str | Path, content: str | bytes) -> None:
    """A name of - is standard output."""
    if name == "-":
        click.echo(content, nl=False)
        return
    try:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        # In place, since CI services hand out files that they already hold open.
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"cannot write {name}: {error.strerror}") from error
