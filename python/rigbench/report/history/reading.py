"""Reads an experiment's runs from their summaries, and from their trials where it must."""

from __future__ import annotations

import contextlib
import os
from datetime import datetime
from pathlib import Path

from pydantic import TypeAdapter

from rigbench.analysis.cases import grouped
from rigbench.analysis.history.history import PastRuns
from rigbench.analysis.history.keys import varying_item
from rigbench.analysis.history.results import PastRun, Result
from rigbench.analysis.quantities import is_energy, parts_text
from rigbench.analysis.series import hosts_of, series_of
from rigbench.errors import InputError
from rigbench.model.metrics import PER_COUNT, metric, part_label
from rigbench.model.work import only_candidate
from rigbench.report.summary import series_record
from rigbench.store import layout
from rigbench.store.listing import run_folders
from rigbench.store.reader import read_record, read_run, start_time
from rigbench.store.values import Key
from rigbench.text import listed

_RESULTS = TypeAdapter(list[Result])


def read_history(folder: Path, *, all_metrics: bool = False) -> PastRuns:
    """With `all_metrics`, a summary of version 0.1 will not do, since it has fewer."""
    runs: dict[tuple[str, datetime], PastRun] = {}
    unread = {}
    for one in _folders(folder):
        try:
            run = _past_run(one)
            runs.setdefault((run.id, run.started), run)  # A copy is no further run.
        except InputError as error:
            unread[one.name] = str(error)
    if not runs:
        raise InputError(f"no run in {folder} can be read: {next(iter(unread.values()))}")
    ordered = sorted(runs.values(), key=lambda run: (run.started, run.id))

    for run in ordered:
        run.results = _summary(run)
        if not run.results:
            _from_trials(run)
    old = [run for run in ordered if run.results and "covers" not in run.results[0]]
    for run in old:
        for result in run.results:
            _upgrade(result)
    # That version derived no rates, which a case is judged by once its amount of work varies.
    cases = grouped((one for run in ordered for one in run.results), lambda one: one["case"])
    if old and (all_metrics or any(map(varying_item, cases.values()))):
        for run in filter(_count_trials, old):
            _from_trials(run)
    return PastRuns(ordered, unread)


def _folders(folder: Path) -> list[Path]:
    if (folder / layout.RUN).exists():
        parent = folder.resolve().parent
        raise InputError(f"{folder} is one run; give the folder of its experiment, {parent}")
    try:
        found = run_folders(folder, None) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    if not found:
        problem = "holds no run" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}; give an experiment's folder, such as results/NAME")
    own = [run for run in found if run.parent == folder]
    if not own and len(parents := sorted({str(run.parent) for run in found})) > 1:
        raise InputError(f"{folder} holds several experiments; give one of {listed(parents)}")
    return own or found


def _past_run(folder: Path) -> PastRun:
    record = read_record(folder)
    if (started := start_time(record)) is None:
        raise InputError(f"{folder / layout.RUN} does not say when the run started")
    return PastRun(folder, record, started)


def _summary(run: PastRun) -> list[Result]:
    """Empty unless it is sound and is of the trials that the run has now.

    The times of files say nothing, since a copy or a checkout sets them anew.
    """
    try:
        found = _RESULTS.validate_json((run.folder / layout.SUMMARY).read_bytes())
    except (OSError, ValueError):
        return []
    results = [result for result in found if result["run"] == run.record["id"]]
    if not (stored := _count_trials(run)):
        return results  # Only the summary was kept.
    counted = sum(sum(result["statuses"].values()) for result in results)
    is_complete = all("covers" in one or "work_phase" not in one for one in results)
    return results if is_complete and counted == stored and not run.record.get("amendments") else []


def _count_trials(run: PastRun) -> int:
    """Without those under the profiler, as in a summary."""
    count = 0
    for host in run.record["hosts"]:
        with contextlib.suppress(OSError):
            names = os.listdir(layout.host_folder(run.folder, host) / layout.TRIALS)
            count += sum(
                not name.startswith(".") and not name.endswith("-profile") for name in names
            )
    return count


def _upgrade(result: Result) -> None:
    """Version 0.1 named no work phase, and each of its meters covered one part."""
    counting = [n for n, span in result["phases"].items() if PER_COUNT.keys() & span["reported"]]
    result.setdefault("work_phase", only_candidate(result["phases"], counting))
    names = {name for span in (result, *result["phases"].values()) for name in span["metrics"]}
    total = parts_text(sorted(result["energy_parts"]))
    result["covers"] = {
        name: part_label(metric(name).part) or total for name in names if is_energy(Key(name))
    }


def _from_trials(run: PastRun) -> None:
    run.from_trials = True
    try:
        stored = read_run(run.folder)
    except InputError as error:
        run.results, run.damage = [], [f"{error}."]
        return
    run.results = _RESULTS.validate_python(list(map(series_record, series_of(hosts_of([stored])))))
    run.damage = stored.damaged
