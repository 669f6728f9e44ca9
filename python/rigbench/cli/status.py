"""`rigbench status`"""

from __future__ import annotations

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, json_option, results_option


@click.command("status", cls=AnsibleCommand)
@click.argument("run", default="latest", type=click.Path())
@results_option
@json_option
def command(run: str, results_dir: str | None, as_json: bool, ansible: AnsibleOptions) -> None:
    """Say what each host is running and for how long, and collect what has finished.

    Asking a host during a trial disturbs it a little, so that trial is flagged.

    \b
    Examples:
      rigbench status
      rigbench status results/fcn/latest
    """
    from rigbench.cli._playbook import play_on_run

    play_on_run("status", run, results_dir, ansible, as_json=as_json)
