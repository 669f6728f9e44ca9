"""`rigbench measure`: one command, on this machine, without Ansible."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING

import click

from rigbench.cli.main import EXIT_FAILED, EXIT_INTERRUPTED
from rigbench.errors import InputError, RigbenchError

if TYPE_CHECKING:
    from rigbench.model.plan import Command
    from rigbench.model.records import Trial

_SHORTEST_INTERVAL_S = 0.001
_LONGEST_INTERVAL_S = 86400


@click.command("measure", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
@click.option(
    "-r",
    "--repetitions",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=1,
    help="How many times to run the command. Default 1.",
)
@click.option(
    "--interval", metavar="SECONDS", default="0.1", help="The sampling period. Default 0.1."
)
@click.option("--show-output", is_flag=True, help="Show the command's output as it runs.")
@click.option(
    "--json", "json_file", metavar="FILE", help="Write the trials' records there; - is stdout."
)
def command(
    words: tuple[str, ...],
    repetitions: int,
    interval: str,
    show_output: bool,
    json_file: str | None,
) -> None:
    """Measure the time, memory and energy of a command on this machine.

    The command runs here, with this environment and no standard input. One quoted argument is
    run by `sh -c`.

    \b
    Examples:
      rigbench measure -r 5 -- python train.py --epochs 1
      rigbench measure --json trials.json -- 'zcat data.gz | ./infer'
    """
    if not words or not words[0].strip():
        raise InputError("name a command, as in: rigbench measure -- python train.py")
    interval_s = _interval_s(interval)
    if json_file == "-" and sys.stdout is None:
        raise InputError("--json -: standard output is closed; name a file")
    if json_file is not None and json_file != "-":
        _check_writable(Path(json_file))
    if sys.platform != "linux":
        raise RigbenchError(
            "measuring needs Linux; `rigbench run -i INVENTORY` reaches such a host"
        )

    # With the records on stdout, all other output goes to stderr.
    with redirect_stdout(sys.stderr if json_file == "-" else sys.stdout):
        trials, stderr_tail = _measure(_command(words), repetitions, interval_s, show_output)
    from rigbench.report.measured import summary

    try:
        if json_file is not None:
            _write(json_file, trials)
    finally:  # If the records are lost, the summary is all there is.
        text = summary(" ".join(words), trials, "" if show_output else stderr_tail)
        click.echo(text, nl=False, err=json_file == "-")
    statuses = {trial["status"] for trial in trials}
    if statuses != {"ok"}:
        sys.exit(EXIT_INTERRUPTED if "cancelled" in statuses else EXIT_FAILED)


def _measure(
    line: Command, repetitions: int, interval_s: float, show_output: bool
) -> tuple[list[Trial], str]:
    """The trials, and the end of the stderr of the last that failed."""
    import gc
    import tempfile
    from importlib import import_module

    gc.disable()  # Collecting during the imports only slows the start.
    from rigbench.linux.folders import remove_tree
    from rigbench.measuring.bench import Bench
    from rigbench.model.plan import main_process
    from rigbench.runtimes.request import TrialRequest
    from rigbench.runtimes.scratch import Scratch
    from rigbench.store import layout
    from rigbench.store.files import last_lines
    from rigbench.store.trials import trial_record, unmeasured

    trials: list[Trial] = []
    stderr_tail = ""
    workload = "shell" if isinstance(line, str) else os.path.basename(line[0])
    shows_progress = repetitions > 1 and sys.stderr.isatty() and not show_output
    with Bench() as bench, Scratch() as scratch:
        bench.prepare()
        import_module("rigbench.report.measured")  # While the subreaper starts.
        gc.freeze()  # Or the collector scans every module again, during a trial and at exit.
        gc.enable()
        _on_interrupt(lambda *_: bench.cancel())
        folder = scratch.path
        for repetition in range(1, repetitions + 1):
            if shows_progress:
                click.echo(f"\rTrial {repetition} of {repetitions}", nl=False, err=True)
            out = Path(tempfile.mkdtemp(dir=folder))
            request = TrialRequest(
                [main_process(line)],
                folder=folder,
                cwd=Path.cwd(),
                out=out,
                host_env=os.environ,
                interval_s=interval_s,
                show_output=show_output,
            )
            try:
                measurement, can_go_on = bench.run(request), True
            except OSError as error:  # The finished trials are still wanted.
                why = f"{error}; logs go to {folder.parent}, and TMPDIR names another folder"
                measurement, can_go_on = unmeasured("failed", why), False
            remove_tree(out)
            trials.append(
                trial_record(
                    measurement,
                    id=f"{workload}-{repetition}",
                    case=workload,
                    host="localhost",
                    workload=workload,
                    task="other",
                    params={},
                    repetition=repetition,
                    attempt=1,
                )
            )
            if measurement["status"] == "failed":
                stderr_tail = last_lines(folder / layout.STDERR)
            if measurement["status"] == "cancelled" or not can_go_on:
                break
    _on_interrupt(signal.default_int_handler)  # Writing to a pipe may block.
    if shows_progress:
        click.echo("\r\x1b[K", nl=False, err=True)
    return trials, stderr_tail


def _on_interrupt(handler: Callable[..., object]) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, handler)


def _command(words: tuple[str, ...]) -> Command:
    is_script = len(words) == 1 and re.search(r"[\s;|&<>$]", words[0])
    return words[0] if is_script and not shutil.which(words[0]) else list(words)


def _interval_s(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        from rigbench.spec import units  # Slow to import, so only for 100ms or 0,5.

        try:
            seconds = units.seconds(text.strip())
        except ValueError as error:
            raise InputError(f"--interval: {error}") from None
    if not _SHORTEST_INTERVAL_S <= seconds <= _LONGEST_INTERVAL_S:
        raise InputError(
            f"--interval {text}: give from {_SHORTEST_INTERVAL_S} to {_LONGEST_INTERVAL_S} seconds"
        )
    return seconds


def _check_writable(path: Path) -> None:
    """Before the trials, which may take hours."""
    if path.is_dir():
        raise InputError(f"--json {path}: this is a folder; name a file")
    if not path.parent.is_dir():
        raise InputError(f"--json {path}: there is no folder {path.parent}; create it first")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"--json {path}: you may not write there; name another file")


def _write(json_file: str, trials: list[Trial]) -> None:
    text = json.dumps(trials, indent=1, allow_nan=False) + "\n"
    if json_file == "-":
        click.echo(text, nl=False)
        return
    try:  # In place, since it may be a device or a pipe.
        Path(json_file).write_text(text, encoding="ascii")
    except OSError as error:
        raise RigbenchError(
            f"the records were not saved, as {json_file} cannot be written: {error.strerror}"
        ) from None
