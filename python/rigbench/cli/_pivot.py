"""What `rigbench plot` and `rigbench table` share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from rigbench.cli._memory import collect_seldom
from rigbench.cli._pairs import named_values
from rigbench.errors import InputError

if TYPE_CHECKING:
    from rigbench.report.pivot.values import PivotValues

Option = tuple[str, str]  # Its name, for messages, and what was given.
_MOST_WARNINGS = 12

runs_argument = click.argument("runs", metavar="RUN...", nargs=-1, required=True)
where_option = click.option(
    "--where",
    metavar="NAME=VALUE",
    multiple=True,
    help="Keep only the cases with this value. Repeat it for more names, or more values of one.",
)
title_option = click.option(
    "--title", default="", help="Your own title. What was measured is still stated below it."
)


def read_values(
    runs: tuple[str, ...], across: Option, by: Option | None, metric: Option, where: tuple[str, ...]
) -> PivotValues:
    """Gaps, and the report's warnings about the chosen cases, go to standard error."""
    from rigbench.analysis import dimensions
    from rigbench.analysis.analysis import Analysis
    from rigbench.analysis.pivot import pivot
    from rigbench.analysis.series import hosts_of, series_of
    from rigbench.report import gpu_health, problems
    from rigbench.report.document import Bullets, one_line
    from rigbench.report.numbers import distinct
    from rigbench.report.pivot.values import PivotValues
    from rigbench.store.reader import read_runs

    wanted: dict[str, list[str]] = {}
    for pair in where:
        [(name, value)] = named_values("--where", [pair], "model=resnet50").items()
        wanted.setdefault(name, []).append(value)
    if "" in runs:  # As from a variable that is not set.
        raise InputError("a run's name is empty; give one such as results/smoke")
    collect_seldom()
    stored = read_runs(runs)
    hosts = hosts_of(stored)
    every = dimensions.in_spec_order(series_of(hosts))
    if not every:
        raise InputError(f"{stored[0].folder} has no trials yet; `rigbench status` collects them")
    first = dimensions.find(*across, every)
    second = dimensions.find(*by, every) if by else None
    if by and first == second:
        raise InputError(f"{across[0]} and {by[0]} are both {first.name}; give two different ones")
    arranged = pivot(dimensions.select(every, wanted), every, first, second)
    if not arranged.series:
        names = " and ".join(one.name for one in (first, second) if one)
        raise InputError(f"none of the chosen cases has {names}")
    values = PivotValues(arranged, metric[1], metric[0])

    ran = {(one.host, one.case["case"]) for one in every}
    unstarted = [host.label for host in hosts for c in host.planned if (host, c["case"]) not in ran]
    notes = list(values.notes())
    if unstarted:
        notes.append(f"The run has no trial of some planned cases, on {distinct(unstarted)}.")
    shown = arranged.series
    warnings = problems.warnings(Analysis(stored, shown)) + gpu_health.problems(shown)
    notes += (f"Warning: {text}" for text in Bullets(warnings, _MOST_WARNINGS, "the report").shown)
    for note in notes:
        click.echo(one_line(note), err=True)
    return values
