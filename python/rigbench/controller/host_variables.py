"""Reading a host's inventory variables, with errors that name the host."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from rigbench.errors import InputError
from rigbench.model.nodes import TIMEOUT_S
from rigbench.spec import units

_T = TypeVar("_T")


def variable(
    host: str, variables: Mapping[str, Any], name: str, parse: Callable[[str], _T]
) -> _T | None:
    try:
        return None if variables.get(name) is None else parse(str(variables[name]).strip())
    except ValueError as error:
        raise InputError(f"{name} of {host}: {error}") from None


def node_timeout_s(host: str, variables: Mapping[str, Any]) -> float:
    return variable(host, variables, "rigbench_node_timeout", units.positive_seconds) or TIMEOUT_S
