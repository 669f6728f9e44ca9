"""`rigbench cancel`"""

from __future__ import annotations

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, json_option, results_option


@click.command("cancel", cls=AnsibleCommand)
@click.argument("run", default="latest", type=click.Path())
@results_option
@json_option
def command(run: str, results_dir: str | None, as_json: bool, ansible: AnsibleOptions) -> None:
    """Stop a run on every host, and collect what it finished.

    \b
    Examples:
      rigbench cancel
      rigbench cancel results/fcn/latest
    """
    from rigbench.cli._playbook import play_on_run

    play_on_run("cancel", run, results_dir, ansible, as_json=as_json)
