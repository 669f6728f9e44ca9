"""`rigbench compare`."""

from __future__ import annotations

from pathlib import Path

import click

from rigbench.cli import _output
from rigbench.cli.main import EXIT_FAILED
from rigbench.errors import InputError

_FILE = click.Path(dir_okay=False, allow_dash=True)


@click.command("compare")
@click.argument("base")
@click.argument("new", required=False)
@click.option(
    "--between",
    metavar="NAME=BASE,NEW",
    help="Compare two values of a parameter within one run, in place of two runs.",
)
@click.option(
    "--fail-above",
    metavar="PERCENT",
    help="Fail if a case is significantly worse, by more than this.",
)
@click.option(
    "--metric",
    "metrics",
    metavar="[PHASE/]NAME[=PERCENT]",
    multiple=True,
    help="Judge this in place of time and energy, with its own limit if given. Repeatable.",
)
@click.option(
    "--fail-inconclusive", is_flag=True, help="Also fail what is over the limit, but unproven."
)
@click.option("--markdown", type=_FILE, help="Write Markdown for a pull request.")
@click.option("--json", type=_FILE, help="Write JSON.")
@click.option("--junit", type=_FILE, help="Write JUnit XML.")
def command(
    base: str,
    new: str | None,
    between: str | None,
    fail_above: str | None,
    metrics: tuple[str, ...],
    fail_inconclusive: bool,
    **outputs: str | None,
) -> None:
    """Compare two runs, and exit 1 on a regression.

    It judges time and energy, of the work phase and of the whole process; for a server under
    load, throughput, latency and energy per token. Whatever is missing, damaged or failed on the
    new side fails too. A FILE of - is standard output.

    \b
    Examples:
      rigbench compare old/fcn results/fcn --fail-above 5
      rigbench compare results/fcn --between rev=base,new --fail-above 5
      rigbench compare old/fcn results/fcn --metric train/wall_s=3 --json -
    """
    from rigbench.analysis.gate import judge
    from rigbench.analysis.limits import parse_limits
    from rigbench.analysis.pairing import across_runs, within_run
    from rigbench.report.formats import markdown, terminal
    from rigbench.report.verdict import gate_document
    from rigbench.report.verdict_exports import to_json, to_junit
    from rigbench.store.reader import read_run

    limits = parse_limits(list(metrics), fail_above)
    files = [name for name in outputs.values() if name]
    if fail_inconclusive and all(limit.share is None for limit in limits):
        raise InputError("--fail-inconclusive needs a limit; add one, as in --fail-above 5")
    if len({name if name == "-" else Path(name).resolve() for name in files}) < len(files):
        raise InputError("--markdown, --json and --junit each need a file of their own")
    if new is not None and between is None:
        pairing = across_runs(read_run(base), read_run(new))
    elif new is None and between is not None:
        pairing = within_run(read_run(base), between)
    else:
        raise InputError("give either two runs, or one run and --between NAME=BASE,NEW")

    gate = judge(pairing, limits, fail_inconclusive)
    document = gate_document(gate)
    exports = {"markdown": lambda _: markdown.render(document), "json": to_json, "junit": to_junit}
    for option, export in exports.items():
        if name := outputs[option]:
            _output.write(name, export(gate))
    click.echo(terminal.render(document), nl=False, err="-" in files)
    if not gate.passed:
        raise SystemExit(EXIT_FAILED)
