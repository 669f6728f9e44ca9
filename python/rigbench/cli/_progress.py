"""Shows a running experiment: a bar for each host on a terminal, plain lines elsewhere."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn
from rich.text import Text

from rigbench.agent.job import ACTIVE
from rigbench.ansible.messages import duration

# Drawing costs the controller CPU time, and the controller may be the host under measurement.
_REDRAWS_PER_S = 0.2


def print_lines(lines: list[str], *, err: bool = False) -> None:
    """In whatever encoding the terminal has."""
    encoding = (sys.stderr if err else sys.stdout).encoding
    click.echo("\n".join(lines).encode(encoding, "replace"), err=err)


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        if task.fields["note"] or not task.fields["ends"]:
            return Text(task.fields["note"] or "")
        left_s = task.fields["ends"] - time.monotonic()
        return Text(f"about {duration(left_s)} left" if left_s >= 1 else "almost done")


class Bars:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, markup=False, soft_wrap=True)
        self._tasks: dict[str, TaskID] = {}
        self._last_lines: dict[str, str] = {}
        self._progress = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(pulse_style="bar.back"),
            TextColumn("{task.fields[count]}"),
            _TimeLeft(),
            console=self._console,
            refresh_per_second=_REDRAWS_PER_S,
            disable=not self._console.is_terminal,
            redirect_stdout=False,
        )

    def say(self, text: str) -> None:
        self._console.print(Text.from_ansi(text))

    def show_output(self, lines: list[str], *, err: bool) -> None:
        if self._progress.live.is_started and (err or sys.stdout.isatty()):
            self._console.out("\n".join(lines))  # Above the bars.
            return
        with contextlib.suppress(BrokenPipeError):  # The run outlasts its reader.
            print_lines(lines, err=err)

    def begin(self, hosts: list[str]) -> None:
        for host in hosts:
            self._tasks[host] = self._progress.add_task(host, count="", note="starting", ends=None)
        self._progress.start()

    def update(self, event: dict[str, Any]) -> None:
        host, progress = event["host"], event["progress"]
        if self._progress.disable and self._last_lines.get(host) != event["text"]:
            self._last_lines[host] = event["text"]
            self.say(event["text"])
        self._progress.update(
            self._tasks[host],
            completed=progress["done"],
            total=progress["total"],
            count=f"{progress['done']}/{progress['total']}",
            note=progress["message"] if progress["state"] in ACTIVE else None,
            ends=progress["left_s"] and time.monotonic() + progress["left_s"],
            refresh=True,
        )

    def show_status(self, host: str, status: str) -> None:
        if status != "running":
            self._progress.update(self._tasks[host], note=status, refresh=True)

    def end(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
