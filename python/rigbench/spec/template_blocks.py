"""Jinja2's blocks that gather their output before using it: `set`, `filter` and `call`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from jinja2 import nodes, pass_context
from jinja2.runtime import Context

from rigbench.spec.nodes import quote
from rigbench.spec.shell_quoting import HARMLESS
from rigbench.spec.template_marks import joined, marked, split_marked, unmarked, words

# Each of these names holds a space, so a template cannot use it.
IN_SHELL = "in a shell"
_UNMARKED, _FILTERED, _WRITTEN = "set block", "filter block", "call block"
_OPEN, _CLOSE = "\ud800", "\ud801"  # Markers that trace a value through a filter.

# A filter's name, its arguments and its keywords, and those given with * and **.
_Step = tuple[str, Sequence[Any], dict[str, Any], Sequence[Any], dict[str, Any]]


class Written(NamedTuple):
    """What a `call` block calls. Its output is not captured, and so keeps its marks."""

    function: Any


def rewrite_blocks(tree: nodes.Template) -> None:
    for block in list(tree.find_all((nodes.AssignBlock, nodes.FilterBlock, nodes.CallBlock))):
        if isinstance(block, nodes.AssignBlock):
            if block.filter:
                _chain(block.filter)[0].node = _filter(None, _UNMARKED)
            else:
                block.filter = _filter(None, _UNMARKED)
        elif isinstance(block, nodes.FilterBlock):
            steps = nodes.List([_step(each) for each in _chain(block.filter)])
            typed = nodes.List([*block.filter.find_all(nodes.Const)])
            block.filter = _filter(None, _FILTERED, steps, typed)
        elif isinstance(block, nodes.CallBlock):
            block.call.node = _filter(block.call.node, _WRITTEN)
    tree.set_lineno(1)
    tree.set_environment(tree.environment)  # type: ignore[arg-type]


def _filter(node: nodes.Expr | None, name: str, *arguments: nodes.Expr) -> nodes.Filter:
    return nodes.Filter(node, name, list(arguments), [], None, None)


def _chain(last: nodes.Filter) -> list[nodes.Filter]:
    return [*_chain(last.node), last] if isinstance(last.node, nodes.Filter) else [last]


def _step(use: nodes.Filter) -> nodes.Expr:
    keywords = nodes.Dict([nodes.Pair(nodes.Const(each.key), each.value) for each in use.kwargs])
    starred = [use.dyn_args or nodes.List([]), use.dyn_kwargs or nodes.Dict([])]
    return nodes.List([nodes.Const(use.name), nodes.List(use.args), keywords, *starred])


@pass_context
def _filtered(context: Context, output: str, steps: list[_Step], typed: list[object]) -> str:
    """The filters' result for the plain text. A second pass finds where the values went in it."""
    texts, values = split_marked(output)
    spelt = [words(value) for value in values]
    given = [word for value in spelt for word in value]

    def apply(text: Any, each: Callable[[Any], Any]) -> str:
        for name, arguments, keywords, more, more_keywords in steps:
            listed = [each(value) for value in (*arguments, *more)]
            named = {key: each(value) for key, value in {**keywords, **more_keywords}.items()}
            text = context.environment.call_filter(name, text, listed, named, context)
        return str(text)

    def traced(value: Any) -> Any:
        if value is None or isinstance(value, (int, float)) or value in typed:
            return value
        return f"{_OPEN}{value}{_CLOSE}"

    def noted(value: Any) -> Any:
        if traced(value) is not value:
            given.append(str(value))
        return value

    result = apply(joined(texts, spelt), noted)
    if not given:
        return result
    with suppress(Exception):  # A filter may fail on the markers; the rules below then decide.
        tracing = joined(texts, [[f"{_OPEN}{word}{_CLOSE}" for word in value] for value in spelt])
        pieces = _traced_pieces(apply(tracing, traced))
        if len(pieces) > 1 and "".join(pieces) == result:
            return "".join(marked(piece) if at % 2 else piece for at, piece in enumerate(pieces))
    unsafe = [word for word in given if not HARMLESS.fullmatch(word)]
    if not unsafe or not context[IN_SHELL]:
        return result
    if len(given) == 1 and not "".join(texts).strip():
        return marked(result)
    raise ValueError(
        f"{quote(unsafe[0])} cannot be kept as one word in this filter block; "
        "filter the value alone, as in {{ name | trim }}"
    )


def _traced_pieces(text: str) -> list[str]:
    """The writer's text and the values, alternating. Raises ValueError if a marker was lost."""
    pieces, depth = [""], 0
    for part in re.split(f"([{_OPEN}{_CLOSE}])", text):
        before = depth
        depth += (part == _OPEN) - (part == _CLOSE)
        if depth < 0:
            break
        if depth == before:
            pieces[-1] += part
        elif 0 in (before, depth):
            pieces.append("")
    if depth:
        raise ValueError("unbalanced")
    return pieces


FILTERS: dict[str, Callable[..., Any]] = {
    _UNMARKED: unmarked,
    _FILTERED: _filtered,
    _WRITTEN: Written,
}
