"""A run's first step, on the controller alone: check the spec, and create or reopen the folder."""

from __future__ import annotations

import os
import platform
import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from rigbench._version import __version__
from rigbench.analysis.cases import grouped
from rigbench.controller import provenance, secrets, shipping
from rigbench.controller.resuming import differences, refuse_changes
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.model.plan import Plan, revision
from rigbench.model.records import Case, RunOptions
from rigbench.spec.description import describe
from rigbench.spec.experiment import Experiment, load
from rigbench.spec.studies import find_spec
from rigbench.store import layout
from rigbench.store.files import utc_now

Hosts = Mapping[str, Mapping[str, Any]]  # Each host's inventory variables.
_KEPT_AT_RESUME = ("no_skip", "unshipped_logs")


@dataclass
class Choices:
    """What the command line or the playbook's variables chose."""

    spec: str | None = None
    results_dir: Path = Path("results")
    resume: str | None = None
    options: RunOptions = field(default_factory=RunOptions)  # Only those given.
    amend: bool = False
    labels: Mapping[str, object] = field(default_factory=dict)


@dataclass
class Planned:
    spec_file: Path
    experiment: Experiment
    options: RunOptions
    plans: dict[str, Plan]
    resumed: RunFolder | None
    shipment: shipping.Shipment
    labels: dict[str, str]

    def describe(self) -> str:
        alike = grouped(self.plans, lambda host: describe(self.plans[host]))
        plans = [f"On {', '.join(hosts)}\n{text}" for text, hosts in alike.items()]
        return "\n\n".join(filter(None, [*plans, self.shipment.describe()]))

    def notes(self) -> list[str]:
        """What is said before any host starts, and with a dry run's plan."""
        return self.shipment.warnings()


def load_experiment(choices: Choices) -> tuple[Path, Experiment, RunOptions, RunFolder | None]:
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
        # The cases follow from the rest, so they are named only if nothing else explains them.
        changes = [*differences({**then, "cases": now["cases"]}, now)] or differences(then, now)
        refuse_changes(str(resumed.path), str(spec_file), "the spec", changes)
    return spec_file.resolve(), experiment, options, resumed


def plan(
    choices: Choices, hosts: Hosts, own_output: Collection[str], *, with_secrets: bool
) -> Planned:
    """`own_output` has the files that take what this command prints."""
    labels = provenance.checked_labels(choices.labels)
    spec_file, experiment, options, resumed = load_experiment(choices)
    results_dir = resumed.results_dir if resumed else choices.results_dir
    logs = {*own_output, *options.get("unshipped_logs", ())}
    results = (results_dir, results_dir / layout.folder_name(experiment.name))
    shipment = shipping.Shipment(spec_file.parent, {*logs, *map(os.path.realpath, results)})
    plans = {}
    for host in hosts_of(resumed, hosts) if resumed else hosts:
        plans[host] = experiment.plan(hosts[host], host)
        then = resumed.plan(host) if resumed else None
        shipment.add(plans[host], pinned=then)
        if with_secrets:
            secrets.resolve(plans[host], host, hosts[host])
        if resumed and then:
            about = (str(resumed.path), str(spec_file))
            changes = shipment.changes(then, plans[host], resumed.listing)
            refuse_changes(*about, "the files that it ships", changes)
            refuse_changes(*about, f"the plan for {host}", differences(then, plans[host]))
    if within := sorted(filter(shipment.might_ship, logs)):
        options = {**options, "unshipped_logs": within}
    return Planned(spec_file, experiment, options, plans, resumed, shipment, labels)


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
    for digest, listing in planned.shipment.listings.items():
        run.write_listing(digest, listing)
    if planned.resumed:
        kept = {key: value for key in _KEPT_AT_RESUME if (value := planned.options.get(key))}
        if kept or planned.labels:
            with run.editing() as record:
                record["options"].update(cast(RunOptions, kept))
                record["labels"] = record.get("labels", {}) | planned.labels
        return run
    seed = experiment.resolved.get("seed")
    record = {
        "format": layout.FORMAT,
        "id": f"{run.path.name}-{os.urandom(3).hex()}".lower(),
        "experiment": experiment.name,
        "started": utc_now(),
        "finished": None,
        "seed": random.randrange(2**31) if seed is None else seed,
        "spec_file": str(planned.spec_file),
        "spec": experiment.resolved,
        "options": {**planned.options, "inventory": inventory, "ran_on": {}},
        "files": shipping.digests(planned.plans.values()),
        "cases": _cases(planned),
        "versions": {
            "rigbench": __version__,
            "ansible_core": metadata.version("ansible-core"),
            "python": platform.python_version(),
        },
        "hosts": {host: {"status": "pending", "message": None} for host in planned.plans},
        "labels": planned.labels,
    }
    if checkout := provenance.checkout(planned.spec_file.parent):
        record["git"] = checkout
    run.write_record(record)
    run.link_as_latest()
    return run


def _cases(planned: Planned) -> list[Case]:
    """With their commits, which are the same on every host."""
    any_plan = next(iter(planned.plans.values()))
    sources = {case["case"]: case["source"] for case in any_plan["cases"] if "source" in case}
    cases = planned.experiment.cases
    for case in cases:
        if case["case"] in sources:
            case["source"] = revision(sources[case["case"]])
    return cases


def _load(spec_file: Path, options: RunOptions) -> Experiment:
    return load(
        spec_file,
        repetitions=cast(Any, options.get("repetitions")),  # As typed; `load` checks it.
        task=options.get("task"),
        only=options.get("only") or (),
        overrides=options.get("set"),
        python=options.get("python"),
    )
