"""Options that take NAME=VALUE."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.errors import InputError


def named_values(option: str, pairs: Iterable[str], example: str) -> dict[str, str]:
    values = {}
    for pair in pairs:
        name, equals, values[name] = pair.partition("=")
        if not name or not equals:
            raise InputError(f"{option} {pair}: write NAME=VALUE, such as {option} {example}")
    return values
