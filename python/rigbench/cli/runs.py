"""`rigbench runs`"""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigbench.cli._ansible import json_option, results_option
from rigbench.cli._pairs import named_values
from rigbench.errors import InputError
from rigbench.text import SHORT_COMMIT

if TYPE_CHECKING:
    from rigbench.store.listing import ListedRun


@click.command("runs")
@click.argument("experiment", required=False)
@click.option(
    "--label", "labels", multiple=True, metavar="NAME=VALUE", help="Only the runs with this label."
)
@results_option
@json_option
def command(
    experiment: str | None, labels: tuple[str, ...], results_dir: str | None, as_json: bool
) -> None:
    """List the stored runs, newest first.

    EXPERIMENT is a name, or a folder. No host is contacted, so a status is the last one
    that was collected.

    \b
    Examples:
      rigbench runs
      rigbench runs fcn --label pr=123
    """
    from rigbench.report.document import columns_of
    from rigbench.report.formats.terminal import grid
    from rigbench.store.listing import listed, run_folders

    wanted = named_values("--label", labels, example="pr=123")
    folder, runs = Path(results_dir or "results"), []
    for run in run_folders(folder, experiment):
        try:
            runs.append(listed(run))
        except InputError as error:
            click.echo(f"rigbench: {error}", err=True)
    runs = [run for run in runs if wanted.items() <= run["labels"].items()]
    runs.sort(key=lambda run: run["started"], reverse=True)
    if as_json:
        click.echo(json.dumps(runs, indent=1))
    elif runs:
        rows = [_row(run) for run in runs]
        columns = columns_of(rows, texts=rows[0].keys() - {"Cases"})
        click.echo(grid([column for column in columns if any(column.cells)]))
    else:
        click.echo(f"There is no {'such ' if wanted else ''}run in {folder}.", err=True)


def _row(run: ListedRun) -> dict[str, str]:
    git, hosts = run["git"], run["hosts"]
    commit = (
        [git["commit"][:SHORT_COMMIT], git["branch"], git["dirty"] and "(dirty)"] if git else []
    )
    return {
        "Run": min(run["run"], os.path.relpath(run["run"]), key=len),
        "Started (UTC)": run["started"][:16].replace("T", " "),
        "Status": run["status"],
        "Hosts": ", ".join(hosts) if len(hosts) < 3 else f"{len(hosts)} hosts",
        "Cases": str(run["cases"]),
        "Commit": " ".join(word for word in commit if isinstance(word, str)),
        "Labels": " ".join(f"{name}={value}" for name, value in run["labels"].items()),
    }
