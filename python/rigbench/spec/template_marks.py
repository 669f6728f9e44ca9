"""Marks that keep the values in a template's output apart from the writer's own text.

Only the final output holds them. What a template can read back, such as the output of a `set`
block or a macro, is plain text, so that filters and comparisons see what Jinja2's would.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping

from jinja2 import StrictUndefined, Undefined, nodes, pass_eval_context
from markupsafe import Markup, escape

from rigbench.spec.nodes import quote

EDGE = "\0"  # Around each value in the output; no spec can hold this character.


class Captured(str):
    """Output with values in it. It is text, even if it spells a number."""

    __slots__ = ()


@pass_eval_context
def finalize(context: nodes.EvalContext, value: object) -> str:
    if not context.autoescape:
        return marked(value)
    data = _as_data(value)
    if data and not isinstance(value, Markup):
        data = str(escape(data)) if isinstance(data, str) else list(map(escape, words(data)))
    return Markup(marked(data))


def marked(value: object) -> str:
    return f"{EDGE}{json.dumps(_as_data(value))}{EDGE}"


def split_marked(output: str) -> tuple[list[str], list[object]]:
    """The pieces of the writer's text, and the values between them."""
    parts = str(output).split(EDGE)
    return parts[::2], [json.loads(part) for part in parts[1::2]]


def joined(texts: list[str], values: list[list[str]]) -> str:
    return texts[0] + "".join(" ".join(value) + text for value, text in zip(values, texts[1:]))


def unmarked(output: str) -> str | Undefined:
    texts, values = split_marked(output)
    if not values:
        return output
    try:
        text = joined(texts, [words(value) for value in values])
    except ValueError as error:  # An error only if the template goes on to use it.
        return StrictUndefined(hint=str(error))
    return Markup(text) if isinstance(output, Markup) else Captured(text)


def words(value: object) -> list[str]:
    """A rendered value as it stands among other text: one word, or one for each item of a list."""
    if isinstance(value, list):
        return [word for item in value for word in words(item)]
    if value is None:
        raise ValueError("a value here is empty; give it one in the spec, or with --set")
    if isinstance(value, dict):
        raise ValueError(f"a value here is a map; pick one of its keys: {quote(', '.join(value))}")
    return [str(value)]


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
    if EDGE in text:
        raise ValueError("a value cannot hold a NUL character")
    return text
