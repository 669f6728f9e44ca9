"""`rigbench export`."""

from __future__ import annotations

from pathlib import Path

import click

from rigbench.cli import _output
from rigbench.errors import InputError, RigbenchError
from rigbench.text import plural


@click.command("export")
@click.argument("run")
@click.option(
    "--to",
    type=click.Choice(["bencher", "github-benchmark", "openmetrics"], case_sensitive=False),
    required=True,
    help="The format: Bencher's, github-action-benchmark's, or Prometheus's.",
)
@click.option(
    "-o",
    "--output",
    metavar="PATH",
    default="-",
    help="Write this file, not standard output. For github-benchmark, a PATH that does not end "
    "in .json is a folder, which gets smaller-is-better.json and bigger-is-better.json.",
)
@click.option(
    "--timestamps",
    is_flag=True,
    help="With openmetrics, date each sample at the run's start, to backfill a database.",
)
def command(run: str, to: str, output: str, timestamps: bool) -> None:
    """Write a run's means for a service that tracks them over time.

    RUN is a run's folder, or an experiment's for its latest run. What was not measured is left
    out, and standard error says why.

    \b
    Examples:
      rigbench export results/fcn --to bencher -o bencher.json
      rigbench export results/fcn --to github-benchmark -o benchmarks
      rigbench export results/fcn --to openmetrics
    """
    from rigbench.analysis.analysis import Analysis
    from rigbench.report.document import one_line
    from rigbench.report.export import bencher, github_benchmark, openmetrics
    from rigbench.report.export.means import gaps, means
    from rigbench.store.reader import read_run

    if timestamps and to != "openmetrics":
        raise InputError("--timestamps needs --to openmetrics; the other services date a report")
    analysis = Analysis([read_run(run)])
    found, notes = means(analysis.series), gaps(analysis)
    if to == "bencher":
        _output.write(output, bencher.render(found))
    elif to == "openmetrics":
        _output.write(output, openmetrics.render(analysis, found, timestamps))
    else:
        notes += github_benchmark.without_direction(found)
        if output == "-" or output.lower().endswith(".json"):
            _output.write(output, github_benchmark.render(found, "lower"))
            if bigger := sum(one.metric.better == "higher" for one in found):
                notes.append(
                    f"A file has one direction, so this one lacks {plural(bigger, 'figure')} for "
                    "which bigger is better. Give -o a folder to get both files."
                )
        else:
            for better, name in github_benchmark.FILES.items():
                _output.write(Path(output, name), github_benchmark.render(found, better))
    for note in notes:
        click.echo(one_line(note), err=True)
    if not found:
        raise RigbenchError(f"no trial of {run} ended well, so the export has no figure")
