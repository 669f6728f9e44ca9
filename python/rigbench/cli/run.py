"""`rigbench run`"""

from __future__ import annotations

from pathlib import Path
from typing import Any, cast

import click

from rigbench.ansible.settings import AnsibleOptions
from rigbench.cli._ansible import AnsibleCommand, json_option, results_option
from rigbench.cli._pairs import named_values
from rigbench.errors import InputError


@click.command("run", cls=AnsibleCommand)
@click.argument("spec", required=False, type=click.Path())
@click.option("-r", "--repetitions", metavar="N", help="Replace the spec's repetitions.")
@click.option("-t", "--task", metavar="train|infer", help="Only the workloads with this task.")
@click.option("--only", multiple=True, metavar="WORKLOAD", help="Only this workload; repeatable.")
@click.option(
    "--set", "pairs", multiple=True, metavar="NAME=VALUE", help="Change a variable or parameter."
)
@click.option("--python", metavar="PATH", help="An environment on the hosts, in place of `pip:`.")
@click.option(
    "--label", "labels", multiple=True, metavar="NAME=VALUE", help="To find the run by; repeatable."
)
@results_option
@click.option("--dry-run", is_flag=True, help="Print the plan, and contact no host.")
@click.option(
    "--check", is_flag=True, help="Print the plan, and try each host without changing it."
)
@click.option("--detach", is_flag=True, help="Start the hosts and return.")
@click.option("--show-output", is_flag=True, help="Show what the trials print; this flags them.")
@click.option("--resume", metavar="RUN", help="Go on with a run, or with `latest`.")
@click.option("--retry-failed", is_flag=True, help="With --resume, run the failures again.")
@click.option("--amend", is_flag=True, help="With --resume, accept a changed spec or script.")
@click.option("--no-skip", is_flag=True, help="Fail a case on a host that lacks what it requires.")
@json_option
def command(
    *,
    spec: str | None,
    pairs: tuple[str, ...],
    labels: tuple[str, ...],
    results_dir: str | None,
    dry_run: bool,
    check: bool,
    detach: bool,
    show_output: bool,
    resume: str | None,
    retry_failed: bool,
    amend: bool,
    as_json: bool,
    ansible: AnsibleOptions,
    **chosen: Any,
) -> None:
    """Run an experiment on every host, and report it.

    SPEC is a file, or a name from `rigbench list`. Without it, the default experiment runs.

    \b
    Examples:
      rigbench run smoke
      rigbench run fcn.yml -i lab.yml -r 10 --set steps=500
      rigbench run --resume latest --retry-failed
    """
    from rigbench.cli._playbook import play_experiment, with_inventory_of
    from rigbench.controller.planning import Choices, load_experiment
    from rigbench.controller.provenance import checked_labels
    from rigbench.model.records import RunOptions

    if (retry_failed or amend) and not resume:
        flag = "--amend" if amend else "--retry-failed"
        raise InputError(f"{flag} needs the run: add --resume latest, or --resume RUN")
    if show_output and detach:
        raise InputError("--detach leaves before any output comes; follow it with rigbench logs -f")
    chosen["set"] = named_values("--set", pairs, example="steps=100")
    label = checked_labels(named_values("--label", labels, example="pr=123"))
    options = {name: value for name, value in chosen.items() if value}
    # The playbook checks this again; here a mistake is answered without starting Ansible.
    # With no spec and no run named, Ansible's variables may name one.
    folder = Path(results_dir or "results")
    if spec or resume:
        choices = Choices(spec, folder, resume, cast(RunOptions, options), amend=amend)
        *_, resumed = load_experiment(choices)
        if resumed:
            resume, ansible = str(resumed.path), with_inventory_of(resumed, ansible)
            folder = resumed.results_dir
    variables = {
        **options,
        "experiment": spec,
        "results_dir": results_dir,
        "resume": resume,
        "dry_run": dry_run,
        "detach": detach,
        "show_output": show_output,
        "retry_failed": retry_failed,
        "amend": amend,
        "label": label,
    }
    starts_in = None if dry_run or check else folder
    play_experiment(ansible, variables, ["--check"] * check, as_json=as_json, starts_in=starts_in)
