"""`rigbench init`"""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from rigbench.errors import InputError


@click.command("init")
@click.argument("name", required=False)
@click.option(
    "-o",
    "--output",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=".",
    help="The folder to write in. Default: the current one.",
)
def command(name: str | None, folder: Path) -> None:
    """Write a starter spec, or copy the study NAME and its files for editing.

    No file is ever overwritten.

    \b
    Examples:
      rigbench init
      rigbench init frameworks -o my-study
    """
    from rigbench.spec.copying import STARTER, copy_spec
    from rigbench.spec.nodes import suggest
    from rigbench.spec.studies import find_study, shipped_studies

    spec = STARTER if name is None else find_study(name)
    if spec is None:
        raise InputError(f"no study is named {name!r}; {suggest(name or '', shipped_studies())}")
    target = folder / ("experiment.yml" if name is None else spec.name)
    written = copy_spec(spec, target)
    for path in written:
        click.echo(f"wrote {path}")
    if not written:
        click.echo(f"{target} is already there, unchanged")
    click.echo(f"Edit it, then: rigbench run {shlex.quote(str(target))}")
