"""Reads a YAML or JSON file into nodes, within limits.

The tree is built from the parser's events, because a YAML loader would turn `3.10` into 3.1 and
`no` into false, lose the lines, and keep the last of two equal keys without a word.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from rigbench.spec.nodes import Items, Node, Place, Table, Text, is_null, quote

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_VALUES = 50_000  # With every alias written out.
_CHARACTERS_PER_VALUE = 100  # Long text counts as several values.

_MARKS = (  # UTF-32's marks begin with UTF-16's, so they come first.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_STANDARD_TAG = "tag:yaml.org,2002:"
_TAGS = {None, "!"} | {
    _STANDARD_TAG + name for name in ("str", "int", "float", "bool", "null", "seq", "map", "merge")
}
_TOO_DEEP = f"a spec may be nested {MAX_DEPTH} levels deep at most"
_QUOTE_TEMPLATES = 'put quotes around a value that starts with {{, as in "{{ batch }}"'
# As in [1,000] or [0,01], and in [0,5, 2,5]. YAML would read twice as many values.
_COMMAS_IN_NUMBERS = r"[ ,](?:0|[1-9]\d{0,2}),0\d|^(?:, \d+,\d+){2,}$"
_SLIPS = (
    (r"^ *\t", "indent with spaces, not tabs"),
    (r"^[ -]*(\w+:)? *\xa0", "replace the no-break space with a plain one"),
    (r"^\s*```", "remove the ``` lines around the spec"),
    (r"^\s*(//|/\*)", "a comment starts with #"),
    (r"^[ -]*\w+:[^\s/]", "put a space after the colon"),
    (r"""^[ -]*(\w+: +)?(\[([^"']*, *)?)?\{[{%]""", _QUOTE_TEMPLATES),
    (r"""(: |^[ -]*)[\[{][^"']*\{\{""", "inside [ ] or { }, put quotes around a template"),
)


def read_document(path: Path) -> Node:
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
        events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return _Builder(source, events).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None


def _decode(data: bytes, source: str) -> str:
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), "utf-8-sig")
    if encoding == "utf-8-sig" and data[:2].count(0) == 1:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = re.sub(r"\r\n?", "\n", data.decode(encoding)).lstrip("\ufeff").rstrip("\x1a")
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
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
    for pattern, cause in _SLIPS:
        for at in (number, max(number - 1, 0)):  # A parser may notice a slip one line late.
            if re.search(pattern, lines[at][:1000]):
                return Place(source, at + 1).error(f"{cause} (not valid YAML: {problem})")
    if "escape" in problem or "hexdecimal" in problem:
        fix = "write text that holds a backslash in 'single quotes'"
    elif "mapping values" in problem:
        fix = "check the indentation, and put quotes around a value that holds ': '"
    else:
        fix = "check the indentation, quotes and brackets"
    return Place(source, number + 1).error(f"not valid YAML: {problem}; {fix}")


class _Builder:
    def __init__(self, source: str, events: Iterator[yaml.Event]) -> None:
        self._source = source
        self._events = events
        self._anchors: dict[str, tuple[Node, int, int]] = {}  # The node, its values, its height.
        self._values = 0
        self._deepest = 0

    def document(self) -> Node:
        found: Node | None = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                node = self._node(next(self._events), 1)
                if is_null(node):
                    continue
                if found is not None:
                    raise node.place.error("a second document begins here; keep one spec a file")
                found = node
        if found is None:
            raise Place(self._source, 1).error("the spec is empty; `rigbench init` writes one")
        return found

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert isinstance(event, yaml.NodeEvent) and event.start_mark
        place = Place(self._source, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise place.error(
                    f"*{event.anchor} names no complete anchor above it; "
                    "if it is a pattern, put quotes around it"
                )
            node, values, height = self._anchors[event.anchor]
            self._count(place, values, depth + height)
            return node
        tag = getattr(event, "tag", None)
        if tag not in _TAGS:
            raise place.error(f"the tag {quote(str(tag))} has no meaning in a spec; remove it")
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        self._count(place, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            self._count(place, len(event.value) // _CHARACTERS_PER_VALUE, depth)
            if "\0" in event.value:
                raise place.error("a value cannot hold a NUL character")
            quoted = bool(event.style) or tag == f"{_STANDARD_TAG}str"
            node = Text(place, event.value, quoted, block=event.style == "|")
        elif isinstance(event, yaml.SequenceStartEvent):
            node = self._list(place, depth)
        else:
            node = self._table(place, depth)
        if event.anchor:
            self._anchors[event.anchor] = node, self._values - values_before, self._deepest - depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _list(self, place: Place, depth: int) -> Items:
        items = Items(place)
        typed, end = "", 0  # Its whole numbers, spaced as they were typed.
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            item = self._node(event, depth + 1)
            items.items.append(item)
            assert event.start_mark and event.end_mark
            is_number = isinstance(item, Text) and not item.quoted and item.text.isdigit()
            typed += "," if event.start_mark.index == end + 1 else ", "
            typed += item.text if isinstance(item, Text) and is_number else "?"
            end = event.end_mark.index
        if re.search(_COMMAS_IN_NUMBERS, typed):
            raise place.error(
                "a comma separates the values of a list; write numbers as in [0.01, 2.5, 1000], "
                "or put a space after each comma"
            )
        return items

    def _table(self, place: Place, depth: int) -> Table:
        table = Table(place)
        merged: list[Node] | None = None
        children = self._children(depth)
        for key in children:
            value = next(children)
            if not isinstance(key, Text):
                raise key.place.error(f"a key must be text; {_QUOTE_TEMPLATES}")
            if key.text == "<<" and not key.quoted:
                if merged is not None:
                    raise key.place.error("duplicate key '<<'; merge several with `<<: [*a, *b]`")
                merged = value.items if isinstance(value, Items) else [value]
            elif key.text in table.entries:
                first = table.place_of(key.text).line
                raise key.place.error(f"duplicate key {quote(key.text)}, first on line {first}")
            else:
                table.entries[key.text], table.key_places[key.text] = value, key.place
        for other in merged or ():
            if not isinstance(other, Table):
                raise place.error("<< merges a map, as in `<<: *defaults`")
            for name, value in other.entries.items():
                table.entries.setdefault(name, value)
                table.key_places.setdefault(name, other.place_of(name))
        return table

    def _count(self, place: Place, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise place.error(_TOO_DEEP)
        if self._values > MAX_VALUES:
            raise place.error(
                f"a spec may hold {MAX_VALUES:,} values at most, with its aliases written out"
            )
