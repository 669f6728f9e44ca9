"""Writes the files that are derived from stored trials."""

from __future__ import annotations

import json
from pathlib import Path

from rigbench.analysis.analysis import Analysis
from rigbench.report import contents
from rigbench.report.formats import html, latex, markdown, terminal
from rigbench.report.summary import summary_records
from rigbench.store import layout
from rigbench.store.files import write_text
from rigbench.store.reader import read_run
from rigbench.store.stored_run import StoredRun
from rigbench.store.table import to_csv, trial_rows


def write_all(run_folder: Path) -> str:
    """Write a run's tables and reports into its folder, and return the terminal's summary."""
    run = read_run(run_folder)
    return write_report([run], run.folder)


def write_report(runs: list[StoredRun], folder: Path, latex_file: Path | None = None) -> str:
    analysis = Analysis(runs)
    values = {t: v for series in analysis.series for t, v in zip(series.trials, series.all_values)}
    rows = [row for run in runs for t in run.trials for row in trial_rows(run, t, values[t])]
    rows += [row for run in runs for t in run.replaced for row in trial_rows(run, t)]
    # A record to a line: indenting takes json's slow path, and would triple the size.
    records = ",\n".join(json.dumps(one, allow_nan=False) for one in summary_records(analysis))
    document = contents.full_report(analysis)

    folder.mkdir(parents=True, exist_ok=True)
    write_text(folder / layout.TRIALS_TABLE, to_csv(rows))
    write_text(folder / layout.SUMMARY, f"[\n{records}\n]\n")
    write_text(folder / layout.REPORT_MARKDOWN, markdown.render(document))
    write_text(folder / layout.REPORT_HTML, html.render(document))
    if latex_file:
        write_text(latex_file, latex.render(document))
    summary = terminal.render(contents.short_report(analysis))
    return f"{summary}\nReport: {folder / layout.REPORT_HTML}\n"
