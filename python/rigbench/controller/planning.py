"""A run's first step, on the controller alone: check the spec, and create or reopen the folder."""

from __future__ import annotations

import os
import platform
import random
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any, cast

from rigbench._version import __version__
from rigbench.agent.shipped_files import plan_uploads
from rigbench.analysis.cases import grouped
from rigbench.controller import secrets, uploads
from rigbench.controller.resuming import differences, refuse_changes
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.model.plan import Plan
from rigbench.model.records import RunOptions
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


@dataclass
class Planned:
    spec_file: Path
    experiment: Experiment
    options: RunOptions
    plans: dict[str, Plan]
    resumed: RunFolder | None
    listings: dict[str, uploads.Listing]  # By source.

    def describe(self) -> str:
        alike = grouped(self.plans, lambda host: describe(self.plans[host]))
        return "\n\n".join(f"On {', '.join(hosts)}\n{text}" for text, hosts in alike.items())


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
    spec_file, experiment, options, resumed = load_experiment(choices)
    results_dir = resumed.results_dir if resumed else choices.results_dir
    logs = {*own_output, *options.get("unshipped_logs", ())}
    results = (results_dir, results_dir / layout.folder_name(experiment.name))
    # These change as the run goes on.
    left_out = {*logs, *map(os.path.realpath, results)}
    spec_folder = spec_file.parent
    listings: dict[str, uploads.Listing] = {}
    digests: dict[str, str] = {}
    plans = {}
    for host in hosts_of(resumed, hosts) if resumed else hosts:
        plans[host] = experiment.plan(hosts[host], host)
        for case in plans[host]["cases"]:  # A pattern such as `*` matches them too.
            case["files"] = [
                upload
                for upload in case["files"]
                if (real := os.path.realpath(upload["source"])) not in left_out
                or spec_folder.is_relative_to(real)
            ]
        for upload in plan_uploads(plans[host]):
            if (source := upload["source"]) not in listings:
                listings[source] = uploads.list_files(Path(source), left_out)
                digests[source] = uploads.digest(listings[source])
            upload["digest"] = digests[source]
        if with_secrets:
            secrets.resolve(plans[host], host, hosts[host])
        if resumed:
            then, about = resumed.plan(host), (str(resumed.path), str(spec_file))
            changes = _changed_files(resumed, then, plans[host], listings)
            refuse_changes(*about, "the files that it ships", changes)
            refuse_changes(*about, f"the plan for {host}", differences(then, plans[host]))
    if within := [log for log in sorted(logs) if _is_within(log, listings, spec_folder)]:
        options = {**options, "unshipped_logs": within}
    return Planned(spec_file, experiment, options, plans, resumed, listings)


def _is_within(path: str, sources: Collection[str], spec_folder: Path) -> bool:
    folders = [*map(os.path.realpath, sources), str(spec_folder)] if sources else []
    return any(Path(path).is_relative_to(folder) for folder in folders)


def _changed_files(
    run: RunFolder, then: Plan, now: Plan, listings: dict[str, uploads.Listing]
) -> Iterator[str]:
    old, new = ({each["name"]: each for each in plan_uploads(plan)} for plan in (then, now))
    for name, upload in {**old, **new}.items():
        source = upload["source"]
        if name not in old or name not in new:
            yield f"{source} {'is new' if name in new else 'is gone'}"
        elif all(each["digest"] != upload["digest"] for each in plan_uploads(then)):
            listing = run.listing(old[name]["digest"])
            named = uploads.changes(Path(source), listing, listings[source]) if listing else ()
            yield from [*named] or [f"{source} has changed"]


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
    for listing in planned.listings.values():
        run.write_listing(uploads.digest(listing), listing)
    if planned.resumed:
        if kept := {key: value for key in _KEPT_AT_RESUME if (value := planned.options.get(key))}:
            with run.editing() as record:
                record["options"].update(cast(RunOptions, kept))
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
            "options": {**planned.options, "inventory": inventory, "ran_on": {}},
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


def _load(spec_file: Path, options: RunOptions) -> Experiment:
    return load(
        spec_file,
        repetitions=cast(Any, options.get("repetitions")),  # As typed; `load` checks it.
        task=options.get("task"),
        only=options.get("only") or (),
        overrides=options.get("set"),
    )
