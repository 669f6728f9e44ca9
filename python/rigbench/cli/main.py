"""The `rigbench` command: finds a subcommand, and turns errors into exit codes."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any

import click

from rigbench._version import __version__
from rigbench.errors import InputError, RigbenchError

EXIT_FAILED = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130

COMMANDS = (
    "run",
    "measure",
    "list",
    "init",
    "status",
    "logs",
    "cancel",
    "runs",
    "report",
    "plot",
    "table",
    "compare",
    "history",
    "accept",
    "export",
    "parse",
    "doctor",
    "provision",
    "clean",
    "env",
    "schema",
)


class _Commands(click.Group):
    """Imports only the command that was asked for, so that `measure` starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"rigbench.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has left.
        except (RigbenchError, OSError) as error:
            click.echo(f"rigbench: {error}", err=True)
            _drop_unwritable_output()
            ctx.exit(EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILED)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)


def _drop_unwritable_output() -> None:
    """Python would retry the write at exit, and then exit 120 with a message of its own."""
    try:
        click.echo(nl=False)
    except OSError:
        with contextlib.suppress(OSError):
            sys.stdout.close()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rigbench")
def main() -> None:
    """Measure the time and energy of training and inference, on one machine or a fleet.

    \b
    Examples:
      rigbench run smoke
      rigbench measure -r 5 -- python train.py
    """
