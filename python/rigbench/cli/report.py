"""`rigbench report`."""

from __future__ import annotations

from pathlib import Path

import click

from rigbench.cli._memory import collect_seldom

_JOINT_FOLDER = Path("rigbench-report")


@click.command("report")
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write into this folder, and leave the runs as they are.",
)
@click.option(
    "--latex",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write the tables to this file as LaTeX.",
)
def command(runs: tuple[str, ...], output: Path | None, latex: Path | None) -> None:
    """Rebuild the tables and reports of stored runs.

    RUN is a run's folder, or an experiment's for its latest run. Several runs also get a joint
    report, in ./rigbench-report unless -o names a folder; their trials are never pooled.

    \b
    Examples:
      rigbench report results/smoke
      rigbench report before/fcn after/fcn -o joint --latex tables.tex
    """
    from rigbench.errors import InputError
    from rigbench.report.writing import write_report
    from rigbench.store.reader import read_runs

    collect_seldom()
    stored = read_runs(runs)
    if latex and not latex.parent.is_dir() and latex.parent != output:
        raise InputError(f"--latex: the folder {latex.parent} does not exist")
    if output is None and len(stored) > 1:
        for run in stored:
            write_report([run], run.folder)
    folder = output or (stored[0].folder if len(stored) == 1 else _JOINT_FOLDER)
    click.echo(write_report(stored, folder, latex), nl=False)
