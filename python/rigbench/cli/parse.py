"""`rigbench parse`: metrics from logs that already exist."""

from __future__ import annotations

import json
import sys
from pathlib import Path

import click

from rigbench.cli.main import EXIT_BAD_INPUT
from rigbench.errors import InputError
from rigbench.logs.format import format_ids
from rigbench.report.document import Table, one_line
from rigbench.report.formats.markdown import render_table
from rigbench.report.log_tables.files import LogFiles, logs_under


@click.command("parse")
@click.argument("paths", metavar="PATH...", nargs=-1, type=click.Path(readable=False))
@click.option(
    "--format",
    "log_format",
    metavar="ID",
    default="auto",
    help="The logs' format, such as keras or perf-stat. By default it is detected.",
)
@click.option(
    "--batch-size",
    metavar="N",
    type=click.IntRange(1, 10**12),
    help="Samples in a batch, over all GPUs, for logs that do not say.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each file.")
def command(paths: tuple[str, ...], log_format: str, batch_size: int | None, as_json: bool) -> None:
    """Read metrics from the logs of training runs and monitors.

    A PATH is a log, a folder of logs, or - for standard input. A published study's tree, such as
    caffe/output_fcn5_2gpu.log or measurements_train/, becomes that study's tables.

    \b
    Examples:
      rigbench parse train.log
      python train.py 2>&1 | rigbench parse --json -
      rigbench parse deep-learning-benchmarks/
    """
    if "" in paths or (not paths and sys.stdin.isatty()):
        raise InputError("name a log or a folder of logs, or pipe a log in")
    known = {name.replace("_", "-"): name for name in ("auto", *format_ids())}
    if not (format_id := known.get(log_format.lower().replace("_", "-"))):
        raise InputError(f"--format {log_format}: choose one of {', '.join(format_ids())}")
    failed = False
    for text in paths or ("-",):
        files = LogFiles(batch_size)
        path = Path(text)
        if text != "-" and path.is_dir():
            tables = _read_folder(path, format_id, files)
        else:
            tables = files.read_single(path, format_id)
        if as_json:
            for file, log in files.logs:
                name = text if file == path else str(file)
                record = {"file": name, "format": log.format, "metrics": log.metrics}
                missing = {metric: str(reason) for metric, reason in log.missing.items()}
                click.echo(json.dumps(record | ({"missing": missing} if missing else {})))
        else:
            for table in tables:
                click.echo(render_table(table) + "\n")
        for message in files.errors:
            click.echo(f"rigbench: {one_line(message)}", err=True)
        failed = failed or bool(files.errors)
    if failed:
        sys.exit(EXIT_BAD_INPUT)


def _read_folder(folder: Path, format_id: str, files: LogFiles) -> list[Table]:
    from rigbench.report.log_tables import frameworks, green_ai

    paths = list(logs_under(folder))
    tables = frameworks.read_trees(paths, files) + green_ai.read_trees(paths, files)
    if not tables:
        for path in paths:
            tables += files.read_single(path, format_id, may_be_other=True)
    if not tables and not files.errors:
        files.errors.append(f"{folder}: no log in this folder is recognised; try one by its name")
    elif others := [str(path) for path in paths if path not in files.accounted_for]:
        more = f" and {len(others) - 1} more" if others[1:] else ""
        click.echo(f"rigbench: passed over {one_line(others[0])}{more}", err=True)
    return tables
