"""Sandboxed Jinja2 whose output keeps the writer's text apart from the values put into it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from typing import Any

from jinja2 import StrictUndefined, Undefined, nodes
from jinja2.runtime import BlockReference, Context, LoopContext, Macro
from jinja2.sandbox import SandboxedEnvironment

from rigbench.spec import template_marks as marks
from rigbench.spec.nodes import quote
from rigbench.spec.parameters import as_number
from rigbench.spec.shell_quoting import join_command
from rigbench.spec.template_blocks import FILTERS, IN_SHELL, Written, rewrite_blocks

MAX_CHARACTERS = 100_000  # Linux takes no single argument over 128 KiB.
MAX_TAGS = 1000
MAX_LOOP_STEPS = 100_000
_TOO_LONG = f"a template may give {MAX_CHARACTERS:,} characters at most"
_PADDING_METHODS = ("center", "ljust", "rjust", "zfill", "expandtabs")
_LARGEST_POWER_BITS = 4096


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
        are_text = isinstance(left, str) and isinstance(right, str)
        if operator == "+" and are_text and marks.Captured in (type(left), type(right)):
            return left + right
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
        written = isinstance(function, Written)
        function = function.function if written else function
        if getattr(function, "__name__", "") in _PADDING_METHODS:
            _check_widths(*args, *kwargs.values())
        result = super().call(context, function, *args, **kwargs)
        if isinstance(function, (Macro, LoopContext, BlockReference)):
            return result if written else marks.unmarked(result)
        return marks.marked(result) if written else result

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if wrapped := super().wrap_str_format(value):
            _check_widths(value.__self__)
        return wrapped


def _check_widths(*arguments: object) -> None:
    """Padding allocates its whole result before the output's length can be checked."""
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


_SANDBOX = _Sandbox(
    undefined=_Missing,
    finalize=marks.finalize,
    keep_trailing_newline=True,
    comment_start_string=marks.EDGE,  # `${#name}` belongs to the shell.
)
_SANDBOX.filters.update(FILTERS)
# A plan must come out the same each time it is made.
del _SANDBOX.filters["random"], _SANDBOX.globals["lipsum"]
for _name in ("center", "indent", "batch", "slice"):
    _SANDBOX.filters[_name] = _with_width_checked(_SANDBOX.filters[_name])


def _limited_range() -> Callable[..., range]:
    """A `range` for one rendering. Jinja2's own limit is per call, which nested loops multiply."""
    left = MAX_LOOP_STEPS

    def limited(*bounds: int) -> range:
        nonlocal left
        left -= len(range(*bounds))
        if left < 0:
            raise ValueError(f"a template may loop {MAX_LOOP_STEPS:,} times at most")
        return range(*bounds)

    return limited


class Template:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARACTERS or source.count("{{") + source.count("{%") > MAX_TAGS:
            raise ValueError(
                f"a template may hold {MAX_CHARACTERS:,} characters and {MAX_TAGS:,} tags at most; "
                "put a long script in `files:`"
            )
        tree = _SANDBOX.parse(source)
        self.reads_host = any(name.name == "host" for name in tree.find_all(nodes.Name))
        self._required_paths = _required_paths(tree) if self.reads_host else []
        rewrite_blocks(tree)
        self._template = _SANDBOX.from_string(tree)

    def render(self, names: Mapping[str, object], shell: bool) -> object:
        """Text, None for nothing, or the list or map of a template that is all of a value."""
        output = ""
        for piece in self._template.generate({"range": _limited_range(), **names, IN_SHELL: shell}):
            output += str(piece)
            if len(output) > MAX_CHARACTERS:
                raise ValueError(_TOO_LONG)
        texts, values = marks.split_marked(output)
        around = "".join(texts)
        if len(values) == 1 and not (around if isinstance(values[0], str) else around.strip()):
            if values[0] in (None, []) or (shell and values[0] == ""):
                return None
            if not shell:
                return values[0]
        spelt = [marks.words(value) for value in values]
        return join_command(texts, spelt) if shell else marks.joined(texts, spelt) or None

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


def _required_paths(tree: nodes.Template) -> list[tuple[str, ...]]:
    """Each `a.b.c` that the template reads and does not guard with `default` or `defined`."""
    local = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    local |= {macro.name for macro in tree.find_all(nodes.Macro)}
    local |= {"host", "loop", "caller", "varargs", "kwargs", "self", *_SANDBOX.globals}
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
    """`spellings` are pairs of a name, and what replaces it inside the tags."""
    if not spellings:
        return Template(source)
    lookups = dict(spellings)
    names = "|".join(map(re.escape, sorted(lookups, key=len, reverse=True)))
    name_or_string = re.compile(rf"""(?<![\w.])(?:{names})(?![\w-])|"[^"]*"|'[^']*'""")

    def respell(tag: re.Match[str]) -> str:
        return name_or_string.sub(lambda found: lookups.get(found[0], found[0]), tag[0])

    return Template(re.sub(r"(?s)\{\{.*?\}\}|\{%.*?%\}", respell, source))
