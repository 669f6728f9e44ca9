"""The runs in a results folder, from their run.json alone."""

from __future__ import annotations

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
    """`experiment` is a name or a folder."""
    if not experiment:
        return _runs_under(results_dir)
    found = _runs_under(results_dir / layout.folder_name(experiment))
    found = found or _runs_under(Path(experiment).expanduser())
    if not found:
        known = sorted({run.parent.name for run in _runs_under(results_dir)})
        fix = f"it has {', '.join(known)}" if known else "give the results folder with -o"
        raise InputError(f"there is no run of {experiment!r} in {results_dir}; {fix}")
    return found


def _runs_under(folder: Path) -> list[Path]:
    """The folder is a run's, an experiment's or a results folder."""
    if (folder / layout.RUN).exists():
        return [folder]
    records = [*folder.glob(f"*/{layout.RUN}"), *folder.glob(f"*/*/{layout.RUN}")]
    return sorted(path.parent for path in records if path.parent.name != layout.LATEST)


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
