"""Keeps the logins of a spec's URLs out of what a run stores of the spec and of `--set`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from rigbench.masking.logins import HIDDEN, login_of, secret_parts, without_logins
from rigbench.spec.matrix import Combination
from rigbench.spec.model import Workload
from rigbench.spec.nodes import Node
from rigbench.spec.parameters import plain


class Logins:
    def __init__(self, cases: Iterable[Combination], variables: Mapping[str, Any]) -> None:
        self._logins: set[str] = set()
        for case in cases:
            for login in filter(None, map(login_of, _urls(case.workload))):
                self._logins.add(login)
                _check_params(case.workload, login)
            for node in filter(None, map(case.waiting.get, ("pip", "build"))):
                self._logins.update(_before_rendering(node, variables))
        self._parts = {part for login in self._logins for part in secret_parts(login)}

    def hidden_in_spec(self, spec: dict[str, Any]) -> dict[str, Any]:
        """Of the form that run.json stores."""
        return dict(_each_value({**spec, "vars": self.hidden(spec.get("vars", {}))}, _public))

    def hidden(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Any other URL stays whole, since a resumed run reads `--set` from its record."""
        return dict(_each_value(variables, self._hide))

    def _hide(self, value: object) -> object:
        text = str(value)
        if text in self._parts:
            return HIDDEN
        for login in self._logins:
            text = text.replace(f"//{login}@", "//")
        return text if isinstance(value, str) else value


def _urls(workload: Workload) -> Iterator[str]:
    yield from (entry for entry in workload.pip if isinstance(entry, str))
    yield from (each.git for each in (workload.source, workload.build) if each and each.git)


def _before_rendering(node: Node, variables: Mapping[str, Any]) -> Iterator[str]:
    """The logins of a key that waits for a host, as far as its variables show them."""

    def value(found: re.Match[str]) -> str:
        inner: Any = variables
        for name in found[1].split("."):
            inner = inner.get(name, "") if isinstance(inner, Mapping) else ""
        return str(inner)

    text = re.sub(r"\{\{\s*vars\.([\w.-]+)[^{}]*\}\}", value, str(plain(node, lambda n: n.text)))
    return filter(None, map(login_of, re.split(r"(?=\b\w+://)", text)))


def _check_params(workload: Workload, login: str) -> None:
    for name, node in workload.params.items():
        if node.text in secret_parts(login):
            raise node.place.error(
                f"{name} is a URL's password, and a parameter labels the results; "
                f"put it under `vars:`, and write {{{{ vars.{name} }}}}"
            )


def _public(value: object) -> object:
    return without_logins(value) if isinstance(value, str) else value


def _each_value(value: Any, change: Callable[[object], object]) -> Any:
    if isinstance(value, Mapping):
        return {key: _each_value(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [_each_value(item, change) for item in value]
    return change(value)
