"""What a parameter or variable means: in results, and in templates, where it prints as typed."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from rigbench.model.records import Scalar
from rigbench.spec.nodes import ListNode, MapNode, Node, TextNode, is_null
from rigbench.text import to_float

TRUE_WORDS = ("true", "yes", "on")
FALSE_WORDS = ("false", "no", "off")

_INTEGER = re.compile(r"[-+]?[0-9]{1,30}(_[0-9]{3}){0,9}")
_DECIMAL = re.compile(r"[-+]?([0-9]{1,30}([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]{1,3})?")
_SCIENTIFIC = re.compile(r"[-+]?[0-9](\.[0-9]+)?[eE][-+]?[0-9]{1,2}")


def as_number(text: str, *, decimal_comma: bool = False) -> int | float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text) and (decimal_comma or "," not in text):
        return value if math.isfinite(value := to_float(text)) else None
    return None


def _is_text(node: TextNode) -> bool:
    """Quotes make text, but "64" must compare with another workload's 64."""
    return node.quoted and not re.fullmatch(r"0|-?[1-9][0-9]{0,14}", node.text)


def label(node: TextNode) -> Scalar:
    """The value for results. It is a number only if nothing is lost: 3.10 and 007 stay text."""
    if node.label or _is_text(node):
        return node.label or node.text
    if is_null(node):
        return None
    if node.text.lower() in ("true", "false"):
        return node.text.lower() == "true"
    number = as_number(node.text)
    if number is None:
        return node.text
    small = re.fullmatch(r"-?0\.0000[0-9]*[1-9]", node.text)  # Python prints these as 1e-05.
    exact = str(number) == node.text or small or _SCIENTIFIC.fullmatch(node.text)
    return number if exact else node.text


def identity(node: TextNode) -> str:
    """Equal for two spellings of one value, such as 1e-3 and 0.001, or 64 and "64"."""
    value = label(replace(node, quoted=not node.text))
    if isinstance(value, float) and value.is_integer() and "e" in node.text.lower():
        value = int(value)
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def plain(node: Node, value_of: Callable[[TextNode], object] = label) -> Any:
    """The node as Python's maps and lists. With the default, it is JSON data."""
    if isinstance(node, MapNode):
        return {key: plain(value, value_of) for key, value in node.entries.items()}
    if isinstance(node, ListNode):
        return [plain(item, value_of) for item in node.items]
    return value_of(node)


def for_templates(node: TextNode) -> object:
    if is_null(node):
        return None
    if node.text.lower() in TRUE_WORDS + FALSE_WORDS:
        return Switch(node.text)
    number = None if _is_text(node) else as_number(node.text)
    if number is None:
        return node.text
    typed = _Integer(number) if isinstance(number, int) else _Decimal(number)
    typed.text = node.text
    return typed


class Switch(str):
    """A word such as `on` or `no`, which is also true or false in a condition."""

    def __bool__(self) -> bool:
        return self.lower() in TRUE_WORDS

    def __eq__(self, other: object) -> bool:
        return bool(self) is other if isinstance(other, bool) else str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


class _AsTyped:
    """Makes a number print as it was typed, and equal to that text."""

    text: str

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        return self.text == other if isinstance(other, str) else as_number(self.text) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(as_number(self.text))


class _Integer(_AsTyped, int):
    pass


class _Decimal(_AsTyped, float):
    pass
