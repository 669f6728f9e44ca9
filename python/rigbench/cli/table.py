"""`rigbench table`."""

from __future__ import annotations

import click

from rigbench.cli._pivot import read_values, runs_argument, title_option, where_option


@click.command("table")
@runs_argument
@click.option("--rows", metavar="PARAM", required=True, help="Give each value of this a row.")
@click.option("--columns", metavar="PARAM", required=True, help="Give each value a column.")
@click.option("--metric", metavar="METRIC", required=True, help="The metric, as [PHASE/]NAME.")
@where_option
@title_option
@click.option(
    "--format",
    "kind",
    type=click.Choice(["markdown", "latex", "csv"], case_sensitive=False),
    default="markdown",
    show_default=True,
    help="LaTeX needs booktabs. CSV has every digit, in base units.",
)
def command(
    runs: tuple[str, ...],
    rows: str,
    columns: str,
    metric: str,
    where: tuple[str, ...],
    title: str,
    kind: str,
) -> None:
    """Print a metric by two parameters, with 95% intervals.

    PARAM is a parameter, or host, workload, task or case. METRIC is named as in trials.csv: wall_s
    is of the whole process, train/wall_s of a phase, and work/wall_s of each case's work phase.
    Nothing is pooled: whatever else varies gets its own rows.

    \b
    Examples:
      rigbench table results/fcn --rows model --columns framework --metric work/wall_s
      rigbench table results/fcn --rows case --columns host --metric energy_j --format latex
    """
    from rigbench.report.formats import latex, markdown
    from rigbench.report.pivot.table import table, to_csv

    across, down = ("--columns", columns), ("--rows", rows)
    values = read_values(runs, across, down, ("--metric", metric), where)
    if kind == "csv":
        text = to_csv(values)
    elif kind == "latex":
        experiment = values.pivot.series[0].host.run.record["experiment"]
        label = " ".join([experiment, metric, rows, columns, *where])
        text = latex.render_tables([(label, table(values, title))])
    else:
        text = markdown.render_table(table(values, title)) + "\n"
    click.echo(text.encode(errors="backslashreplace"), nl=False)
