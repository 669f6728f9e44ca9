"""The forms that a value may take. A shape both reads a node and gives its own JSON Schema.

A value is checked after its template is rendered, case by case, and each error must know its
line: hence these few classes, where plain data would have had a validation library.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from rigbench.spec.nodes import Items, Node, Table, Text, is_null, kind_of, quote, suggest
from rigbench.spec.scope import HostNeeded, Scope

Schema = dict[str, Any]
TEMPLATE_SCHEMA: Schema = {"type": "string", "pattern": r"\{[{%]"}


class Shape(ABC):
    expected = "one value"
    shell = False

    def read(self, node: Node, scope: Scope, key: str) -> Any:
        """The node's value; None if it is empty, which counts as not given."""
        node = scope.expand(node, key, shell=self.shell)
        if self.is_empty(node):
            return None
        try:
            return self.convert(node, scope, key)
        except ValueError as error:
            raise node.place.error(f"{key}: {error}") from None

    def is_empty(self, node: Node) -> bool:
        return is_null(node) or (isinstance(node, Text) and not node.text.strip())

    def mismatch(self, node: Node) -> ValueError:
        return ValueError(f"expected {self.expected}, not {kind_of(node)}")

    @abstractmethod
    def convert(self, node: Node, scope: Scope, key: str) -> Any: ...

    @abstractmethod
    def schema(self) -> Schema: ...


class Value(Shape):
    """One value, read by a function that raises ValueError."""

    def __init__(self, parse: Callable[[str], Any], schema: Schema) -> None:
        self._parse = parse
        self._schema = schema

    def convert(self, node: Node, scope: Scope, key: str) -> Any:
        if not isinstance(node, Text):
            raise self.mismatch(node)
        return self._parse(node.text.strip())

    def schema(self) -> Schema:
        return self._schema


class Verbatim(Shape):
    """Text that a program receives, so that spaces, `null` and the empty string all count."""

    def is_empty(self, node: Node) -> bool:
        return isinstance(node, Text) and node.final and not node.text and not node.quoted

    def convert(self, node: Node, scope: Scope, key: str) -> str:
        if not isinstance(node, Text):
            raise ValueError(f"{self.mismatch(node)}; put quotes around it")
        return node.text

    def schema(self) -> Schema:
        return {"type": ["string", "number", "boolean"]}


class Local(Shape):
    """One value that may name a file beside the spec."""

    def __init__(self, parse: Callable[[str, Path], Any]) -> None:
        self._parse = parse

    def convert(self, node: Node, scope: Scope, key: str) -> Any:
        if not isinstance(node, Text):
            raise self.mismatch(node)
        return self._parse(node.text.strip(), scope.folder)

    def schema(self) -> Schema:
        return {"type": "string"}


class ListOf(Shape):
    """A list, or one value in its place. An item that reads as several is spliced in."""

    def __init__(self, item: Shape, *, unique: bool = True) -> None:
        self._item = item
        self._unique = unique

    def convert(self, node: Node, scope: Scope, key: str) -> list[Any]:
        def read_item(item: Node) -> Any:
            expanded = scope.expand(item, key)
            spliced = expanded is not item and isinstance(expanded, Items)
            return (self if spliced else self._item).read(expanded, scope, key)

        values: list[Any] = []
        for value in _read_each(read_item, node.items if isinstance(node, Items) else [node]):
            if value is not None:
                values += value if isinstance(value, list) else [value]
        return list({repr(value): value for value in values}.values()) if self._unique else values

    def schema(self) -> Schema:
        return {"anyOf": [{"type": "array", "items": self._item.schema()}, self._item.schema()]}


class MapOf(Shape):
    """A map whose keys the writer chooses."""

    expected = "a map such as {name: value}"

    def __init__(self, check_name: Callable[[str], str], value: Shape) -> None:
        self._check_name = check_name
        self._value = value

    def convert(self, node: Node, scope: Scope, key: str) -> dict[str, Any]:
        if not isinstance(node, Table):
            raise self.mismatch(node)
        for name in node.entries:
            try:
                self._check_name(name)
            except ValueError as error:
                raise node.place_of(name).error(f"{key}: {error}") from None
        return _read_entries(node.entries, lambda _: self._value, scope, key)

    def schema(self) -> Schema:
        table = {"type": "object", "additionalProperties": self._value.schema()}
        return {"anyOf": [table, TEMPLATE_SCHEMA]}


class Record(Shape):
    """A map with known keys, each with its shape and its line of help."""

    def __init__(
        self,
        keys: Mapping[str, tuple[Shape, str]],
        make: Callable[[dict[str, Any]], Any] = dict,
        required: tuple[str, ...] = (),
    ) -> None:
        self.keys = keys
        self.expected = f"a map with keys such as {', '.join([*(required or keys)][:3])}"
        self._make = make
        self._required = required

    def entries(self, node: Table, what: str, elsewhere: Mapping[str, str]) -> dict[str, Node]:
        """The nodes by their proper key; `elsewhere` says where stray keys belong."""
        found: dict[str, Node] = {}
        for typed, value in node.entries.items():
            name, place = typed.strip().lower().replace("-", "_"), node.place_of(typed)
            if name not in self.keys:
                if ":" in name:
                    fix = "put a plain space after the colon"
                else:
                    fix = elsewhere.get(name) or suggest(name, self.keys, "docs/spec.md")
                raise place.error(f"unknown key {quote(typed)} in {what}; {fix}")
            if name in found:
                raise place.error(f"duplicate key {quote(typed)} in {what}")
            found[name] = value
        for name in self._required:
            if name not in found or is_null(found[name]):
                raise node.place.error(f"{what} needs `{name}:`")
        return found

    def read_key(self, key: str, node: Node, scope: Scope) -> Any:
        return self.keys[key][0].read(node, scope, key)

    def convert(self, node: Node, scope: Scope, key: str) -> Any:
        if not isinstance(node, Table):
            raise self.mismatch(node)
        entries = self.entries(node, key, {})
        values = _read_entries(entries, lambda name: self.keys[name][0], scope, key)
        if absent := [name for name in self._required if name not in values]:
            raise ValueError(f"`{absent[0]}:` is empty")
        return self._make(values)

    def table_schema(self) -> Schema:
        return {
            "type": "object",
            "properties": {
                name: {"description": description, **shape.schema()}
                for name, (shape, description) in self.keys.items()
            },
            "additionalProperties": False,
            **({"required": list(self._required)} if self._required else {}),
        }

    def schema(self) -> Schema:
        return {"anyOf": [self.table_schema(), TEMPLATE_SCHEMA]}


class Either(Shape):
    """A short form, and a long form for when the node is of another kind."""

    def __init__(self, short: Shape, long: Shape, long_kind: type[Node] = Table) -> None:
        self._short = short
        self._long = long
        self._long_kind = long_kind

    def convert(self, node: Node, scope: Scope, key: str) -> Any:
        shape = self._long if isinstance(node, self._long_kind) else self._short
        return shape.convert(node, scope, key)

    def schema(self) -> Schema:
        schemas = (self._short.schema(), self._long.schema())
        forms = [form for schema in schemas for form in schema.get("anyOf", [schema])]
        return {"anyOf": list({repr(form): form for form in forms}.values())}


class Command(Shape):
    """A line for `sh -c`, or a list of arguments."""

    expected = "a line of shell, or a list of arguments"
    shell = True
    _arguments = ListOf(Verbatim(), unique=False)

    def convert(self, node: Node, scope: Scope, key: str) -> str | list[str] | None:
        if isinstance(node, Table):
            raise ValueError(f"{self.mismatch(node)}; put quotes around a line that holds ': '")
        if isinstance(node, Text):
            return node.text
        return self._arguments.convert(node, scope, key) or None

    def schema(self) -> Schema:
        return self._arguments.schema()


class Unrendered(Shape):
    """A part that holds no templates, and that its user reads as nodes."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def convert(self, node: Node, scope: Scope, key: str) -> Node:
        return node

    def schema(self) -> Schema:
        return self._schema


def _read_entries(
    entries: Mapping[str, Node], shape_of: Callable[[str], Shape], scope: Scope, key: str
) -> dict[str, Any]:
    values = _read_each(
        lambda name: shape_of(name).read(entries[name], scope, f"{key}.{name}"), entries
    )
    return {name: value for name, value in zip(entries, values) if value is not None}


def _read_each(read: Callable[[Any], Any], parts: Iterable[Any]) -> list[Any]:
    """Goes on past a part that waits for the host, so that the others are checked now."""
    values = []
    waiting = False
    for part in parts:
        try:
            values.append(read(part))
        except HostNeeded:
            waiting = True
    if waiting:
        raise HostNeeded
    return values
