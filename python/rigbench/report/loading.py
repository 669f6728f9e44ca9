"""`rigbench.load`: stored runs, for a notebook."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable
from functools import cached_property
from typing import Any, overload

from rigbench.errors import InputError
from rigbench.store import layout
from rigbench.store.reader import read_runs
from rigbench.store.stored_run import StoredRun
from rigbench.store.table import Row, columns, trial_rows
from rigbench.store.timeseries import read_rows

_Path = str | os.PathLike[str]


class Results:
    """`trials` and `samples()` are lists of flat rows, as `pandas.DataFrame` takes them."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored
        self.folder = stored.folder
        self.run = stored.record
        self.hosts = stored.hosts
        self.damaged = stored.damaged
        trials = [*stored.trials, *stored.replaced]
        self._trials = [one for trial in trials for one in (trial, *trial.nodes)]
        self.trials = _with_every_column([row for t in trials for row in trial_rows(stored, t)])

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        """The records of summary.json. They are computed, since that file may be old or absent."""
        from rigbench.analysis.analysis import Analysis  # Imports SciPy.
        from rigbench.report.summary import summary_records

        records = summary_records(Analysis([self._stored]))
        return list(json.loads(json.dumps(records)))  # Plain lists and maps, as in the file.

    def samples(self, monitor: str | None = None) -> list[Row]:
        """Every trial's time series, or a monitor's; `host` and `id` join them to `trials`."""
        name = layout.SAMPLES if monitor is None else f"{layout.MONITORS}/{monitor}.csv"
        return [
            {"host": trial.record["host"], "id": trial.record["id"], **row}
            for trial in self._trials
            for row in read_rows(trial.folder / name)
        ]

    def __repr__(self) -> str:
        return f"<Results of {self.run['experiment']}: {len(self.trials)} trials in {self.folder}>"


class JoinedResults:
    """The rows of several runs, which `run` tells apart. Nothing is pooled across runs."""

    def __init__(self, runs: list[Results]) -> None:
        self.runs = runs
        self.damaged = [f"{each.folder}: {line}" for each in runs for line in each.damaged]
        self.trials = _with_every_column([row for each in runs for row in each.trials])

    @cached_property
    def summary(self) -> list[dict[str, Any]]:
        return [record for each in self.runs for record in each.summary]

    def samples(self, monitor: str | None = None) -> list[Row]:
        return [
            {"run": each.run["id"], **row} for each in self.runs for row in each.samples(monitor)
        ]

    def __repr__(self) -> str:
        return f"<Results of {len(self.runs)} runs: {len(self.trials)} trials>"


def _with_every_column(rows: list[Row]) -> list[Row]:
    names = columns(rows)
    return [{name: row.get(name) for name in names} for row in rows]


@overload
def load(run: _Path) -> Results: ...  # type: ignore[overload-overlap]
@overload
def load(run: _Path | Iterable[_Path], *more: _Path) -> JoinedResults: ...
def load(run: _Path | Iterable[_Path], *more: _Path) -> Results | JoinedResults:
    """Read a run's folder, or the latest run in an experiment's folder; or several of those."""
    is_path = isinstance(run, (str, os.PathLike))
    given = [run, *more] if isinstance(run, (str, os.PathLike)) else [*run, *more]
    if not given:
        raise InputError("the list of runs is empty; `rigbench runs` shows those that there are")
    runs = [Results(stored) for stored in read_runs(given)]
    results = runs[0] if is_path and not more else JoinedResults(runs)
    for line in results.damaged:
        warnings.warn(line, stacklevel=2)
    return results
