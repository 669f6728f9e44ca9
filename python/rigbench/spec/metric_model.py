"""The keys under a workload's `metrics:`."""

from __future__ import annotations

import re
from typing import Annotated, Literal, cast

from rigbench.model.plan import MetricRule
from rigbench.spec import fields, units
from rigbench.spec.fields import Keys, MapOf, Record, Value, Verbatim, choice, key, whole
from rigbench.spec.nodes import quote
from rigbench.spec.parameters import FALSE_WORDS, TRUE_WORDS, as_number
from rigbench.spec.patterns import check_pattern
from rigbench.store.reductions import LAST, REDUCE_PATTERN
from rigbench.store.trials import MOST_VALUES

_DIRECTIONS = ("lower", "higher")
_Direction = Annotated[Literal["lower", "higher"], choice(*_DIRECTIONS)]
_REDUCE_SCHEMA = {"type": "string", "pattern": f"^({REDUCE_PATTERN})$"}
_EXAMPLE = "'loss (\\S+)'"


def _short_form(text: str) -> MetricKeys:
    word = text.lower()
    meant = dict.fromkeys(TRUE_WORDS, "{}") | dict.fromkeys(_DIRECTIONS, f"{{better: {word}}}")
    if re.fullmatch(REDUCE_PATTERN, word):
        meant[word] = f"{{reduce: {word}}}"
    if word in meant or word in FALSE_WORDS:
        fix = f"write {meant[word]}" if word in meant else "remove this metric"
        raise ValueError(f"expected a regular expression or a map, not {quote(text)}; {fix}")
    if as_number(text.replace(",", "")) is not None:  # As a pattern, 160 would find 160 in 1600.
        raise ValueError(
            f"expected a regular expression such as {_EXAMPLE}, not the number {text}; "
            f"a workload reports a value with metric(NAME, {text}), and a limit is {{min: {text}}}"
        )
    return MetricKeys.of(pattern=text)


def _check_pattern(text: str) -> None:
    check_pattern(text, _EXAMPLE)
    if re.fullmatch(r"[^\d\\.(\[]*", text):
        raise ValueError(f"{quote(text)} can match no number; add a group, as in {_EXAMPLE}")


def _reduce(text: str) -> str:
    expected = "last, mean, median, sum, min, max, or a percentile such as p95"
    return units.matching(REDUCE_PATTERN, expected)(text.lower())


class MetricKeys(Keys):
    pattern: Annotated[str | None, Verbatim()] = key("A regular expression with the value in it.")
    unit: fields.Name | None = key("Shown in reports.")
    better: _Direction | None = key("Which direction is an improvement.")
    reduce: Annotated[str, Value(_reduce, [_REDUCE_SCHEMA])] = key(
        "Which value of a series counts: last, mean, median, sum, min, max, pNN.", LAST["reduce"]
    )
    skip: Annotated[int, whole(0, MOST_VALUES)] = key(
        "How many values at a series' start are left out.", LAST["skip"]
    )
    min: fields.Number | None = key("Below this the trial fails.")
    max: fields.Number | None = key("Above this the trial fails.")

    def check(self) -> None:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"min ({self.min}) is above max ({self.max})")
        if self.pattern is not None:
            _check_pattern(self.pattern)

    def planned(self) -> MetricRule:
        rule = self.model_dump()
        reduction = {name: rule.pop(name) for name in LAST}
        if self.model_fields_set & reduction.keys():
            rule["reduction"] = reduction
        return cast(MetricRule, rule)


_Metric = Annotated[MetricKeys, Record(_short_form, [{"type": "string"}])]
Metrics = Annotated[dict[str, _Metric], MapOf(check_key=fields.check_name)]
