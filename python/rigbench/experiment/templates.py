"""Sandboxed Jinja2 whose output keeps the writer's text apart from the values put into it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache, wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from rigbench.experiment.nodes import quote
from rigbench.experiment.values import as_number

MAX_CHARACTERS = 100_000  # Linux takes no single argument over 128 KiB.
MAX_TAGS = 1000
MAX_LOOP_STEPS = 100_000
_TOO_LONG = f"a template may give {MAX_CHARACTERS:,} characters at most"
_PADDING_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs")
_LARGEST_POWER_BITS = 4096
_EDGE = "\0"  # Around each value in the output; no spec can hold this character.


class UnknownName(Exception):
    def __init__(self, name: str, owner: object) -> None:
        self.name = name
        self.owner = owner  # The map that lacks it; None for a name that stands alone.


class _Missing(StrictUndefined):
    __slots__ = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self._undefined_hint is None and isinstance(kwargs.get("obj", {}), Mapping):
            error = UnknownName(str(self._undefined_name), kwargs.get("obj"))
            self._undefined_exception = lambda _: error  # type: ignore[assignment]


class _Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"+", "-", "*", "/", "//", "%", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        # A variable named `items` or `values` comes before the map's method of that name.
        if isinstance(obj, Mapping) and (attribute in obj or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        for key in (str(argument), argument):  # A spec's keys are text, even `64:`.
            if key in obj:
                return obj[key]
        return self.undefined(obj=obj, name=str(argument))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        # An inventory's "4" times 2 is 8, never "44".
        numbers = [as_number(side) if isinstance(side, str) else side for side in (left, right)]
        if all(isinstance(side, (int, float)) for side in numbers):
            left, right = numbers
            if operator == "**" and int(left).bit_length() * abs(right) > _LARGEST_POWER_BITS:
                raise ValueError("the power is too large")
        elif operator == "*" and not any(isinstance(side, Undefined) for side in numbers):
            raise ValueError(f"cannot multiply {quote(str(left))} by {quote(str(right))}")
        elif operator == "%":
            _check_widths(left, *(right if isinstance(right, tuple) and "*" in str(left) else ()))
        return super().call_binop(context, operator, left, right)

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if getattr(function, "__name__", "") in _PADDING_METHODS:
            _check_widths(*args, *kwargs.values())
        return super().call(context, function, *args, **kwargs)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if wrapped := super().wrap_str_format(value):
            _check_widths(value.__self__)
        return wrapped


def _check_widths(*arguments: object) -> None:
    """Padding makes its gigabyte in one step, before the output's length can be checked."""
    for argument in arguments:
        too_wide = isinstance(argument, str) and re.search(r"[%:][-+ #<>^.]*\d{6}", argument)
        if too_wide or (isinstance(argument, int) and abs(argument) > MAX_CHARACTERS):
            raise ValueError(_TOO_LONG)


def _with_width_checked(pad: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(pad)
    def checked(*args: Any, **kwargs: Any) -> Any:
        _check_widths(*args[1:], *kwargs.values())
        return pad(*args, **kwargs)

    return checked


def _as_data(value: object) -> object:
    if isinstance(value, Undefined):
        return str(value) or []  # Raises for a wrong name; `{{ x if false }}` gives no word.
    if value is None:
        return None
    if isinstance(value, Mapping):
        return {str(key): _as_data(item) for key, item in value.items()}
    if isinstance(value, (list, tuple, range, Iterator)):
        return [_as_data(item) for item in value]
    if callable(value):
        raise ValueError("this names a function, not a value")
    text = str(value).lower() if isinstance(value, bool) else str(value)
    # A macro's or a `set` block's output holds values that were marked already.
    text = re.sub("\0(.*?)\0", lambda found: " ".join(words(json.loads(found[1]))), text)
    if _EDGE in text:
        raise ValueError("a value cannot hold a NUL character")
    return text


def words(value: object) -> list[str]:
    """A rendered value as it stands among other text: one word, or one for each item of a list."""
    if isinstance(value, list):
        return [word for item in value for word in words(item)]
    if value is None:
        raise ValueError("a value here is empty; give it one in the spec, or with --set")
    if isinstance(value, dict):
        raise ValueError(f"a value here is a map; pick one of its keys: {quote(', '.join(value))}")
    return [str(value)]


_SANDBOX = _Sandbox(
    undefined=_Missing,
    finalize=lambda value: f"{_EDGE}{json.dumps(_as_data(value))}{_EDGE}",
    keep_trailing_newline=True,
    comment_start_string=_EDGE,  # `${#name}` belongs to the shell.
)
# A plan must come out the same each time it is made.
del _SANDBOX.filters["random"], _SANDBOX.globals["lipsum"]
for _name in ("center", "indent", "batch", "slice"):
    _SANDBOX.filters[_name] = _with_width_checked(_SANDBOX.filters[_name])


def _rationed_range() -> Callable[..., range]:
    """A `range` for one rendering. Jinja2's own limit is per call, which nested loops multiply."""
    left = MAX_LOOP_STEPS

    def rationed(*bounds: int) -> range:
        nonlocal left
        left -= len(range(*bounds))
        if left < 0:
            raise ValueError(f"a template may loop {MAX_LOOP_STEPS:,} times at most")
        return range(*bounds)

    return rationed


class Template:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARACTERS or source.count("{{") + source.count("{%") > MAX_TAGS:
            raise ValueError(
                f"a template may hold {MAX_CHARACTERS:,} characters and {MAX_TAGS:,} tags at most; "
                "put a long script in `files:`"
            )
        self._source = source
        tree = _SANDBOX.parse(source)
        self.reads_host = any(name.name == "host" for name in tree.find_all(nodes.Name))
        self._template = _SANDBOX.from_string(tree)

    def render(self, names: Mapping[str, object]) -> tuple[list[str], list[object]]:
        """The pieces of the writer's text, and the values between them."""
        output = ""
        for piece in self._template.generate({"range": _rationed_range(), **names}):
            output += piece
            if len(output) > MAX_CHARACTERS:
                raise ValueError(_TOO_LONG)
        parts = output.split(_EDGE)
        return parts[::2], [json.loads(part) for part in parts[1::2]]

    def check_names(self, names: Mapping[str, object]) -> None:
        """Find misspelt names in a template that cannot be rendered until the host is known."""
        for path in self._required_paths:
            owner: object = names
            for key in path:
                if not isinstance(owner, Mapping) or hasattr(owner, key):
                    break
                if key not in owner:
                    raise UnknownName(key, None if owner is names else owner)
                owner = owner[key]

    @cached_property
    def _required_paths(self) -> list[tuple[str, ...]]:
        """Each `a.b.c` that the template reads and does not guard with `default` or `defined`."""
        tree = _SANDBOX.parse(self._source)
        local = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
        local |= {macro.name for macro in tree.find_all(nodes.Macro)}
        local |= {"host", "loop", *_SANDBOX.globals}
        guards = ("default", "d", "defined", "undefined")
        guarded = [
            _path(use.node)
            for use in tree.find_all((nodes.Filter, nodes.Test))
            if isinstance(use, (nodes.Filter, nodes.Test)) and use.name in guards
        ]
        return [
            path
            for path in map(_path, tree.find_all((nodes.Name, nodes.Getattr)))
            if path
            and path[0] not in local
            and not any(guard and path[: len(guard)] == guard for guard in guarded)
        ]


def _path(node: nodes.Node | None) -> tuple[str, ...]:
    if isinstance(node, nodes.Getattr) and (start := _path(node.node)):
        return (*start, node.attr)
    return (node.name,) if isinstance(node, nodes.Name) else ()


@lru_cache(maxsize=4096)
def compile_template(source: str, spellings: tuple[tuple[str, str], ...]) -> Template:
    """`spellings` turns names that Jinja2 would misread, as `needs.fcn-train`, into look-ups."""
    if not spellings:
        return Template(source)
    lookups = dict(spellings)
    names = "|".join(map(re.escape, sorted(lookups, key=len, reverse=True)))
    name_or_string = re.compile(rf"""(?<![\w.])(?:{names})(?![\w-])|"[^"]*"|'[^']*'""")

    def respell(tag: re.Match[str]) -> str:
        return name_or_string.sub(lambda found: lookups.get(found[0], found[0]), tag[0])

    return Template(re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}", respell, source))
