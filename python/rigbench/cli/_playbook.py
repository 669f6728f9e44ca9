"""Runs a playbook for a command, and turns what Ansible says into messages and an exit code."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from rigbench.ansible import messages
from rigbench.ansible.playbook import Ending, Event, run_playbook
from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._progress import Bars
from rigbench.cli.main import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED
from rigbench.controller.locking import announcing_start
from rigbench.controller.reporting import write_report
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError, RigbenchError
from rigbench.model.records import HostOutcome
from rigbench.store import layout

FAILURES = ("runner_on_failed", "runner_on_unreachable")
_REMARKS = ("verbose", "warning", "deprecated", "error", "system_warning")
_AGAIN = "Run the same command again."


def exit_after(
    ending: Ending, *, reached_hosts: bool, all_well: bool = True, advice: str = _AGAIN
) -> NoReturn:
    """Exit 0 only if Ansible reached its recap and exited 0, and the caller found `all_well`."""
    if ending.interrupted or ending.exit_code == EXIT_INTERRUPTED:
        raise SystemExit(EXIT_INTERRUPTED)
    if ending.exit_code is None:
        raise RigbenchError(f"ansible-playbook was killed before it had finished. {advice}")
    if not reached_hosts:
        if ending.exit_code == 0:
            raise InputError("no host matched; check the inventory (-i) and --limit")
        raise SystemExit(EXIT_BAD_INPUT)  # Ansible has said what it could not read.
    if not ending.reached_recap:
        raise RigbenchError(f"ansible-playbook stopped before it had finished. {advice}")
    if not ending.exit_code and not all_well:
        raise RigbenchError(f"ansible-playbook left out part of the work. {advice}")
    raise SystemExit(EXIT_FAILED if ending.exit_code else 0)


def with_inventory_of(run: RunFolder, ansible: AnsibleOptions) -> AnsibleOptions:
    stored = run.record()["options"].get("inventory", [])
    usable = all("," in source or Path(source).exists() for source in stored)
    return dataclasses.replace(ansible, inventory=ansible.inventory or (stored if usable else ()))


def play_experiment(
    ansible: AnsibleOptions,
    variables: Mapping[str, Any],
    arguments: Sequence[str] = (),
    *,
    as_json: bool,
    starts_in: Path | None = None,
) -> NoReturn:
    bars = Bars()
    planning = contextlib.ExitStack()
    outcomes: dict[str, HostOutcome] = {}
    events: dict[str, Event] = {}
    current: dict[str, Event] = {}
    problems: list[str] = []

    def on_own_event(event: Event) -> None:
        kind = event["kind"]
        events[kind] = event
        if kind == "run":
            planning.close()
            bars.say(event["text"])
            bars.begin(event["hosts"])
        elif kind == "progress":
            bars.update(event)
        elif kind == "outcome":
            outcomes[event["host"]] = event["outcome"]
            bars.show_status(event["host"], event["outcome"]["status"])
        elif kind == "note":
            bars.say(event["text"])
        elif kind == "output":
            bars.show_output(messages.lines_of(event), err=as_json)
        elif kind == "current":
            current[event["host"]] = event
        elif kind == "plan":
            click.echo(json.dumps(event["plans"]) if as_json else event["text"])

    def on_event(event: Event) -> None:
        text, details = event.get("stdout", ""), event.get("event_data", {})
        if own := messages.parse(text):
            for each in own:
                on_own_event(each)
        elif event["event"] in FAILURES and not ansible.verbose:
            if details["task_action"] != "ansible.builtin.fail":  # The summary shows those.
                problems.append(f"{details['host']}: {message(details['res'])}")
        elif details.get("task_action") == "ansible.builtin.debug" and "res" in details:
            bars.say(f"{details['host']}: {details['res'].get('msg')}")
        elif is_worth_showing(event, ansible):
            bars.say(text.strip())

    try:
        with planning:
            if starts_in:  # Not created here, as Ansible's variables may name another folder.
                planning.enter_context(announcing_start(starts_in, create=False))
            ending = run_playbook(
                ansible, "experiment.yml", arguments, variables, on_event, own_events=True
            )
    finally:
        bars.end()
    if "bad_input" in events:
        raise InputError(events["bad_input"]["message"])
    if "run" not in events:
        for problem in problems:
            click.echo(problem, err=True)
        exit_after(ending, reached_hosts=bool(events))

    run = RunFolder(Path(events["run"]["run"]))
    summary = events.get("summary", {}).get("text")
    if summary is None and "unwritten" not in events and not ending.interrupted:
        try:
            summary = write_report(run)
        except RigbenchError as error:
            problems.append(str(error))
    reported = run.record()["hosts"] if summary else {}
    for host, outcome in outcomes.items():
        if outcome != reported.get(host) and outcome["status"] in ("failed", "unreachable"):
            problems.append(f"{host}: {outcome['message']}")
    if summary is not None:
        doing = [event["text"] for _, event in sorted(current.items())]
        text = "\n".join([summary.rstrip(), *[""] * bool(doing), *doing])
        click.echo(json.dumps(_as_data(run, current)) if as_json else text)
    for problem in problems:
        click.echo(problem, err=True)
    if "cancel" in variables:
        advice = f"Hosts may still be running. Try again: {run.command('cancel')}"
    else:
        advice = f"Hosts that had started go on. Continue with: {run.command('run --resume')}"
    all_well = "summary" in events and outcomes.keys() >= set(events["run"]["hosts"])
    exit_after(ending, reached_hosts=True, all_well=all_well, advice=advice)


def play_on_run(
    purpose: str, run: str, results_dir: str | None, ansible: AnsibleOptions, *, as_json: bool
) -> NoReturn:
    folder = Path(results_dir or "results")
    if purpose == "cancel":
        found = RunFolder.find_to_cancel(run, folder, lambda text: click.echo(text, err=True))
    else:
        found = RunFolder.find(run, folder)
    play_experiment(with_inventory_of(found, ansible), {purpose: str(found.path)}, as_json=as_json)


def results_by_host(
    ansible: AnsibleOptions,
    playbook: str,
    variables: Mapping[str, Any],
    arguments: Sequence[str] = (),
) -> tuple[dict[str, dict[str, Any]], Ending]:
    """Run a playbook of one task. A host on which it failed has only an `error`."""
    results: dict[str, dict[str, Any]] = {}

    def on_event(event: Event) -> None:
        text, details = event.get("stdout", "").strip(), event.get("event_data", {})
        if event["event"] == "runner_on_start":
            results[details["host"]] = {"error": "no answer had come when ansible-playbook ended"}
        elif event["event"] == "runner_on_ok":
            results[details["host"]] = details["res"]
        elif event["event"] in FAILURES:
            results[details["host"]] = {"error": message(details["res"])}
        if is_worth_showing(event, ansible):
            click.echo(text, err=True)

    ending = run_playbook(ansible, playbook, arguments, variables, on_event)
    return dict(sorted(results.items())), ending


def is_worth_showing(event: Event, ansible: AnsibleOptions) -> bool:
    """Ansible's own warnings and errors, except its repeat of a task's failure."""
    text = event.get("stdout", "").strip()
    repeated = "Task failed" in text or "Action failed" in text
    return bool(text) and (ansible.verbose or (event["event"] in _REMARKS and not repeated))


def message(result: Mapping[str, Any]) -> str:
    return str(result.get("msg", "failed")).removeprefix("Task failed: ").strip()


def _as_data(run: RunFolder, current: Mapping[str, Event]) -> dict[str, Any]:
    summary = json.loads((run.path / layout.SUMMARY).read_bytes())
    hosts: dict[str, Any] = run.record()["hosts"]
    for host, outcome in hosts.items():
        if outcome["status"] == "running":
            outcome["current"] = current[host]["current"] if host in current else None
    return {"run": str(run.path), "hosts": hosts, "summary": summary}
