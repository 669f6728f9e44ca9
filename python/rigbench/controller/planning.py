"""A run's first step, on the controller alone: check the spec, and create or reopen the folder."""

from __future__ import annotations

import contextlib
import os
import platform
import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rigbench._version import __version__
from rigbench.analysis.cases import grouped
from rigbench.controller import provenance, secrets, shipping
from rigbench.controller.resuming import differences, refuse_changes
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.model.plan import Plan, revision
from rigbench.model.records import Case, Run, RunOptions
from rigbench.spec.command_line import apply_overrides
from rigbench.spec.description import describe
from rigbench.spec.experiment import Experiment, load
from rigbench.spec.outline import outline
from rigbench.spec.placement_model import interpreter
from rigbench.spec.studies import find_spec
from rigbench.spec.yaml_file import read_spec
from rigbench.store import layout
from rigbench.store.files import utc_now

if TYPE_CHECKING:
    from rigbench.controller.amending import Review  # Slow to import, so only with --amend.

Hosts = Mapping[str, Mapping[str, Any]]  # Each host's inventory variables.
_KEPT_AT_RESUME = ("no_skip", "unshipped_logs")
_CHOSEN = ("repetitions", "task", "only", "set", "python")


@dataclass
class Choices:
    """What the command line or the playbook's variables chose."""

    spec: str | None = None
    results_dir: Path = Path("results")
    resume: str | None = None
    options: RunOptions = field(default_factory=RunOptions)  # Only those given.
    amend: bool = False
    labels: Mapping[str, object] = field(default_factory=dict)
    inventory: Hosts = field(default_factory=dict)  # Also the hosts that --limit leaves out.


@dataclass
class Planned:
    spec_file: Path
    experiment: Experiment
    options: RunOptions
    plans: dict[str, Plan]
    resumed: RunFolder | None
    shipment: shipping.Shipment
    labels: dict[str, str]
    logins: dict[str, dict[str, str]]  # By host: those taken out of its plan's URLs.
    amendments: int = 0  # How many the resumed run had when it was planned.
    review: Review | None = None  # With --amend.

    def describe(self) -> str:
        alike = grouped(self.plans, lambda host: describe(self.plans[host]))
        plans = [f"On {', '.join(hosts)}\n{text}" for text, hosts in alike.items()]
        return "\n\n".join(filter(None, [*plans, self.shipment.describe()]))

    def notes(self) -> list[str]:
        """What is said before any host starts, and with a dry run's plan."""
        notes = self.review.notes(self.options) if self.review else []
        return [*notes, *self.shipment.warnings()]


def load_experiment(choices: Choices) -> tuple[Path, Experiment, RunOptions, RunFolder | None]:
    """All that can be checked without an inventory."""
    resumed, options = None, choices.options
    if python := options.get("python"):
        options = {**options, "python": interpreter(str(python), Path.cwd())}
    spec_file = find_spec(choices.spec)
    if choices.resume:
        name = _load(spec_file, options).name if choices.spec else None
        resumed = RunFolder.find(choices.resume, choices.results_dir, name)
        record = resumed.record()
        spec_file = spec_file if choices.spec else find_spec(record["spec_file"])
        options = _with_stored(options, record["options"], spec_file if choices.amend else None)
    experiment = _load(spec_file, options)
    if resumed and choices.amend:
        if experiment.name != record["experiment"]:
            raise InputError(
                f"{resumed.path} is a run of {record['experiment']}, but {spec_file} is named "
                f"{experiment.name}; give it `name: {record['experiment']}`, or start a new run"
            )
    elif resumed:
        stored = experiment.logins.hidden_in_spec(record["spec"])
        then = {**stored, "cases": [case["case"] for case in record["cases"]]}
        now = {**experiment.resolved, "cases": [case["case"] for case in experiment.cases]}
        # The cases follow from the rest, so they are named only if nothing else explains them.
        changes = [*differences({**then, "cases": now["cases"]}, now)] or differences(then, now)
        refuse_changes(str(resumed.path), str(spec_file), "the spec", changes)
    return spec_file.resolve(), experiment, options, resumed


def _with_stored(given: RunOptions, stored: RunOptions, amended: Path | None) -> RunOptions:
    """A run keeps its options, but for a `--set` that its amended spec has no place for."""

    def fits(name: str, value: object) -> bool:
        if amended:
            spec = outline(read_spec(amended))
            try:
                apply_overrides(spec, {name: value}, str(amended))
            except InputError:
                return False
        return True

    options: RunOptions = {**stored, **given}
    if "set" in options:
        kept = {name: value for name, value in stored.get("set", {}).items() if fits(name, value)}
        options["set"] = kept | given.get("set", {})
    return options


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
    record = resumed.record() if resumed else None
    plans, logins = {}, {}
    for host in hosts_of(resumed, hosts) if resumed else hosts:
        plans[host] = experiment.plan(hosts[host], host)
        logins[host] = secrets.take_logins(plans[host])
        then = resumed.comparable_plan(host, record) if resumed and not choices.amend else None
        shipment.add(plans[host], pinned=then)
        if with_secrets:
            secrets.resolve(plans[host], host, hosts[host])
        if resumed and then:
            about = (str(resumed.path), str(spec_file))
            changes = shipment.changes(then, plans[host], resumed.listing)
            refuse_changes(*about, "the files that it ships", changes)
            refuse_changes(*about, f"the plan for {host}", differences(then, plans[host]))
    if "set" in options:
        options = {**options, "set": experiment.logins.hidden(options["set"])}
    planned = Planned(spec_file, experiment, options, plans, resumed, shipment, labels, logins)
    if resumed and record:
        planned.amendments = len(record.get("amendments", ()))
        if choices.amend:
            planned.review = _review(planned, resumed, choices)
    if within := sorted(filter(shipment.might_ship, logs)):
        planned.options = {**options, "unshipped_logs": within}
    return planned


def _review(planned: Planned, run: RunFolder, choices: Choices) -> Review:
    """Of every host, so that one that --limit leaves out does not count outdated trials."""
    from rigbench.controller.amending import Review

    plans = {}
    for host in run.record()["hosts"]:
        if host in planned.plans:
            plans[host] = planned.plans[host]
        elif host in choices.inventory:
            plans[host] = planned.experiment.plan(choices.inventory[host], host)
            secrets.take_logins(plans[host])
            planned.shipment.add(plans[host])
        else:
            raise InputError(
                f"amending changes the plan of every host, and the inventory lacks {host}; give "
                "the run's own with -i, and leave out hosts with --limit"
            )
    experiment, listings = planned.experiment, planned.shipment.listings
    return Review(run, experiment.resolved, _cases(planned), plans, listings)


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
    for digest, listing in planned.shipment.listings.items():
        run.write_listing(digest, listing)
    if planned.resumed:
        _reopen(planned, run)
        return run
    for host, host_plan in planned.plans.items():
        run.write_plan(host, host_plan)
    seed = experiment.resolved.get("seed")
    record: Run = {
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


def _reopen(planned: Planned, run: RunFolder) -> None:
    alone = run.as_only_controller() if planned.review else contextlib.nullcontext()
    with alone, run.editing() as record:
        if len(record.get("amendments", ())) != planned.amendments:
            raise InputError(f"{run.path} has just been amended by another rigbench; try again")
        run.tidy(record)
        if planned.review:
            planned.review = replace(planned.review)  # Anew, as trials may have come in since.
            _amend(planned, planned.review, record)
        if len(record.get("amendments", ())) == planned.amendments:
            for host, host_plan in planned.plans.items():
                run.write_plan(host, host_plan)  # Its files may have moved.
        kept = {key: value for key in _KEPT_AT_RESUME if (value := planned.options.get(key))}
        record["options"].update(cast(RunOptions, kept))
        if planned.labels:
            record["labels"] = record.get("labels", {}) | planned.labels
    if planned.review:
        with run.editing() as record:
            run.tidy(record)


def _amend(planned: Planned, review: Review, record: Run) -> None:
    """Nothing holds until `record` is stored, and then all of it does."""
    chosen = {key: value for key, value in planned.options.items() if key in _CHOSEN}
    now: dict[str, Any] = {
        "spec": review.spec,
        "files": shipping.digests(review.plans.values()),
        "cases": review.cases,
    }
    stored = cast(dict[str, Any], record)
    is_same = all(stored[key] == value for key, value in now.items())
    record["spec_file"], spec_file = str(planned.spec_file), record["spec_file"]
    if is_same and not review.has_changed_plans:
        record["options"].update(cast(RunOptions, chosen))
        return
    before: dict[str, Any] = {key: stored[key] for key in ("spec", "files", "git") if key in stored}
    before["spec"] = planned.experiment.logins.hidden_in_spec(before["spec"])
    before["spec_file"] = spec_file
    for host, host_plan in review.plans.items():
        review.run.stage_plan(host, host_plan, review.number)
    review.apply(record)
    record.setdefault("amendments", []).append({"time": utc_now(), "before": before})
    record["options"].update(cast(RunOptions, chosen))
    stored.update(now)
    if (seed := review.spec.get("seed")) is not None:
        record["seed"] = seed
    record.pop("git", None)
    if checkout := provenance.checkout(planned.spec_file.parent):
        record["git"] = checkout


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
