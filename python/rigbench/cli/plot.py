"""`rigbench plot`."""

from __future__ import annotations

from pathlib import Path

import click

from rigbench.cli._output import write
from rigbench.cli._pivot import read_values, runs_argument, title_option, where_option
from rigbench.errors import InputError


@click.command("plot")
@runs_argument
@click.option("--x", metavar="PARAM", required=True, help="What goes along the x axis.")
@click.option("--y", metavar="METRIC", required=True, help="The metric, as [PHASE/]NAME.")
@click.option("--by", metavar="PARAM", help="Draw a series for each value of this.")
@where_option
@title_option
@click.option(
    "--width",
    metavar="PIXELS",
    type=click.IntRange(240, 4000),
    default=640,
    show_default=True,
    help="320 suits one column of a two-column paper.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="The file to write: .svg, .pdf or .png.",
)
def command(
    runs: tuple[str, ...],
    x: str,
    y: str,
    by: str | None,
    where: tuple[str, ...],
    title: str,
    width: int,
    output: Path,
) -> None:
    """Draw a metric against a parameter, with 95% intervals.

    PARAM is a parameter, or host, workload, task or case. METRIC is named as in trials.csv: wall_s
    is of the whole process, train/wall_s of a phase, and work/wall_s of each case's work phase.
    Nothing is pooled: whatever else varies gets its own series or panel.

    \b
    Examples:
      rigbench plot results/fcn --x batch --y work/energy_j --by framework -o energy.pdf
      rigbench plot results/chat --x concurrency --y ttft_p95_s --width 320 -o ttft.svg
    """
    from rigbench.report.charts import vega
    from rigbench.report.pivot.figure import figure

    kind = output.suffix.lower().removeprefix(".")
    if kind not in vega.FORMATS:
        raise InputError(f"-o {output}: end the name in .svg, .pdf or .png")
    if not output.parent.is_dir():
        raise InputError(f"-o: the folder {output.parent} does not exist; create it first")
    values = read_values(runs, ("--x", x), None if by is None else ("--by", by), ("--y", y), where)
    write(output, vega.picture(figure(values, title, width), kind, width))
