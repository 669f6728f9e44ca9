"""`rigbench logs`"""

from __future__ import annotations

import fnmatch
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigbench.ansible import settings
from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, results_option

if TYPE_CHECKING:
    from rigbench.controller.runs import RunFolder


@click.command("logs", cls=AnsibleCommand)
@click.argument("run", default="latest", type=click.Path())
@click.option("-f", "--follow", is_flag=True, help="Go on from trial to trial until the run ends.")
@results_option
def command(run: str, follow: bool, results_dir: str | None, ansible: AnsibleOptions) -> None:
    """Show the output of each host's running trial, or else of its last one.

    Watching disturbs a host a little, so a watched trial is flagged. Ctrl-C ends only the watching.

    \b
    Examples:
      rigbench logs
      rigbench logs -f -l gpu01
    """
    from rigbench.controller.locking import await_starts
    from rigbench.controller.runs import RunFolder
    from rigbench.controller.watching import may_be_running

    folder = Path(results_dir or "results")
    # A run that is being planned is the latest, and one being resumed has no running host yet.
    is_starting = follow and await_starts(folder, _say)
    found = RunFolder.find(run, folder)
    record = found.record()
    hosts = _named(list(record["hosts"]), ansible)
    if hosts is None or is_starting or any(may_be_running(record, host) for host in hosts):
        _ask_hosts(found, ansible, follow=follow)
    else:
        if follow:
            _say(f"Nothing is running in {found.path}, so this is its last output.")
        _show_collected(found, hosts)


def _named(hosts: list[str], ansible: AnsibleOptions) -> list[str] | None:
    """The hosts of --limit, or None if it takes the inventory to tell."""
    if not ansible.limit:
        return hosts
    matches = [fnmatch.filter(hosts, word.strip()) for word in ansible.limit.split(",")]
    return [host for host in hosts if any(host in m for m in matches)] if all(matches) else None


def _show_collected(run: RunFolder, hosts: list[str]) -> None:
    from rigbench.cli._progress import print_lines
    from rigbench.controller.output_view import OutputView
    from rigbench.controller.watching import Watcher

    for host in hosts:
        view = OutputView(host, len(hosts) > 1, print_lines)
        Watcher(run.host_folder(host), view, follow=False).finish_logs(_say)


def _say(text: str) -> None:
    click.echo(text, err=True)


def _ask_hosts(run: RunFolder, ansible: AnsibleOptions, *, follow: bool) -> None:
    import signal

    from rigbench.ansible import messages
    from rigbench.ansible.playbook import Event, run_playbook
    from rigbench.cli import _playbook
    from rigbench.cli._progress import print_lines
    from rigbench.controller.watching import WARNING, may_be_running
    from rigbench.errors import InputError, RigbenchError

    record, answered = run.record(), set()
    closed: list[BrokenPipeError] = []

    def show(lines: list[str]) -> None:
        try:
            print_lines(lines)
        except BrokenPipeError as error:
            closed.append(error)
            signal.raise_signal(signal.SIGINT)

    def on_event(event: Event) -> None:
        own, details = messages.parse(event.get("stdout", "")), event.get("event_data", {})
        for each in own if not closed else ():
            if each["kind"] == "output":
                show(messages.lines_of(each))
            elif each["kind"] == "note":
                _say(each["text"])
        if event["event"] in ("runner_on_ok", *_playbook.FAILURES):
            answered.add(details["host"])
        if event["event"] in _playbook.FAILURES:
            _say(f"{details['host']}: {_playbook.message(details['res'])}")
        elif not own and not closed and _playbook.is_worth_showing(event, ansible):
            _say(event["stdout"].strip())

    if any(may_be_running(record, host) for host in record["hosts"]):
        _say(WARNING)
    journals = record["options"].get("journals", {})
    variables = {
        "logs_run": str(run.path),
        "logs_hosts": list(record["hosts"]),
        "logs_become": [host for host, journal in journals.items() if journal["become"]],
        "logs_follow": follow,
    }
    # A host that waited for a fork would be shown only when another had finished.
    forks = max(min(len(record["hosts"]), settings.FORKS), settings.forks())
    ending = run_playbook(
        _playbook.with_inventory_of(run, ansible),
        "logs.yml",
        [f"--forks={forks}"] * follow,
        variables,
        on_event,
        own_events=True,
    )
    if closed:
        raise closed[0]
    if ending.reached_recap and not ending.interrupted:
        hosts = ", ".join(record["hosts"])
        if not answered:
            raise InputError(f"no host matched; this run has {hosts}. Check -i and --limit.")
        lost = [h for h in record["hosts"] if h not in answered and may_be_running(record, h)]
        if lost and not ansible.limit:
            raise RigbenchError(f"the inventory lacks {', '.join(lost)}; give the run's with -i")
    _playbook.exit_after(ending, reached_hosts=bool(answered))
