"""A spec as a tree that remembers how, and on which line, each value was typed."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from rigbench.errors import InputError
from rigbench.masking.logins import without_logins

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_LONGEST_QUOTE = 60
_MOST_LISTED = 10


class SpecError(InputError):
    place: Place
    problem: str


@dataclass(frozen=True)
class Place:
    source: str  # A file, or a command-line option.
    line: int | None = None

    def error(self, problem: str) -> SpecError:
        problem = without_logins(problem)
        line = "" if self.line is None else f":{self.line}"
        error = SpecError(f"{self.source}{line}: {problem}")
        error.place, error.problem = self, problem
        return error


@dataclass
class TextNode:
    place: Place
    text: str
    quoted: bool = False
    final: bool = False  # A template's result or an option's value: never rendered (again).
    block: bool = False  # Written under `|`, so its lines are the file's lines.
    label: str | None = None  # What results show of a parameter, where its text would be misread.

    def place_of(self, offset: int) -> Place:
        """Where that line of the text is, counting from 0."""
        if not self.block or self.place.line is None:
            return self.place
        return Place(self.place.source, self.place.line + 1 + offset)


@dataclass
class ListNode:
    place: Place
    items: list[Node] = field(default_factory=list)


@dataclass
class MapNode:
    place: Place
    entries: dict[str, Node] = field(default_factory=dict)
    key_places: dict[str, Place] = field(default_factory=dict)

    def place_of(self, key: str) -> Place:
        return self.key_places.get(key, self.place)


Node = TextNode | ListNode | MapNode


def is_null(node: Node) -> bool:
    return isinstance(node, TextNode) and not node.quoted and node.text in _NULLS


def has_template(node: Node) -> bool:
    if isinstance(node, TextNode):
        return not node.final and ("{{" in node.text or "{%" in node.text)
    return any(
        map(has_template, node.items if isinstance(node, ListNode) else node.entries.values())
    )


def from_data(value: object, place: Place) -> Node:
    """Python values as nodes, with their text read as if it had been typed without quotes."""
    if isinstance(value, Mapping):
        return MapNode(place, {str(key): from_data(item, place) for key, item in value.items()})
    if isinstance(value, (list, tuple)):
        return ListNode(place, [from_data(item, place) for item in value])
    if value is None:
        return TextNode(place, "", final=True)
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return TextNode(place, text, quoted=not text, final=True)


def same_name(name: str) -> str:
    """One spelling for an accent, which macOS may type as two characters."""
    return unicodedata.normalize("NFC", name)


def mismatch(expected: str, node: Node, fix: str = "") -> SpecError:
    if isinstance(node, TextNode):
        found = "nothing" if is_null(node) else quote(node.text)
    else:
        found = "a list" if isinstance(node, ListNode) else "a map"
    return node.place.error(f"{expected}, not {found}{fix and f'; {fix}'}")


def quote(text: str) -> str:
    """Someone's text in a message: short, on one line, and with invisible characters shown."""
    text = without_logins(text)
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")


def suggest(word: str, known: Iterable[str], all_in: str = "") -> str:
    """The end of a message about an unknown word: the nearest known one, else a short list.

    `all_in` says where the rest can be looked up.
    """
    from difflib import get_close_matches

    by_folded = {name.casefold(): name for name in known}
    if not by_folded:
        return "there are none"
    folded = word.casefold()[:_LONGEST_QUOTE]
    if nearest := get_close_matches(folded, by_folded, n=1):
        return f"did you mean {quote(by_folded[nearest[0]])}?"
    if len(by_folded) <= _MOST_LISTED:
        return f"choose from {', '.join(by_folded.values())}"
    names = ", ".join(by_folded[name] for name in get_close_matches(folded, by_folded, 4, cutoff=0))
    return f"choose from {names} and {len(by_folded) - 4} more" + (all_in and f" in {all_in}")
