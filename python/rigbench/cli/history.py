"""`rigbench history`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigbench.cli._memory import collect_seldom
from rigbench.cli._output import write
from rigbench.cli.main import EXIT_FAILED
from rigbench.errors import InputError

if TYPE_CHECKING:
    from rigbench.analysis.history.history import History

_PAGE = "history.html"


@click.command("history")
@click.argument("folder", metavar="EXPERIMENT_FOLDER", type=click.Path(path_type=Path))
@click.option(
    "--metric",
    "metrics",
    metavar="[PHASE/]NAME[=PERCENT]",
    multiple=True,
    help="Follow this in place of the defaults, with the least change that counts. Repeatable.",
)
@click.option(
    "--by-hardware", is_flag=True, help="Tell hosts apart by their hardware, not by their names."
)
@click.option(
    "--fail-on-change",
    is_flag=True,
    help="Exit 1 if the newest run is the first to confirm a change for the worse.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help=f"Write the page to this file, and not to {_PAGE} in the experiment's folder.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and write a page only with -o.")
def command(
    folder: Path,
    metrics: tuple[str, ...],
    by_hardware: bool,
    fail_on_change: bool,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find the runs at which results changed for good.

    It follows each case on each host over all runs of an experiment: the time and energy of its
    work, and the spec's metrics that have `better`. For each lasting change it says what else
    changed there, such as the commit, a label, the driver, the kernel or a package.

    \b
    Examples:
      rigbench history results/nightly
      rigbench history results/nightly --fail-on-change -o public/index.html
      rigbench history results/nightly --metric train/wall_s=1 --json
    """
    from rigbench.analysis.history.history import History
    from rigbench.analysis.limits import parse_limits
    from rigbench.report.formats import terminal
    from rigbench.report.history.as_json import to_json
    from rigbench.report.history.contents import short_history
    from rigbench.report.history.reading import read_history

    collect_seldom()
    named, folder = parse_limits(list(metrics), None) if metrics else [], folder.expanduser()
    if len({limit.metric for limit in named}) < len(named):
        raise InputError("--metric: a history has one direction for a metric, so give one sign")
    history = History(read_history(folder, all_metrics=bool(named)), named, by_hardware)
    for trend in history.trends if fail_on_change and named else ():
        if not trend.metric.better:
            raise InputError(
                f"--fail-on-change: which way is worse for {trend.key}? Write --metric "
                f"{trend.key}=+3 to fail on a rise of 3%, or {trend.key}=-3 on a fall"
            )
    text = to_json(history) if as_json else terminal.render(short_history(history))
    click.echo(text.rstrip("\n"))
    if output or not as_json:
        page = output or folder / _PAGE
        try:
            write(page, _page(history))
            click.echo(f"\nPage: {page}", err=as_json)
        except InputError as error:
            if output:
                raise
            # Someone else's results can still be read.
            click.echo(f"rigbench: {error}; name another file with -o", err=True)
    if fail_on_change and history.has_new_regression:
        raise SystemExit(EXIT_FAILED)


def _page(history: History) -> str:
    from rigbench.report.formats import html
    from rigbench.report.history.contents import full_history

    return html.render(full_history(history))
