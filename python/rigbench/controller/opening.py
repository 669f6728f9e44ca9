"""Stores what was planned: creates a run's folder, or reopens it to resume or amend the run."""

from __future__ import annotations

import contextlib
import os
import platform
import random
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from rigbench._version import __version__
from rigbench.controller import provenance, shipping
from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from rigbench.model.records import Run, RunOptions
from rigbench.store import layout
from rigbench.store.files import utc_now

if TYPE_CHECKING:
    from rigbench.controller.amending import Review
    from rigbench.controller.planning import Planned

_KEPT_AT_RESUME = ("no_skip", "unshipped_logs")
_CHOSEN = ("repetitions", "task", "only", "set", "python")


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
        "cases": planned.cases(),
        "versions": {
            "rigbench": __version__,
            "ansible_core": metadata.version("ansible-core"),
            "python": platform.python_version(),
        },
        "hosts": {host: {"status": "pending", "message": None} for host in planned.plans},
        "labels": planned.labels,
    }
    if checkout := provenance.checkout(planned.spec_file):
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
        _limit(planned, record)
        kept = {key: value for key in _KEPT_AT_RESUME if (value := planned.options.get(key))}
        record["options"].update(cast(RunOptions, kept))
        if planned.labels:
            record["labels"] = record.get("labels", {}) | planned.labels
    if planned.review:
        with run.editing() as record:
            run.tidy(record)


def _limit(planned: Planned, record: Run) -> None:
    """A host's limit lasts until a resume that does more than follow its agent."""
    for host in planned.plans:
        is_at_work = record["hosts"][host]["status"] in ("running", "unreachable")
        if planned.named is not None:
            record.setdefault("limited_to", {})[host] = planned.named
        elif planned.review or not is_at_work:
            record.get("limited_to", {}).pop(host, None)


def _amend(planned: Planned, review: Review, record: Run) -> None:
    """Nothing holds until `record` is stored, and then all of it does."""
    others = {key: value for key, value in record["options"].items() if key not in _CHOSEN}
    chosen = {key: value for key, value in planned.options.items() if key in _CHOSEN}
    record["options"] = cast(RunOptions, others | chosen)
    now: dict[str, Any] = {
        "spec": review.spec,
        "files": shipping.digests(review.plans.values()),
        "cases": review.cases,
    }
    stored = cast(dict[str, Any], record)
    is_same = all(stored[key] == value for key, value in now.items())
    record["spec_file"], spec_file = str(planned.spec_file), record["spec_file"]
    if is_same and not review.has_changed_plans and not review.changed_hosts:
        return
    before: dict[str, Any] = {key: stored[key] for key in ("spec", "files", "git") if key in stored}
    before["spec"] = planned.experiment.logins.hidden_in_spec(before["spec"])
    before["spec_file"] = spec_file
    for host, host_plan in review.plans.items():
        review.run.stage_plan(host, host_plan, review.number)
    record.setdefault("amendments", []).append({"time": utc_now(), "before": before})
    review.apply(record)
    stored.update(now)
    if (seed := review.spec.get("seed")) is not None:
        record["seed"] = seed
    record.pop("git", None)
    if checkout := provenance.checkout(planned.spec_file):
        record["git"] = checkout
