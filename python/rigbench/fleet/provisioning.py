"""The controller's side of provisioning: each host's outcomes, and the table made of them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.fleet.action import RuntimeAction

Outcomes = dict[str, dict[str, str]]
_LONGEST_DETAIL = 600


class ProvisionAction(RuntimeAction):
    def note_file(self, topic: str) -> Path:
        """Kept between one host's tasks. Unlike a fact, it cannot outlive the run in a cache."""
        host = hashlib.sha256(self.task_vars["inventory_hostname"].encode()).hexdigest()[:16]
        return self.scratch / f"provision-{topic}-{host}"

    def outcomes(self) -> Outcomes:
        file = self.note_file("outcomes")
        return json.loads(file.read_text()) if file.exists() else {}

    def record(self, state: str, detail: str, role: str | None = None) -> dict[str, Any]:
        if state == "ready" and self._task.check_mode:
            state, detail = "checked", "a dry run proves nothing"
        outcome = {"state": state, "detail": " ".join(detail.split())}
        role = role or self._task._role.get_name(include_role_fqcn=False)
        self.note_file("outcomes").write_text(json.dumps({**self.outcomes(), role: outcome}))
        return {"changed": False, **outcome}


def describe_failure(task: Mapping[str, Any], result: Mapping[str, Any]) -> str:
    if task.get("no_log"):
        return f'"{task.get("name")}" failed; its output is hidden, as it may hold a secret'
    failures = [item for item in result.get("results", ()) if item.get("failed")] or [result]
    message = str(failures[0].get("msg", "")).strip()
    if errors := str(failures[0].get("stderr") or "").strip():
        message = message if errors in message else f"{task.get('name')}: {errors}"
    if len(message) > _LONGEST_DETAIL:  # A program's last words say most.
        message = f"{message[:100]} ... {message[100 - _LONGEST_DETAIL :]}"
    return message


def table_rows(outcomes: Outcomes) -> list[tuple[str, str]]:
    """Each line, with the state that gives it its colour."""
    width = max(map(len, outcomes))
    return [
        (f"  {role:{width}}  {outcome['state']:7}  {outcome['detail']}", outcome["state"])
        for role, outcome in outcomes.items()
    ]
