"""`rigbench.load`: a stored run, for a notebook."""

from __future__ import annotations

import os
import warnings

from rigbench.store import layout
from rigbench.store.reader import read_run
from rigbench.store.stored_run import StoredRun
from rigbench.store.table import Row, columns, trial_row
from rigbench.store.timeseries import read_rows
from rigbench.store.values import trial_values


class Results:
    """`trials` and `samples()` are lists of flat rows, as `pandas.DataFrame` takes them."""

    def __init__(self, stored: StoredRun) -> None:
        self._stored = stored
        self.folder = stored.folder
        self.run = stored.record
        self.hosts = stored.hosts
        self.damaged = stored.damaged
        rows = [trial_row(stored, t, trial_values(t.record, stored)) for t in stored.trials]
        names = columns(rows)
        self.trials: list[Row] = [{name: row.get(name) for name in names} for row in rows]

    def samples(self, monitor: str | None = None) -> list[Row]:
        """Every trial's time series, or a monitor's; `host` and `id` join them to `trials`."""
        name = layout.SAMPLES if monitor is None else f"{layout.MONITORS}/{monitor}.csv"
        return [
            {"host": trial.record["host"], "id": trial.record["id"], **row}
            for trial in self._stored.trials
            for row in read_rows(trial.folder / name)
        ]

    def __repr__(self) -> str:
        return f"<Results of {self.run['experiment']}: {len(self.trials)} trials in {self.folder}>"


def load(run: str | os.PathLike[str]) -> Results:
    """Read a run's folder, or the latest run in an experiment's folder."""
    stored = read_run(run)
    for line in stored.damaged:
        warnings.warn(line, stacklevel=2)
    return Results(stored)
