"""`rigbench provision`"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from rigbench.cli._ansible import AnsibleCommand, ansible_options
from rigbench.errors import InputError

if TYPE_CHECKING:
    from rigbench.ansible.playbook import AnsibleOptions

_TAGS = ("venv", "docker", "nvidia", "pcm", "sysstat", "msr", "governor", "ci_runner")
_OTHER_TAGS = ("provision", "nvidia_driver", "nvidia_runtime", "experiment")
_ANSIBLES_TAGS = ("all", "always", "never", "tagged", "untagged")


@click.command("provision", cls=AnsibleCommand)
@click.option(
    "--tags",
    default="provision",
    metavar="TAGS",
    help=f"Only these of {', '.join(_TAGS)}.",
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
    from rigbench.ansible.playbook import run_playbook
    from rigbench.cli._playbook import leave

    for tag in map(str.strip, tags.split(",")):
        # Ansible would pass over it in silence.
        if tag and tag not in (*_TAGS, *_OTHER_TAGS, *_ANSIBLES_TAGS):
            raise InputError(f"--tags {tag}: there is no such tag; choose from {', '.join(_TAGS)}")
    hosts = set()

    def show(event: dict[str, Any]) -> None:
        if host := event.get("event_data", {}).get("host"):
            hosts.add(host)
        text = event.get("stdout", "")
        if text and (ansible.verbose or not event["event"].endswith("skipped")):
            click.echo(text.replace("\r", ""))

    arguments = ["--tags", tags, *(["--check", "--diff"] if check else [])]
    leave(run_playbook(ansible, "site.yml", arguments, {}, show), reached_hosts=bool(hosts))
