"""`rigbench env`"""

from __future__ import annotations

import shlex

import click

from rigbench.ansible.settings import search_paths


@click.command("env")
def command() -> None:
    """Print the shell lines that let your own playbooks use rigbench by short names.

    Full names, such as rigbench.lab.measure, need no such step.

    \b
    Example:
      eval "$(rigbench env)"
    """
    for variable, value in search_paths().items():
        click.echo(f"export {variable}={shlex.quote(value)}")
