"""The runs in a results folder, from their run.json alone."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from rigbench.errors import InputError
from rigbench.model.records import Checkout, HostStatus, Run
from rigbench.store import layout
from rigbench.store.reader import read_record

# The run's status is the first of these that any host has.
_STATUSES: tuple[HostStatus, ...] = ("running", "unreachable", "failed", "cancelled", "pending")


class ListedRun(TypedDict):
    run: str  # Its folder.
    id: str
    experiment: str
    started: str
    finished: str | None
    status: HostStatus
    hosts: list[str]
    cases: int
    git: Checkout | None
    labels: dict[str, str]


def run_folders(results_dir: Path, experiment: str | None) -> list[Path]:
    """`experiment` is a name, or an experiment's folder or a results folder."""
    found = [*_runs_in(results_dir, f"{layout.folder_name(experiment)}/" if experiment else "*/")]
    if experiment and not found:
        folder = Path(experiment).expanduser()
        found = [*_runs_in(folder, "")] or [*_runs_in(folder, "*/")]
    if experiment and not found:
        known = sorted({run.parent.name for run in _runs_in(results_dir, "*/")})
        fix = f"it has {', '.join(known)}" if known else "give the results folder with -o"
        raise InputError(f"there is no run of {experiment!r} in {results_dir}; {fix}")
    return sorted(found)


def _runs_in(folder: Path, within: str) -> Iterator[Path]:
    records = folder.glob(f"{within}*/{layout.RUN}")
    return (path.parent for path in records if path.parent.name != layout.LATEST)


def listed(folder: Path) -> ListedRun:
    """Raises InputError if its run.json cannot be read."""
    record = read_record(folder)
    return {
        "run": str(folder.resolve()),
        "id": record["id"],
        "experiment": record["experiment"],
        "started": record["started"],
        "finished": record["finished"],
        "status": _status(record),
        "hosts": list(record["hosts"]),
        "cases": len(record["cases"]),
        "git": record.get("git"),
        "labels": record.get("labels", {}),
    }


def _status(record: Run) -> HostStatus:
    statuses = {outcome["status"] for outcome in record["hosts"].values()}
    return next((status for status in _STATUSES if status in statuses), "ok")
