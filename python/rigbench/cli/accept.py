"""`rigbench accept`."""

from __future__ import annotations

import click

from rigbench.cli.main import EXIT_FAILED
from rigbench.errors import InputError


@click.command("accept")
@click.argument("run")
@click.option(
    "--within",
    metavar="PERCENT",
    default="5",
    show_default=True,
    help="How much worse than its reference a host's figure may be.",
)
@click.option("--baseline", metavar="RUN", help="Compare with this run's hosts, not with peers.")
@click.option("--json", "as_json", is_flag=True, help="Print the verdicts and figures as JSON.")
def command(run: str, within: str, baseline: str | None, as_json: bool) -> None:
    """Give each host of a run a verdict, and exit 1 if any is rejected.

    A host is rejected if it is slower than the median of like hosts, lacks a test or some of their
    hardware, computed a wrong value, or has a GPU that showed a fault.

    \b
    Examples:
      rigbench run acceptance -i new-nodes.yml --set size=full
      rigbench accept results/acceptance
      rigbench accept results/acceptance --baseline golden/acceptance --within 3 --json
    """
    from rigbench.analysis.acceptance.verdicts import judge
    from rigbench.analysis.limits import percentage
    from rigbench.report.acceptance import acceptance_document, to_json
    from rigbench.report.formats import terminal
    from rigbench.store.reader import read_run

    sign, share = percentage(within, "--within")
    if sign == "-" or not 0 < share < 1:
        raise InputError(f"--within {within}: give a percentage above 0 and below 100, such as 5")
    if "" in (run, baseline):  # As from a variable that is not set.
        raise InputError("a run's name is empty; give one such as results/acceptance")
    found = judge(read_run(run), share, read_run(baseline) if baseline else None)
    text = to_json(found) if as_json else terminal.render(acceptance_document(found))
    click.echo(text, nl=False)
    if not found.passed:
        raise SystemExit(EXIT_FAILED)
