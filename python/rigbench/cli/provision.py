"""`rigbench provision`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rigbench.cli._ansible import AnsibleCommand, ansible_options

if TYPE_CHECKING:
    from rigbench.fleet.playbook import AnsibleOptions


@click.command("provision", cls=AnsibleCommand)
@click.option(
    "--tags",
    default="provision",
    metavar="TAGS",
    help="Only these of docker, nvidia, pcm, sysstat, msr, governor, ci_runner.",
)
@click.option("--check", is_flag=True, help="Show what would change, and change nothing.")
@ansible_options
def command(tags: str, check: bool, ansible: AnsibleOptions) -> None:
    """Turn Debian or Ubuntu servers into benchmark hosts or CI runners.

    \b
    Examples:
      rigbench provision -i lab.yml -e user=bench -K
      rigbench provision -i lab.yml --tags docker,msr --check
    """
    from rigbench.cli._playing import leave
    from rigbench.fleet.playbook import run_playbook

    hosts = set()

    def show(event: dict[str, Any]) -> None:
        if host := event.get("event_data", {}).get("host"):
            hosts.add(host)
        text = event.get("stdout", "")
        if text and (ansible.verbose or not event["event"].endswith("skipped")):
            click.echo(text.replace("\r", ""))

    arguments = ["--tags", tags, *(["--check", "--diff"] if check else [])]
    leave(run_playbook(ansible, "site.yml", arguments, {}, show), reached_hosts=bool(hosts))
