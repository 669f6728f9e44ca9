"""The keys under a workload's `metrics:`."""

from __future__ import annotations

import re
from typing import Any

from rigbench.model.plan import MetricRule
from rigbench.spec.forms import NAME, NUMBER, check_name, choice, matching, whole
from rigbench.spec.nodes import Node, Text, quote
from rigbench.spec.scope import Scope
from rigbench.spec.shapes import TEMPLATE_SCHEMA, Either, MapOf, Record, Value, Verbatim
from rigbench.spec.values import FALSE_WORDS, TRUE_WORDS, as_number
from rigbench.store.reductions import REDUCE_PATTERN
from rigbench.store.trials import MOST_VALUES

_DIRECTIONS = ("lower", "higher")
_EXAMPLE = "'loss (\\S+)'"


def _not_a_number(text: str) -> str:
    if as_number(text.strip().replace(",", "")) is not None:
        raise ValueError(
            f"expected a regular expression such as {_EXAMPLE}, not the number {text}; "
            f"a workload reports a value with metric(NAME, {text}), and a limit is {{min: {text}}}"
        )
    return text


def _short_form(text: str) -> MetricRule:
    word = text.lower()
    meant = dict.fromkeys(TRUE_WORDS, "{}") | dict.fromkeys(_DIRECTIONS, f"{{better: {word}}}")
    if re.fullmatch(REDUCE_PATTERN, word):
        meant[word] = f"{{reduce: {word}}}"
    if word in meant or word in FALSE_WORDS:
        fix = f"write {meant[word]}" if word in meant else "remove this metric"
        raise ValueError(f"expected a regular expression or a map, not {quote(text)}; {fix}")
    return _rule({"pattern": _not_a_number(text)})


class _Pattern(Verbatim):
    def convert(self, node: Node, scope: Scope, key: str) -> str:
        text = super().convert(node, scope, key)
        return text if isinstance(node, Text) and node.quoted else _not_a_number(text)


def _pattern(text: str) -> str:
    if not text:
        raise ValueError(f"the pattern is empty; give one such as {_EXAMPLE}")
    if "\b" in text:
        raise ValueError("in double quotes \\b is a backspace; put the pattern in 'single quotes'")
    if re.fullmatch(r"[^\d\\.(\[]*", text):
        raise ValueError(f"{quote(text)} can match no number; add a group, as in {_EXAMPLE}")
    try:
        re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{quote(text)} is not a regular expression: {error}") from None
    if re.search(r"[*+?]\+|[0-9,]\}\+|\(\?>", re.sub(r"\\.|\[(\\.|[^]\\])*\]", "x", text)):
        raise ValueError("hosts with Python 3.9 lack possessive quantifiers and atomic groups")
    return text


def _reduce(text: str) -> str:
    expected = "last, mean, median, sum, min, max, or a percentile such as p95"
    return matching(REDUCE_PATTERN, expected)(text.lower())


def _rule(values: dict[str, Any]) -> MetricRule:
    if "min" in values and "max" in values and values["min"] > values["max"]:
        raise ValueError(f"min ({values['min']}) is above max ({values['max']})")
    rule: MetricRule = {
        "pattern": _pattern(values["pattern"]) if "pattern" in values else None,
        "unit": values.get("unit"),
        "better": values.get("better"),
        "min": values.get("min"),
        "max": values.get("max"),
    }
    if "reduce" in values or "skip" in values:
        rule["reduction"] = {"reduce": values.get("reduce", "last"), "skip": values.get("skip", 0)}
    return rule


_REDUCE = Value(
    _reduce, {"anyOf": [{"type": "string", "pattern": f"^({REDUCE_PATTERN})$"}, TEMPLATE_SCHEMA]}
)
METRIC = Record(
    {
        "pattern": (_Pattern(), "A regular expression whose group is the value."),
        "unit": (NAME, "Shown in reports."),
        "better": (choice(*_DIRECTIONS), "Which direction is an improvement."),
        "reduce": (
            _REDUCE,
            "Which value of a series counts: last (default), mean, median, sum, min, max, pNN.",
        ),
        "skip": (whole(0, MOST_VALUES), "How many values at a series' start are left out."),
        "min": (NUMBER, "Below this the trial fails."),
        "max": (NUMBER, "Above this the trial fails."),
    },
    _rule,
)
METRICS = MapOf(check_name, Either(Value(_short_form, {"type": "string"}), METRIC))
