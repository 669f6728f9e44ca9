"""From stored trials to tables, a report and a summary for the terminal."""

from __future__ import annotations

import os


def write_all(run_folder: str | os.PathLike[str]) -> str:
    """Write a run's tables and reports into its folder, and return the terminal's summary."""
    # Imported here, so that commands which only print a table start quickly.
    from rigbench.report.writing import write_report
    from rigbench.store.reader import read_run

    run = read_run(run_folder)
    return write_report([run], run.folder)
