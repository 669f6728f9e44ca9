"""Reads a YAML or JSON file into nodes, within limits.

The file is composed, not loaded: loading would turn `3.10` into 3.1 and `no` into false, lose the
lines, and silently keep the last of two equal keys.
"""

from __future__ import annotations

import json
import re
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from rigbench.spec.nodes import ListNode, MapNode, Node, Place, TextNode, is_null, quote
from rigbench.text import decode

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 50_000  # With every alias written out.
_CHARACTERS_PER_VALUE = 100  # Long text counts as several values.

_STANDARD_TAG = "tag:yaml.org,2002:"
_TEXT_TAG = f"{_STANDARD_TAG}str"
_TAGS = {None, "!"} | {
    _STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")
}
_TOO_DEEP = f"a spec may be nested {MAX_DEPTH} levels deep at most"
_QUOTE_TEMPLATES = 'put quotes around a value that starts with {{, as in "{{ batch }}"'
# As in [1,000] or [0,01], and in [0,5, 2,5]. YAML would read twice as many values.
_COMMAS_IN_NUMBERS = r"[ ,](?:0|[1-9]\d{0,2}),0\d|^(?:, \d+,\d+){2,}$"
_COMMON_MISTAKES = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^[ -]*(\w+:)? *\xa0", "replace the no-break space with a plain one"),
    (r"^\s*```", "remove the ``` lines around the spec"),
    (r"^\s*(//|/\*)", "a comment starts with #"),
    (r"^[ -]*\w+:[^\s/]", "put a space after the colon"),
    (r"""^[ -]*(\w+: +)?(\[([^"']*, *)?)?\{[{%]""", _QUOTE_TEMPLATES),
    (r"""(: |^[ -]*)[\[{][^"']*\{\{""", "inside [ ] or { }, put quotes around a template"),
    (r"(?:^ *- |: |[\[,] *)(?:\*[.*/]|![\w*./])", "put quotes around a pattern such as *.ckpt"),
)


def read_spec(path: Path) -> Node:
    source = str(path)
    try:
        if path.exists() and not path.is_file():
            raise Place(source).error("this is not a file; name a YAML or JSON spec")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Place(source).error(f"cannot read the spec: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise Place(source).error(f"a spec may have {MAX_BYTES:,} bytes at most; split it")
    text = _json_as_yaml(_decode(data, source))
    try:
        composed = yaml.compose_all(text, partial(_Composer, source))  # type: ignore[arg-type]
        documents = (_convert(each, source) for each in composed)
        roots = list(islice((root for root in documents if not is_null(root)), 2))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    if not roots:
        raise Place(source, 1).error("the spec is empty; `rigbench init` writes one")
    if len(roots) > 1:
        raise roots[1].place.error("a second document begins here; keep one spec a file")
    return roots[0]


def _decode(data: bytes, source: str) -> str:
    try:
        text = re.sub(r"\r\n?", "\n", decode(data)).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
        raise Place(source, line).error("this is not UTF-8 text; save the file as UTF-8") from None
    if found := re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text):
        place = Place(source, text.count("\n", 0, found.start()) + 1)
        raise place.error(f"remove the control character {quote(found[0])}; a spec is plain text")
    return text


def _json_as_yaml(text: str) -> str:
    """Respell the two things that JSON allows and YAML does not: tabs and surrogate pairs."""
    if not text.lstrip().startswith("{"):
        return text
    text = re.sub(r"(?m)^[ \t]+", " ", text)
    pair = r"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})"
    return re.sub(pair, lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], text)


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> Exception:
    lines = text.rstrip("\n").split("\n")
    mark = error.problem_mark or error.context_mark
    number = min(mark.line if mark else 0, len(lines) - 1)
    problem = error.problem or "cannot be parsed"
    if "nesting depth" in problem:  # libyaml looks ahead, and can meet its own limit first.
        return Place(source, number + 1).error(_TOO_DEEP)
    if error.context and error.context_mark and error.context_mark.line != number:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    for pattern, cause in _COMMON_MISTAKES:
        for at in (number, max(number - 1, 0)):  # A parser may notice it one line late.
            if re.search(pattern, lines[at][:1000]):
                return Place(source, at + 1).error(f"{cause} (not valid YAML: {problem})")
    if "escape" in problem or "hexdecimal" in problem:
        fix = "write text that holds a backslash in 'single quotes'"
    elif "mapping values" in problem:
        fix = "check the indentation, and put quotes around a value that holds ': '"
    else:
        fix = "check the indentation, quotes and brackets"
    return Place(source, number + 1).error(f"not valid YAML: {problem}; {fix}")


class _Composer(yaml.composer.Composer, yaml.resolver.BaseResolver):
    """PyYAML's composer, with the limits. The one in C has no place to check them."""

    def __init__(self, source: str, text: str) -> None:
        super().__init__()
        parser: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(text)
        self.check_event, self.peek_event = parser.check_event, parser.peek_event
        self.get_event, self.dispose = parser.get_event, parser.dispose
        self._source = source
        self._values, self._depth = 0, 1

    def resolve(self, kind: object, value: object, implicit: object) -> str:
        return "!"  # No type is guessed, so only an explicit !!str has that tag.

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()
        place = Place(self._source, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise place.error(
                    f"*{event.anchor} names no complete anchor above it; "
                    "if it is a pattern, put quotes around it"
                )
            self._count(self.anchors[event.anchor].value, self._depth, place)
            return super().compose_node(parent, index)
        if event.tag not in _TAGS:
            raise place.error(
                f"the tag {quote(event.tag)} has no meaning in a spec; remove it, "
                "or if it is a pattern, put quotes around it"
            )
        self._count(getattr(event, "value", []), self._depth, place)
        # Set afterwards: PyYAML would allow a cycle, and refuse an anchor that is defined again.
        anchor, event.anchor = event.anchor, None
        self._depth += 1
        node = self.anchors[anchor] = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _count(self, value: str | list[Any], depth: int, place: Place) -> None:
        """Count a node by its value: text, a list of nodes, or a list of pairs of nodes."""
        self._values += 1 + (len(value) // _CHARACTERS_PER_VALUE if isinstance(value, str) else 0)
        if depth > MAX_DEPTH:
            raise place.error(_TOO_DEEP)
        if self._values > MAX_VALUES:
            raise place.error(
                f"a spec may hold {MAX_VALUES:,} values at most, with its aliases written out"
            )
        for entry in value if isinstance(value, list) else ():
            for child in entry if isinstance(entry, tuple) else [entry]:
                self._count(child.value, depth + 1, place)


def _convert(node: yaml.Node, source: str) -> Node:
    place = Place(source, node.start_mark.line + 1)
    if isinstance(node, yaml.ScalarNode):
        if "\0" in node.value:
            raise place.error("a value cannot hold a NUL character")
        quoted = bool(node.style) or node.tag == _TEXT_TAG
        return TextNode(place, node.value, quoted, block=node.style == "|")
    if isinstance(node, yaml.SequenceNode):
        _check_commas(node, place)
        return ListNode(place, [_convert(item, source) for item in node.value])
    pairs = [(_convert(key, source), _convert(value, source)) for key, value in node.value]
    return _map(place, pairs)


def _check_commas(node: yaml.SequenceNode, place: Place) -> None:
    typed, end = "", node.start_mark.index  # The list's whole numbers, spaced as they were typed.
    for item in node.value:
        is_number = isinstance(item, yaml.ScalarNode) and not item.style and item.value.isdigit()
        is_alias = item.start_mark.index < end
        typed += "," if typed and item.start_mark.index == end + 1 else ", "
        typed += item.value if is_number and item.tag != _TEXT_TAG and not is_alias else "?"
        end = max(end, item.end_mark.index)
    if re.search(_COMMAS_IN_NUMBERS, typed):
        raise place.error(
            "a comma separates the values of a list; write numbers as in [0.01, 2.5, 1000], "
            "or put a space after each comma"
        )


def _map(place: Place, pairs: list[tuple[Node, Node]]) -> MapNode:
    table = MapNode(place)
    merged: list[Node] | None = None
    for key, value in pairs:
        if not isinstance(key, TextNode):
            raise key.place.error(f"a key must be text; {_QUOTE_TEMPLATES}")
        if key.text == "<<" and not key.quoted:
            if merged is not None:
                raise key.place.error("duplicate key '<<'; merge several with `<<: [*a, *b]`")
            merged = value.items if isinstance(value, ListNode) else [value]
        elif key.text in table.entries:
            first = table.place_of(key.text).line
            raise key.place.error(f"duplicate key {quote(key.text)}, first on line {first}")
        else:
            table.entries[key.text], table.key_places[key.text] = value, key.place
    for other in merged or ():
        if not isinstance(other, MapNode):
            raise place.error("<< merges a map, as in `<<: *defaults`")
        for name, value in other.entries.items():
            table.entries.setdefault(name, value)
            table.key_places.setdefault(name, other.place_of(name))
    return table
