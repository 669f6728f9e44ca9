"""The names that a template may use, and the step from a templated node to a plain one."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rigbench.spec.nodes import Node, SpecError, TextNode, from_data, has_template, quote, suggest
from rigbench.spec.parameters import FALSE_WORDS, TRUE_WORDS, Switch

_PREFIXES = {"needs.": "needs", "vars.": "vars", "params.": "params", "": "params"}


class HostNeeded(Exception):
    """The value is fine so far, but can be read only for a given host."""


class HostVariables(Mapping[str, Any]):
    """One host's inventory variables. Each is read once at most, and only if a template asks."""

    def __init__(self, variables: Mapping[str, Any], name: str, secret: Collection[str]) -> None:
        self.name = name
        self._variables = variables
        self._secret = secret
        self._read: dict[str, Any] = {"inventory_hostname": name}

    def __getitem__(self, key: str) -> Any:
        if key in self._secret:
            raise ValueError(f"host.{key} is a secret; read it from its environment variable")
        if key not in self._read:
            value = self._variables[key]  # An INI inventory's `false` is text.
            is_word = isinstance(value, str) and value.lower() in TRUE_WORDS + FALSE_WORDS
            self._read[key] = Switch(value) if is_word else value
        return self._read[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)


@dataclass(frozen=True)
class Scope:
    folder: Path  # The spec's; local paths start here.
    names: dict[str, Any]
    host: HostVariables | None = None

    def expand(self, node: Node, *, shell: bool = False) -> Node:
        if not isinstance(node, TextNode) or not has_template(node):
            return node
        # Jinja2 takes longer to import than a spec without templates takes to load.
        from jinja2 import TemplateSyntaxError

        from rigbench.spec.templates import UnknownName, compile_template

        try:
            template = compile_template(node.text, self._spellings)
            if template.reads_host and self.host is None:
                template.check_names(self.names)
                raise HostNeeded
            return from_data(template.render({**self.names, "host": self.host}, shell), node.place)
        except HostNeeded:
            raise
        except TemplateSyntaxError as error:
            raise node.place_of(error.lineno - 1).error(
                f"bad template: {str(error.message).rstrip('.')}; "
                "braces meant as text go between {% raw %} and {% endraw %}"
            ) from None
        except UnknownName as error:
            raise self._unknown(node, error.name, error.owner) from None
        except Exception as error:  # An expression or an inventory variable can raise anything.
            on_host = f" for host {self.host.name}" if self.host is not None else ""
            raise node.place.error(f"cannot render {quote(node.text)}{on_host}: {error}") from None

    @cached_property
    def _spellings(self) -> tuple[tuple[str, str], ...]:
        """Each name that Jinja2 would misread, as `needs.fcn-train`, with its look-up."""
        return tuple(
            (prefix + name, f"{group}[{json.dumps(name)}]")
            for prefix, group in _PREFIXES.items()
            for name in self.names.get(group, ())
            if not name.isidentifier() and (prefix or name[:1].isalpha())
        )

    def _unknown(self, node: TextNode, name: str, owner: object) -> SpecError:
        if isinstance(owner, HostVariables):
            problem = f"host {owner.name} has no inventory variable {quote(name)}"
            nearest = suggest(name, map(str, owner))
            fix = nearest if nearest.endswith("?") else "set it, or add `| default(...)`"
        elif owner is not None and owner is self.names.get("needs"):
            problem = f"{quote(name)} is not in this workload's `needs:`"
            fix = suggest(name, self.names["needs"]) if owner else "add it there"
        elif isinstance(owner, Mapping):
            group = next((f"{n}." for n, value in self.names.items() if value is owner), "")
            problem = f"unknown name {quote(group + name)}"
            fix = suggest(group + name, [f"{group}{known}" for known in owner])
        else:
            variables = [f"vars.{variable}" for variable in self.names["vars"]]
            known = [*self.names.get("params", ()), *variables, *self.names, "host"]
            problem = f"unknown name {quote(name)}"
            fix = suggest(f"vars.{name}" if name in self.names["vars"] else name, known)
        offset = node.text.count("\n", 0, max(node.text.find(name, node.text.find("{")), 0))
        return node.place_of(offset).error(f"{problem}; {fix}")
