"""Runs a playbook for a command, and turns what Ansible says into messages and an exit code."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from rigbench.cli._watching import Bars
from rigbench.cli.main import EXIT_BAD_INPUT, EXIT_FAILED, EXIT_INTERRUPTED
from rigbench.errors import InputError
from rigbench.fleet import events
from rigbench.fleet.playbook import AnsibleOptions, Ending, Event, run_playbook
from rigbench.fleet.runs import RunFolder
from rigbench.results import layout

_FAILURES = ("runner_on_failed", "runner_on_unreachable")
_REMARKS = ("verbose", "warning", "deprecated", "error", "system_warning")
_NO_HOSTS = "no host matched; check the inventory (-i) and --limit"


def leave(ending: Ending, *, reached_hosts: bool) -> NoReturn:
    if ending.interrupted:
        raise SystemExit(EXIT_INTERRUPTED)
    if not reached_hosts:
        if ending.exit_code == 0:
            raise InputError(_NO_HOSTS)
        raise SystemExit(EXIT_BAD_INPUT)  # Ansible has said what it could not read.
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
) -> NoReturn:
    bars = Bars()
    told: dict[str, Event] = {}
    problems: list[str] = []

    def on_own_event(event: Event) -> None:
        kind = event["kind"]
        told[kind] = event
        if kind == "run":
            bars.say(event["text"])
            bars.begin(event["hosts"])
        elif kind == "progress":
            bars.update(event)
        elif kind == "outcome":
            bars.settle(event["host"], event["status"])
        elif kind == "note":
            bars.say(event["text"])
        elif kind == "plan":
            click.echo(json.dumps(event["plans"]) if as_json else event["text"])

    def on_event(event: Event) -> None:
        text, details = event.get("stdout", ""), event.get("event_data", {})
        if own := events.parse(text):
            on_own_event(own)
        elif event["event"] in _FAILURES and not ansible.verbose:
            if details["task_action"] != "ansible.builtin.fail":  # The summary has told of those.
                problems.append(f"{details['host']}: {_message(details['res'])}")
        elif details.get("task_action") == "ansible.builtin.debug" and "res" in details:
            bars.say(f"{details['host']}: {details['res'].get('msg')}")
        elif _is_worth_showing(event, ansible):
            bars.say(text.strip())

    try:
        ending = run_playbook(
            ansible, "playbooks/experiment.yml", arguments, variables, on_event, own_events=True
        )
    finally:
        bars.end()
    if "bad_input" in told:
        raise InputError(told["bad_input"]["message"])
    for problem in problems:
        click.echo(problem, err=True)
    if "summary" in told and as_json:
        click.echo(json.dumps(_as_data(RunFolder(Path(told["run"]["run"])))))
    elif "summary" in told:
        click.echo(told["summary"]["text"].rstrip())
    leave(ending, reached_hosts=bool(told))


def visit_run(
    purpose: str, run: str, results_dir: str | None, ansible: AnsibleOptions, *, as_json: bool
) -> NoReturn:
    found = RunFolder.find(run, Path(results_dir or "results"))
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
        if event["event"] == "runner_on_ok":
            results[details["host"]] = details["res"]
        elif event["event"] in _FAILURES:
            results[details["host"]] = {"error": _message(details["res"])}
        if _is_worth_showing(event, ansible):
            click.echo(text, err=True)

    ending = run_playbook(ansible, playbook, arguments, variables, on_event)
    return dict(sorted(results.items())), ending


def _is_worth_showing(event: Event, ansible: AnsibleOptions) -> bool:
    """Ansible's own warnings and errors, except its second telling of a task's failure."""
    text = event.get("stdout", "").strip()
    repeated = "Task failed" in text or "Action failed" in text
    return bool(text) and (ansible.verbose or (event["event"] in _REMARKS and not repeated))


def _message(result: Mapping[str, Any]) -> str:
    return str(result.get("msg", "failed")).removeprefix("Task failed: ").strip()


def _as_data(run: RunFolder) -> dict[str, Any]:
    summary = json.loads((run.path / layout.SUMMARY).read_bytes())
    return {"run": str(run.path), "hosts": run.record()["hosts"], "summary": summary}
