"""The shapes of single values."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any

from rigbench.spec import units
from rigbench.spec.nodes import quote, suggest
from rigbench.spec.shapes import TEMPLATE_SCHEMA, Schema, Value

_UNSET = ("none", "default")


def _or_text(schema: Schema, pattern: str) -> Schema:
    """Also as a string of that form, or as a template."""
    return {"anyOf": [schema, {"type": "string", "pattern": pattern}, TEMPLATE_SCHEMA]}


def quantity(parse: Callable[[str], Any], *, unset: bool = False) -> Value:
    """A number, perhaps with a unit. With `unset`, the words none and default mean not given."""
    start = "^([-+]?[0-9.]|none$|default$)" if unset else "^[-+]?[0-9.]"
    return Value(_or_unset(parse) if unset else parse, _or_text({"type": "number"}, start))


def whole(least: int, most: int, *, word: str | None = None) -> Value:
    def parse(text: str) -> int | str:
        if word and text.lower() == word:
            return word
        try:
            return units.whole(text, least, most)
        except ValueError as error:
            if word:
                raise ValueError(str(error).replace("expected", f"expected {word}, or")) from None
            raise

    schema = {"type": "integer", "minimum": least, "maximum": most}
    return Value(parse, _or_text(schema, f"^([0-9]+|{word})$" if word else "^[0-9]+$"))


def pick(text: str, meanings: Mapping[str, str], all_in: str = "") -> str:
    if text.lower() not in meanings:
        raise ValueError(f"unknown value {quote(text)}; {suggest(text, meanings.values(), all_in)}")
    return meanings[text.lower()]


def choice(*names: str, aliases: Mapping[str, str] | None = None, unset: bool = False) -> Value:
    meanings = {**dict(zip(names, names)), **(aliases or {})}

    def parse(text: str) -> str:
        return pick(text, meanings)

    words = [*meanings, *(_UNSET if unset else ())]
    return Value(
        _or_unset(parse) if unset else parse, {"anyOf": [{"enum": words}, TEMPLATE_SCHEMA]}
    )


def matching(pattern: str, expected: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"expected {expected}, not {quote(text)}")
        return text

    return parse


def text_like(pattern: str, expected: str) -> Value:
    return Value(matching(pattern, expected), {"type": ["string", "number"]})


def _or_unset(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: None if text.lower() in _UNSET else parse(text)


check_name = matching(r"[^\x00-\x1f\x7f]{1,200}", "a name of 1 to 200 characters on one line")
check_variable = matching(r"[^=\s]+", "an environment variable's name, as in {NAME: value}")

TEXT = Value(str, {"type": ["string", "number"]})
NAME = Value(check_name, {"type": ["string", "number"]})
NUMBER = quantity(units.number)
DURATION = quantity(units.seconds)
SIZE = quantity(units.size)
BOOLEAN = Value(units.boolean, _or_text({"type": "boolean"}, "^(true|false|yes|no|on|off)$"))
