"""`rigbench env`"""

from __future__ import annotations

import shlex

import click


@click.command("env")
def command() -> None:
    """Print the shell lines that let your own playbooks use rigbench's roles and modules.

    \b
    Example:
      eval "$(rigbench env)"
    """
    from rigbench.fleet.settings import search_paths

    for variable, value in search_paths().items():
        click.echo(f"export {variable}={shlex.quote(value)}")
