"""A run's first step, on the controller alone: check the spec, and plan each host's part."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rigbench.analysis.cases import grouped
from rigbench.controller import groups, meeting, meters, provenance, secrets, shipping, slurm
from rigbench.controller.resuming import differences, refuse_changes
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.model.nodes import Rendezvous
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

if TYPE_CHECKING:
    from rigbench.controller.amending import Review  # Slow to import, so only with --amend.

Hosts = Mapping[str, Mapping[str, Any]]  # Each host's inventory variables.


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
    rendezvous: dict[str, Rendezvous]  # By host, where it shares jobs with others.
    amendments: int = 0  # How many the resumed run had when it was planned.
    review: Review | None = None  # With --amend.
    named: list[str] | None = None  # With --amend and --only or --task: the cases to run now.
    meter_notes: list[str] = field(default_factory=list)

    def cases(self) -> list[Case]:
        """With their commits, which are the same on every host."""
        planned = next(iter(self.plans.values()))["cases"]
        sources = {case["case"]: case["source"] for case in planned if "source" in case}
        cases = self.experiment.cases
        for case in cases:
            if case["case"] in sources:
                case["source"] = revision(sources[case["case"]])
        return cases

    def describe(self) -> str:
        alike = grouped(self.plans, lambda host: describe(self.plans[host]))
        plans = [f"On {', '.join(hosts)}\n{text}" for text, hosts in alike.items()]
        return "\n\n".join(filter(None, [*plans, self.shipment.describe()]))

    def notes(self) -> list[str]:
        """What is said before any host starts, and with a dry run's plan."""
        notes = self.review.notes(self.options) if self.review else []
        return [*notes, *groups.describe(self.plans), *self.meter_notes, *self.shipment.warnings()]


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
        if choices.amend:
            options = _with_both_selections(options, record["options"], spec_file)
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


def _with_both_selections(options: RunOptions, stored: RunOptions, spec_file: Path) -> RunOptions:
    """An amendment's --only and --task can add cases to the run, and never take any out."""

    def is_in_spec(name: str) -> bool:
        try:
            _load(spec_file, {**options, "only": [name], "task": ""})
        except InputError:
            return False
        return True

    both = options.copy()
    if both.get("task") != stored.get("task"):
        del both["task"]
    if not stored.get("only"):
        both.pop("only", None)
    elif both["only"] != stored["only"]:
        both["only"] = list(dict.fromkeys([*filter(is_in_spec, stored["only"]), *both["only"]]))
    if both != options:
        _load(spec_file, options)  # Refuses a misspelt name, which `both` may not have.
    return both


def _named_cases(planned: Planned, given: RunOptions, stored: RunOptions) -> list[str] | None:
    """None if the command only repeats the run's own --only and --task."""
    if all(given.get(key) in (None, stored.get(key)) for key in ("only", "task")):
        return None
    options: RunOptions = {**planned.options}
    options["only"] = given.get("only") or stored.get("only", [])
    options["task"] = given.get("task") or stored.get("task", "")
    return [case["case"] for case in _load(planned.spec_file, options).cases]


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
    chosen = hosts_of(resumed, hosts) if resumed else hosts
    plans, logins = {host: experiment.plan(hosts[host], host) for host in chosen}, {}
    every_host = _every_host(record, hosts, choices) if record else hosts
    groups.assign_members(plans, every_host)
    meter_notes = meters.check(hosts, plans, with_secrets=with_secrets)
    for host in plans:
        slurm.check(plans[host], hosts[host], host)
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
    rendezvous = meeting.arrange(plans, every_host)
    planned = Planned(
        spec_file, experiment, options, plans, resumed, shipment, labels, logins, rendezvous
    )
    planned.meter_notes = meter_notes
    if resumed and record:
        planned.amendments = len(record.get("amendments", ()))
        if choices.amend:
            planned.named = _named_cases(planned, choices.options, record["options"])
            planned.review = _review(planned, resumed, choices)
    if within := sorted(filter(shipment.might_ship, logs)):
        planned.options = {**options, "unshipped_logs": within}
    return planned


def _every_host(record: Run, hosts: Hosts, choices: Choices) -> Hosts:
    """Those of a resumed run, in its order, with those that --limit leaves out."""
    return {name: hosts.get(name, choices.inventory.get(name, {})) for name in record["hosts"]}


def _review(planned: Planned, run: RunFolder, choices: Choices) -> Review:
    """Of every host, so that one that --limit leaves out does not count outdated trials."""
    from rigbench.controller.amending import Review

    plans = {}
    for host in run.record()["hosts"]:
        if host in planned.plans:
            plans[host] = planned.plans[host]
        elif host in choices.inventory:
            plans[host] = planned.experiment.plan(choices.inventory[host], host)
            groups.assign_members({host: plans[host]}, _every_host(run.record(), {}, choices))
            secrets.take_logins(plans[host])
            planned.shipment.add(plans[host])
        else:
            raise InputError(
                f"amending changes the plan of every host, and the inventory lacks {host}; give "
                "the run's own with -i, and leave out hosts with --limit"
            )
    experiment, listings = planned.experiment, planned.shipment.listings
    return Review(run, experiment.resolved, planned.cases(), plans, listings, planned.named)


def hosts_of(run: RunFolder, hosts: Hosts) -> list[str]:
    own = run.record()["hosts"]
    if common := [host for host in hosts if host in own]:
        return common
    raise InputError(
        f"{run.path} ran on {', '.join(own)}, which the inventory lacks; give its own with -i"
    )


def _load(spec_file: Path, options: RunOptions) -> Experiment:
    return load(
        spec_file,
        repetitions=cast(Any, options.get("repetitions")),  # As typed; `load` checks it.
        task=options.get("task"),
        only=options.get("only") or (),
        overrides=options.get("set"),
        python=options.get("python"),
    )
