"""How pydantic reads the models' fields: from nodes, with a Scope as the validation context."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, model_validator
from pydantic import GetCoreSchemaHandler as CoreHandler
from pydantic import GetJsonSchemaHandler as JsonHandler
from pydantic_core import core_schema

from rigbench.spec import units
from rigbench.spec.nodes import (
    ListNode,
    MapNode,
    Node,
    SpecError,
    TextNode,
    is_null,
    mismatch,
    quote,
    suggest,
)
from rigbench.spec.scope import HostNeeded, Scope

Schema = dict[str, Any]
Inner = Callable[[Any], Any]  # Validates with pydantic, as the annotated type.
_T = TypeVar("_T")
_UNSET = ("none", "default")


def key(help: str, default: Any = None, *, planned_as: str | None = None) -> Any:
    """A key of a spec. `default` is a value, a function that makes one, or `...` if required."""
    if callable(default):
        return Field(default_factory=default, description=help, serialization_alias=planned_as)
    return Field(default, description=help, serialization_alias=planned_as)


class Keys(BaseModel):
    """A map with known keys."""

    model_config = ConfigDict(extra="forbid")

    def check(self) -> None:
        """Raises ValueError if the keys do not fit together."""

    @classmethod
    def of(cls, **values: Any) -> Self:
        """From values that are already read. One that is None gets its default."""
        given = {name: value for name, value in values.items() if value is not None}
        if absent := [name for name in cls.key_names(required=True) if name not in given]:
            raise ValueError(f"`{absent[0]}:` is empty")
        model = cls.model_construct(**given)
        model.check()
        return model

    @classmethod
    @cache
    def key_names(cls, *, required: bool = False) -> tuple[str, ...]:
        keys = {name: field for name, field in cls.model_fields.items() if field.description}
        return tuple(name for name, field in keys.items() if field.is_required() or not required)

    @classmethod
    def by_key(cls, node: MapNode, what: str, fixes: Mapping[str, str]) -> dict[str, Node]:
        """The nodes under their keys' usual spelling. `fixes` says where stray keys belong."""
        known = cls.key_names()
        found: dict[str, Node] = {}
        for typed, value in node.entries.items():
            name, place = typed.strip().lower().replace("-", "_"), node.place_of(typed)
            if name not in known:
                fix = "put a plain space after the colon" if ":" in name else fixes.get(name)
                fix = fix or suggest(name, known, "docs/spec.md")
                raise place.error(f"unknown key {quote(typed)} in {what}; {fix}")
            if name in found:
                raise place.error(f"duplicate key {quote(typed)} in {what}")
            found[name] = value
        for name in cls.key_names(required=True):
            if name not in found or is_null(found[name]):
                raise node.place.error(f"{what} needs `{name}:`")
        return found

    @model_validator(mode="before")
    @classmethod
    def _from_node(cls, node: Node) -> dict[str, Node]:
        if not isinstance(node, MapNode):
            examples = ", ".join((cls.key_names(required=True) or cls.key_names())[:3])
            raise mismatch(f"expected a map with keys such as {examples}", node)
        return cls.by_key(node, "this map", {})

    @classmethod
    def read_key(cls, name: str, node: Node, scope: Scope, *, host_allowed: bool = False) -> Any:
        """One key's value, or None if it is empty.

        Keys are read singly because some are read once, some per case and some per host. With
        `host_allowed`, one that uses `host.*` raises HostNeeded if the rest of it is right.
        """
        try:
            return _adapter(cls, name).validate_python(node, context=scope)
        except ValidationError as error:
            causes = [(each["ctx"]["error"].__cause__, each["loc"]) for each in error.errors()]
        if mistakes := [(cause, loc) for cause, loc in causes if isinstance(cause, SpecError)]:
            first, loc = min(mistakes, key=lambda mistake: mistake[0].place.line or 0)
            path = ".".join([name, *(part for part in loc if isinstance(part, str))])
            raise first.place.error(f"{path}: {first.problem}")
        if host_allowed:
            raise HostNeeded
        raise node.place.error(f"{name}: this is the same on every host; remove host.*")


@cache
def _adapter(model: type[Keys], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(model.model_fields[name].rebuild_annotation())


@dataclass(frozen=True, eq=False)
class Value:
    """Annotates a field that holds one value. It is None if empty, also once rendered.

    The subclasses read a list or a map, and take `parse`, if given, for a short form.
    """

    parse: Callable[..., Any] | None = None  # Takes the text, and raises ValueError.
    schemas: Sequence[Schema] = ({"type": ["string", "number"]},)  # Of what `parse` takes.
    local: bool = False  # `parse` takes the spec's folder too.
    shell = False

    def is_empty(self, node: Node) -> bool:
        return is_null(node) or (isinstance(node, TextNode) and not node.text.strip())

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        raise mismatch("expected one value", node)

    def inner_type(self, annotated: Any) -> Any:
        """The type that `read` has pydantic validate. One value is left to `parse`."""
        return annotated if isinstance(self, (Record, ListOf, MapOf)) else Any

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return [schema] if schema else []

    def _validate(self, node: Node, inner: Inner, info: core_schema.ValidationInfo) -> Any:
        scope = info.context
        assert isinstance(scope, Scope)
        try:
            node = scope.expand(node, shell=self.shell)
            if self.is_empty(node):
                return None
            if self.parse and isinstance(node, TextNode):
                return self.parse(node.text.strip(), *([scope.folder] if self.local else []))
            return self.read(node, inner, scope)
        except ValidationError:
            raise
        # Pydantic gathers each ValueError and goes on. Its cause keeps our wording and the line.
        except (SpecError, HostNeeded) as error:
            raise ValueError from error
        except ValueError as error:
            raise ValueError from node.place.error(str(error))

    def __get_pydantic_core_schema__(self, source: Any, handler: CoreHandler) -> Any:
        return core_schema.with_info_wrap_validator_function(
            self._validate,
            handler(self.inner_type(source)),
            serialization=core_schema.simple_ser_schema("any"),
        )

    def __get_pydantic_json_schema__(self, schema: Any, handler: JsonHandler) -> Schema:
        forms = [*(self.schemas if self.parse else ()), *self.inner_schemas(handler(schema))]
        return {"anyOf": [*forms, {"type": "string", "pattern": r"\{[{%]"}]}


class Verbatim(Value):
    """Text that a program receives, so that spaces, `null` and the empty string all count."""

    def is_empty(self, node: Node) -> bool:
        return isinstance(node, TextNode) and node.final and not node.text and not node.quoted

    def read(self, node: Node, inner: Inner, scope: Scope) -> str:
        if not isinstance(node, TextNode):
            raise mismatch("expected one value", node, "put quotes around it")
        return node.text

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return [{"type": ["string", "number", "boolean"]}]


class Record(Value):
    """A map that a model of `Keys` describes."""

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        model = inner(node)
        return model.of(**{name: getattr(model, name) for name in model.model_fields_set})


@dataclass(frozen=True, eq=False)
class ListOf(Value):
    """A list, or one item in its place. An item that reads as several is spliced in."""

    unique: bool = True

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        items = node.items if isinstance(node, ListNode) else [node]
        values: list[Any] = []
        for value in inner([part for item in items for part in _spliced(item, scope)]):
            if value is not None:
                values += value if isinstance(value, list) else [value]
        return list({repr(value): value for value in values}.values()) if self.unique else values

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return [schema, schema["items"]]


def _spliced(item: Node, scope: Scope) -> list[Node]:
    with suppress(SpecError, HostNeeded):  # The item's own validator reports these.
        if (rendered := scope.expand(item)) is not item:
            return rendered.items if isinstance(rendered, ListNode) else [rendered]
    return [item]


@dataclass(frozen=True, eq=False)
class MapOf(Value):
    """A map whose keys the writer chooses."""

    check_key: Callable[[str], str] = str

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        if not isinstance(node, MapNode):
            raise mismatch("expected a map such as {name: value}", node)
        for name in node.entries:
            try:
                self.check_key(name)
            except ValueError as error:
                raise node.place_of(name).error(str(error)) from None
        return {name: value for name, value in inner(node.entries).items() if value is not None}


class _Command(ListOf):
    shell = True

    def inner_type(self, annotated: Any) -> Any:
        return list[Annotated[str, Verbatim()]]

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        if isinstance(node, MapNode):
            expected = "expected a line of shell, or a list of arguments"
            raise mismatch(expected, node, "put quotes around a line that holds ': '")
        return node.text if isinstance(node, TextNode) else super().read(node, inner, scope) or None


class _Secrets(MapOf):
    """By environment variable, the inventory variable. In a list, the two have one name."""

    def read(self, node: Node, inner: Inner, scope: Scope) -> Any:
        if isinstance(node, MapNode):
            return {name: given or name for name, given in super().read(node, inner, scope).items()}
        return {name: name for name in _VARIABLES.validate_python(node, context=scope)}

    def inner_schemas(self, schema: Schema) -> list[Schema]:
        return [schema, *_VARIABLES.json_schema()["anyOf"]]


def quantity(parse: Callable[[str], Any], *, unset: bool = False) -> Value:
    """A number, perhaps with a unit. With `unset`, the words none and default mean not given."""
    start = "^([-+]?[0-9.]|none$|default$)" if unset else "^[-+]?[0-9.]"
    schemas: list[Schema] = [{"type": "number"}, {"type": "string", "pattern": start}]
    return Value(_or_unset(parse) if unset else parse, schemas)


def whole(least: int, most: int, *, word: str = "") -> Value:
    def parse(text: str) -> int | str:
        if word and text.lower() == word:
            return word
        return units.whole(text, least, most, word and f"{word}, or ")

    digits = {"type": "string", "pattern": f"^([0-9]+|{word})$" if word else "^[0-9]+$"}
    return Value(parse, [{"type": "integer", "minimum": least, "maximum": most}, digits])


def choice(*names: str, aliases: Mapping[str, str] | None = None, unset: bool = False) -> Value:
    meanings = {**dict(zip(names, names)), **(aliases or {})}
    parse = partial(units.pick, meanings=meanings)
    words = [*meanings, *(_UNSET if unset else ())]
    return Value(_or_unset(parse) if unset else parse, [{"enum": words}])


def _or_unset(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    return lambda text: None if text.lower() in _UNSET else parse(text)


check_name = units.matching(r"[^\x00-\x1f\x7f]{1,200}", "a name of 1 to 200 characters on one line")
_check_variable = units.matching(r"[^=\s]+", "an environment variable's name, as in {NAME: value}")
_SWITCH: Schema = {"type": ["boolean", "string"], "pattern": "^(true|false|yes|no|on|off)$"}

Items = Annotated[list[_T], ListOf()]
AnyText = Annotated[str, Value(str)]
Name = Annotated[str, Value(check_name)]
Number = Annotated[float, quantity(units.number)]
Duration = Annotated[float, quantity(units.seconds)]
Size = Annotated[int, quantity(units.size)]
Boolean = Annotated[bool, Value(units.boolean, [_SWITCH])]
CommandLine = Annotated[str | list[str], _Command(unique=False)]
Variables = Annotated[dict[str, Annotated[str, Verbatim()]], MapOf(check_key=_check_variable)]
Secrets = Annotated[dict[str, Annotated[str, Verbatim()]], _Secrets(check_key=_check_variable)]
_VARIABLES: TypeAdapter[list[str]] = TypeAdapter(Items[Annotated[str, Value(_check_variable)]])
