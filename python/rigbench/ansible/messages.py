"""What a playbook says as it goes: lines for people, or events for `rigbench run` to draw."""

from __future__ import annotations

import json
import os
from typing import Any

from rigbench.agent.job import ACTIVE, Progress

VARIABLE = "_RIGBENCH_EVENTS"
_MARK = "@rigbench "


def emit(kind: str, text: str, **details: Any) -> None:
    from ansible.utils.display import Display

    if VARIABLE in os.environ:
        Display().display(_MARK + json.dumps({"kind": kind, "text": text, **details}))
    elif text:
        Display().display(text)


def parse(line: str) -> dict[str, Any] | None:
    try:
        return dict(json.JSONDecoder().raw_decode(line.partition(_MARK)[2])[0])
    except (ValueError, TypeError):
        return None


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
