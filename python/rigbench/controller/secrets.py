"""Finds the values of a plan's `secrets:`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from rigbench.errors import InputError
from rigbench.model.plan import Plan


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
