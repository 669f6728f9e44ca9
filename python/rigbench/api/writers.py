"""The writers that ship: a writer is any function that takes a Result."""

from __future__ import annotations

import csv
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from rigbench.api.child import PHASE
from rigbench.api.result import ApiTrial, Result
from rigbench.model.records import Phase, Trial
from rigbench.model.work import work_phase
from rigbench.store import files, layout
from rigbench.store.cells import text_cell
from rigbench.store.stored_run import NO_RUN
from rigbench.store.values import Key, missing_reason, trial_values

Writer = Callable[[Result], object]


def write_json(result: Result) -> None:
    files.write_json(Path(f"{result.path}.json"), result.record)


def write_csv(result: Result) -> None:
    """A row for each figure, and the timelines in a folder of the same name."""
    with open(f"{result.path}.csv", "w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["scope", "metric", "value", "missing"])
        for scope, name, value, why in _rows(result.record):
            table.writerow(map(text_cell, (scope, name, value, str(why or ""))))
    result.path.mkdir()
    if (result.folder / layout.SAMPLES).exists():
        shutil.copyfile(result.folder / layout.SAMPLES, result.path / layout.SAMPLES)
    if (result.folder / layout.MONITORS).exists():
        shutil.copytree(result.folder / layout.MONITORS, result.path / layout.MONITORS)


def write_console(result: Result) -> None:
    """To standard error, which leaves the program's own output as it was."""
    from rigbench.report.measured import summary

    trial = result.record
    if "function" in trial and trial["status"] == "ok":
        # The call is the work, unless a phase inside it is.
        work = work_phase([trial]) or PHASE
        trial = {**trial, "work_phase": work, "phases": [_call_as_phase(trial), *trial["phases"]]}
    print(summary(trial["workload"], [trial], ""), end="", file=sys.stderr)


WRITERS: dict[str, Writer] = {"json": write_json, "csv": write_csv, "console": write_console}


def _call_as_phase(trial: ApiTrial) -> Phase:
    """All that the child reported came from the call."""
    call = trial["function"]
    return {
        "name": PHASE,
        "start_s": call["start_s"] or 0,
        "metrics": call["metrics"],
        "reported": trial["reported"],
        "missing": {**trial["missing"], **call["missing"]},
        "missing_codes": {**trial.get("missing_codes", {}), **call.get("missing_codes", {})},
    }


def _rows(trial: ApiTrial) -> Iterator[tuple[object, ...]]:
    spans: list[tuple[str, Trial | Phase]] = [("total", trial)]
    spans += [("function", _call_as_phase(trial))] if "function" in trial else []
    spans += [(f"phase {phase['name']}", phase) for phase in trial["phases"]]
    for scope, span in spans:
        yield from ((scope, *row) for row in _span_rows(trial, span))
    for device in trial["devices"]:
        for name, value in device["metrics"].items():
            yield f"device {device['id']}", name, value, device["missing"].get(name)


def _span_rows(trial: Trial, span: Trial | Phase) -> Iterator[tuple[str, object, object]]:
    """Name, value and the reason for none, with the names and values of trials.csv."""
    alone = cast(Trial, {**trial, **span, "phases": []})
    texts = {name: text for name, text in span["reported"].items() if isinstance(text, str)}
    values = trial_values(alone, NO_RUN)
    for name in span["missing"]:  # Such as a loss that ended as NaN, or a monitor that failed.
        if name not in span["metrics"] and name not in trial["metrics"]:
            values.setdefault(Key(name, reported=not name.startswith("monitor_")), None)
    for key, value in values.items():
        if not (key.reported and key.name in texts):
            yield str(key), value, missing_reason(alone, NO_RUN, key) if value is None else None
    yield from ((str(Key(name, reported=True)), text, None) for name, text in texts.items())
