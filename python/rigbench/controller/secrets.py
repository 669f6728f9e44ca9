"""Finds the values of a plan's `secrets:`, and the logins of the URLs that its host reads."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rigbench.agent.journal import read_json
from rigbench.errors import InputError
from rigbench.masking.logins import as_secret, without_logins
from rigbench.model.plan import Plan, containers
from rigbench.store.files import write_json


def resolve(plan: Plan, host: str, variables: Mapping[str, Any]) -> dict[str, str]:
    """From the host's inventory variables, vault included, else the controller's environment."""
    found = {}
    for case in plan["cases"]:
        for name in case["secrets"].values():
            value = variables[name] if name in variables else os.environ.get(name)
            if value is None or value == "":
                raise InputError(
                    f"{case['workload']} needs the secret {name}, which is not set for {host}. "
                    f"Export {name}, or define it in the inventory's vault."
                )
            found[name] = str(value)
    return found


def take_logins(plan: Plan) -> dict[str, str]:
    """Removes them from the URLs of `pip:` and `build:`, and returns them as secrets."""
    found: dict[str, str] = {}

    def take(text: str) -> str:
        found.update(as_secret(text))
        return without_logins(text)

    for case in plan["cases"]:
        case["pip"] = [take(entry) if isinstance(entry, str) else entry for entry in case["pip"]]
        for container in containers(case):
            if (build := container["build"]) and build["git"]:
                build["git"] = take(build["git"])
    return found


def hand_over(logins: Mapping[str, Mapping[str, str]], run: Path, scratch: Path) -> None:
    """By host, for the processes that start the hosts. `scratch` goes when this command ends."""
    if any(logins.values()):
        folder = scratch / "logins"
        folder.mkdir(mode=0o700, exist_ok=True)
        known = read_json(folder / run.name) or {}  # A play may plan a few hosts at a time.
        write_json(folder / run.name, {**known, **logins})


def handed_over(host: str, run: Path, scratch: Path) -> dict[str, str]:
    return dict((read_json(scratch / "logins" / run.name) or {}).get(host, {}))
