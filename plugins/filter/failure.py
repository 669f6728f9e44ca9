from __future__ import annotations

DOCUMENTATION = """
name: failure
short_description: Say in a line why a task failed
description: [Internal to rigbench's roles.]
positional: task
options:
  _input: {description: The task's result., type: dict, required: true}
  task: {description: The task., type: dict, required: true}
"""

from collections.abc import Mapping
from typing import Any

_LONGEST = 600


def failure(result: Mapping[str, Any], task: Mapping[str, Any]) -> str:
    if task.get("no_log"):
        return f'"{task.get("name")}" failed; its output is hidden, as it may hold a secret'
    failures = [item for item in result.get("results", ()) if item.get("failed")] or [result]
    message = str(failures[0].get("msg", "")).strip()
    if errors := str(failures[0].get("stderr") or "").strip():
        message = message if errors in message else f"{task.get('name')}: {errors}"
    if len(message) > _LONGEST:  # The cause is usually at the end.
        message = f"{message[:100]} ... {message[100 - _LONGEST :]}"
    return message


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"failure": failure}
