"""A run's first step, on the controller alone: check the spec, and create or reopen the folder."""

from __future__ import annotations

import os
import platform
import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from rigbench._version import __version__
from rigbench.errors import InputError
from rigbench.experiment import Experiment, describe, find_spec, load
from rigbench.fleet import secrets, uploads
from rigbench.fleet.resuming import require_unchanged
from rigbench.fleet.runs import RunFolder
from rigbench.host.plan import Plan
from rigbench.host.runner.uploads import plan_uploads
from rigbench.results import layout
from rigbench.results.files import utc_now

Hosts = Mapping[str, Mapping[str, Any]]  # Each host's inventory variables.


@dataclass
class Choices:
    """What the command line or the playbook's variables chose."""

    spec: str | None = None
    results_dir: Path = Path("results")
    resume: str | None = None
    # repetitions, task, only, set, no_skip: only those given.
    options: dict[str, Any] = field(default_factory=dict)


@dataclass
class Planned:
    spec_file: Path
    experiment: Experiment
    options: dict[str, Any]
    plans: dict[str, Plan]
    resumed: RunFolder | None

    def describe(self) -> str:
        hosts_by_text: dict[str, list[str]] = {}
        for host, plan in self.plans.items():
            hosts_by_text.setdefault(describe(plan), []).append(host)
        return "\n\n".join(
            f"On {', '.join(hosts)}\n{text}" for text, hosts in hosts_by_text.items()
        )


def load_experiment(choices: Choices) -> tuple[Path, Experiment, dict[str, Any], RunFolder | None]:
    """All that can be checked without an inventory."""
    resumed, options = None, choices.options
    spec_file = find_spec(choices.spec)
    if choices.resume:
        name = _load(spec_file, options).name if choices.spec else None
        resumed = RunFolder.find(choices.resume, choices.results_dir, name)
        record = resumed.record()
        spec_file = spec_file if choices.spec else find_spec(record["spec_file"])
        options = {**record["options"], **options}
    experiment = _load(spec_file, options)
    if resumed:
        then = {**record["spec"], "cases": [case["case"] for case in record["cases"]]}
        now = {**experiment.resolved, "cases": [case["case"] for case in experiment.cases]}
        require_unchanged(str(resumed.path), "the spec", then, now)
    return spec_file.resolve(), experiment, options, resumed


def plan(choices: Choices, hosts: Hosts, *, with_secrets: bool) -> Planned:
    spec_file, experiment, options, resumed = load_experiment(choices)
    digests: dict[str, str] = {}
    plans = {}
    for host in hosts_of(resumed, hosts) if resumed else hosts:
        plans[host] = experiment.plan(hosts[host], host)
        for upload in plan_uploads(plans[host]):
            source = upload["source"]
            digests[source] = upload["digest"] = digests.get(source) or uploads.digest(Path(source))
        if with_secrets:
            secrets.resolve(plans[host], host, hosts[host])
        if resumed:
            what = f"the plan for {host}"
            require_unchanged(str(resumed.path), what, resumed.plan(host), plans[host])
    return Planned(spec_file, experiment, options, plans, resumed)


def hosts_of(run: RunFolder, hosts: Hosts) -> list[str]:
    own = run.record()["hosts"]
    if common := [host for host in hosts if host in own]:
        return common
    raise InputError(
        f"{run.path} ran on {', '.join(own)}, which the inventory lacks; give its own with -i"
    )


def open_run(planned: Planned, results_dir: Path, inventory: list[str]) -> RunFolder:
    experiment = planned.experiment
    run = planned.resumed or RunFolder.create(results_dir.absolute(), experiment.name)
    for host, host_plan in planned.plans.items():
        run.write_plan(host, host_plan)
    if planned.resumed:
        if planned.options.get("no_skip"):
            with run.editing() as record:
                record["options"]["no_skip"] = True
        return run
    seed = experiment.resolved.get("seed")
    shipped = [upload for each in planned.plans.values() for upload in plan_uploads(each)]
    run.write_record(
        {
            "format": layout.FORMAT,
            "id": f"{run.path.name}-{os.urandom(3).hex()}".lower(),
            "experiment": experiment.name,
            "started": utc_now(),
            "finished": None,
            "seed": random.randrange(2**31) if seed is None else seed,
            "spec_file": str(planned.spec_file),
            "spec": experiment.resolved,
            "options": {**planned.options, "inventory": inventory},
            "files": {upload["name"]: upload["digest"] for upload in shipped},
            "cases": experiment.cases,
            "versions": {
                "rigbench": __version__,
                "ansible_core": metadata.version("ansible-core"),
                "python": platform.python_version(),
            },
            "hosts": {host: {"status": "pending", "message": None} for host in planned.plans},
        }
    )
    run.link_as_latest()
    return run


def _load(spec_file: Path, options: dict[str, Any]) -> Experiment:
    return load(
        spec_file,
        repetitions=options.get("repetitions"),
        task=options.get("task"),
        only=options.get("only") or (),
        overrides=options.get("set"),
    )
