"""trials.csv: a flat row for each trial."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable
from typing import Final

from rigbench.model.records import Scalar
from rigbench.store.amendments import case_history
from rigbench.store.cells import text_cell
from rigbench.store.stored_run import StoredRun, StoredTrial
from rigbench.store.values import Values, trial_values

Row = dict[str, Scalar]  # By column: a trial's flat values, after what identifies it.

_KEYS: Final = "id", "host", "case", "workload", "task", "repetition", "attempt", "started"
_OUTCOME = "status", "counted", "profiled", "exit_code", "error", "flags", "energy_parts"
_FIRST = ("run", *_KEYS, *_OUTCOME)
_VERSION = "commit", "amendment", "replaced", "earlier"
_PLACE: Final = "nodes", "group", "rank", "node"


def trial_rows(run: StoredRun, trial: StoredTrial, values: Values | None = None) -> list[Row]:
    """Its row, and after a job's, one for each node. `values` saves computing its own again."""
    rows = [_row(run, trial, values or trial_values(trial.record, run), trial.leader)]
    rows += [_row(run, one, trial_values(one.record, run), trial.leader) for one in trial.nodes]
    return rows


def _row(run: StoredRun, trial: StoredTrial, values: Values, leader: str) -> Row:
    record = trial.record
    row: Row = {
        "run": run.record["id"],
        **{key: record[key] for key in _KEYS},
        "status": record["status"],
        "counted": trial.counted,
        "profiled": trial.profiled,
        "exit_code": record["exit_code"],
        "error": record["error"],
        "flags": " ".join(record["flags"]),
        "energy_parts": " ".join(record["energy_parts"]),
    }
    row.update((key, record[key]) for key in _PLACE if key in record)
    row.update((f"params.{name}", value) for name, value in record["params"].items())
    if load := record.get("load"):
        row["load.concurrency"], row["load.rate"] = load["concurrency"], load["rate"]
    row.update((f"labels.{name}", value) for name, value in run.record.get("labels", {}).items())
    if "source" in record:
        row["commit"] = record["source"].get("commit")
    if run.record.get("amendments"):
        history = case_history(run.record, leader, record["case"])
        row["amendment"], row["replaced"] = record.get("amendment", 0), trial.replaced
        row["earlier"] = "" if trial.replaced else "; ".join(history.get("differences", ()))
    row.update((str(key), value) for key, value in values.items())
    said = record["reported"].items()
    row.update((f"reported.{name}", value) for name, value in said if isinstance(value, str))
    return row


def columns(rows: Iterable[Row]) -> list[str]:
    """Identity, nodes, parameters, load, labels, versions, measurements, reports, then phases."""
    names = dict.fromkeys(name for row in rows for name in row if name not in _FIRST)
    place = [name for name in _PLACE if name in names]
    return [*_FIRST, *place, *sorted((name for name in names if name not in place), key=_rank)]


def _rank(name: str) -> tuple[bool, ...]:
    later = [not name.startswith(group) for group in ("params.", "load.", "labels.")]
    later.append(name not in _VERSION)
    return (*later, "/" in name, name.startswith("reported."))


def to_csv(rows: list[Row]) -> str:
    names = columns(rows)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(text_cell, names))
    writer.writerows([text_cell(row.get(name)) for name in names] for row in rows)
    return text.getvalue()
