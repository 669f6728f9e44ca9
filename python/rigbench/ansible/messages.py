"""What a playbook says as it goes: lines for people, or events for `rigbench run` to draw."""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from rigbench.agent.job import ACTIVE, Progress
from rigbench.agent.tail import Current

VARIABLE = "_RIGBENCH_EVENTS"
# VARIABLE holds it. It is random, so that no text that Ansible quotes can pass for an event.
MARK = f"@rigbench-{os.urandom(8).hex()} "
_LINES_AT_ONCE = 1000


def emit(kind: str, text: str, **details: Any) -> None:
    from ansible.utils.display import Display

    if VARIABLE in os.environ:
        event = json.dumps({"kind": kind, "text": text, **details})
        # Escaped, since ansible-runner answers whatever looks like a prompt for one.
        Display().display(os.environ[VARIABLE] + event.replace("password", r"pas\u0073word"))
    elif text:
        Display().display(text)


def parse(text: str) -> list[dict[str, Any]]:
    events = []
    for line in text.split("\n"):
        with contextlib.suppress(ValueError, TypeError):
            if MARK in line:
                events.append(dict(json.JSONDecoder().raw_decode(line.partition(MARK)[2])[0]))
    return events


def emit_output(lines: list[str]) -> None:
    for start in range(0, len(lines), _LINES_AT_ONCE):
        emit("output", "\n".join(lines[start : start + _LINES_AT_ONCE]) + "\n")


def lines_of(event: dict[str, Any]) -> list[str]:
    return str(event["text"]).split("\n")[:-1]


def emit_current(host: str, current: Current) -> None:
    from rigbench.controller.output_view import describe

    shown = {key: value for key, value in current.items() if key != "clock_s"}
    text = f"{host}: {describe(current)}, for {duration(current['elapsed_s'])}"
    emit("current", text, host=host, current=shown)


def emit_note(text: str) -> None:
    emit("note", text)


def emit_progress(host: str, progress: Progress) -> None:
    text = f"{host}: {progress['done']} of {progress['total']} trials"
    if progress["state"] in ACTIVE:
        if progress["message"]:
            text += f", {progress['message']}"
        elif progress["left_s"]:
            text += f", about {duration(progress['left_s'])} left"
    emit("progress", text, host=host, progress=progress)


def duration(seconds: float) -> str:
    minutes = round(seconds / 60)
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60} h {minutes % 60} min"
