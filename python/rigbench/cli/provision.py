"""`rigbench provision`"""

from __future__ import annotations

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand
from rigbench.errors import InputError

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
def command(tags: str, check: bool, ansible: AnsibleOptions) -> None:
    """Turn Debian or Ubuntu servers into benchmark hosts or CI runners.

    \b
    Examples:
      rigbench provision -i lab.yml -e user=bench -K
      rigbench provision -i lab.yml --tags docker,msr --check
    """
    from rigbench.ansible.playbook import Event, run_playbook
    from rigbench.cli._playbook import exit_after

    for tag in map(str.strip, tags.split(",")):
        # Ansible would ignore it silently.
        if tag and tag not in (*_TAGS, *_OTHER_TAGS, *_ANSIBLES_TAGS):
            raise InputError(f"--tags {tag}: there is no such tag; choose from {', '.join(_TAGS)}")
    hosts = set()

    def show(event: Event) -> None:
        if host := event.get("event_data", {}).get("host"):
            hosts.add(host)
        text = event.get("stdout", "")
        if text and (ansible.verbose or not event["event"].endswith("skipped")):
            click.echo(text.replace("\r", ""))

    arguments = ["--tags", tags, *(["--check", "--diff"] if check else [])]
    exit_after(run_playbook(ansible, "site.yml", arguments, {}, show), reached_hosts=bool(hosts))
