"""The writers that ship: a writer is any function that takes a Result."""

from __future__ import annotations

import csv
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, cast

from rigbench.api.child import PHASE
from rigbench.api.result import Result
from rigbench.model.records import Phase, Run, Trial
from rigbench.model.work import work_phase
from rigbench.store import files, layout
from rigbench.store.cells import text_cell
from rigbench.store.reader import StoredRun
from rigbench.store.values import Key, trial_values, why_null

Writer = Callable[[Result], object]
_NO_RUN = StoredRun(Path(), cast(Run, {"spec": {}}))  # So no idle power, and no tariff.


def write_json(result: Result) -> None:
    files.write_json(Path(f"{result.path}.json"), result.record)


def write_csv(result: Result) -> None:
    """A row for each figure, and the timelines in a folder of the same name."""
    with open(f"{result.path}.csv", "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["scope", "metric", "value", "missing"])
        for scope, part in _scopes(result.record):
            table.writerows(map(text_cell, [scope, *row]) for row in _rows(result.record, part))
    result.path.mkdir()
    if (result.folder / layout.SAMPLES).exists():
        shutil.copyfile(result.folder / layout.SAMPLES, result.path / layout.SAMPLES)
    if (result.folder / layout.MONITORS).exists():
        shutil.copytree(result.folder / layout.MONITORS, result.path / layout.MONITORS)


def write_console(result: Result) -> None:
    """To standard error, which leaves the program's own output as it was."""
    from rigbench.report.measured import summary

    trial = cast(Trial, dict(result.record))
    # The call is the work, unless a phase inside it is.
    if "function" in result.record and trial["status"] == "ok":
        call = {
            **_call(result.record),
            "name": PHASE,
            "start_s": result.record["function"]["start_s"],
        }
        trial["work_phase"] = work_phase([trial]) or PHASE
        trial["phases"] = [cast(Phase, call), *trial["phases"]]
    print(summary(trial["workload"], [trial], ""), end="", file=sys.stderr)


WRITERS: dict[str, Writer] = {"json": write_json, "csv": write_csv, "console": write_console}


def _scopes(record: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    yield "total", record
    if "function" in record:
        yield "function", _call(record)
    yield from ((f"phase {phase['name']}", phase) for phase in record["phases"])
    yield from ((f"device {device['id']}", device) for device in record["devices"])


def _call(record: dict[str, Any]) -> dict[str, Any]:
    """All that the child reported came from the call."""
    call = record["function"]
    missing = {**record["missing"], **call["missing"]}
    return {"metrics": call["metrics"], "missing": missing, "reported": record["reported"]}


def _rows(record: dict[str, Any], part: dict[str, Any]) -> Iterator[tuple[str, object, object]]:
    """Name, value and the reason for none, with the names and values of trials.csv."""
    if "reported" not in part:  # A device.
        yield from ((name, v, part["missing"].get(name)) for name, v in part["metrics"].items())
        return
    alone = cast(Trial, {**record, **part, "phases": []})
    texts = {name: text for name, text in part["reported"].items() if isinstance(text, str)}
    values = trial_values(alone, _NO_RUN)
    for name in part["missing"]:  # Such as a loss that ended as NaN, or a monitor that failed.
        if name not in part["metrics"] and name not in record["metrics"]:
            values.setdefault(Key(name, reported=not name.startswith("monitor_")), None)
    for key, value in values.items():
        if not (key.reported and key.name in texts):
            yield str(key), value, why_null(alone, _NO_RUN, key) if value is None else None
    yield from ((str(Key(name, reported=True)), text, None) for name, text in texts.items())
