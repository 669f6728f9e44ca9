"""What tells a run's series apart: parameters, task, host, workload and case."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rigbench.analysis.cases import value_text
from rigbench.analysis.series import EARLIER_MARK, Series
from rigbench.errors import InputError
from rigbench.text import listed

UNSET = "unset"
_EMPTY = "(empty)"  # As in `flags: ["", --amp]`. A blank would leave a series or row with no name.
MOST_CHOICES = 40  # In a message.
_PARAM_PREFIX = "params."  # As in trials.csv.
_UNITS = "W|%|[kMG]?Hz|[mµu]?s|min|h|[kKMGT]i?B"
_AMOUNT = re.compile(rf"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) ?({_UNITS})?")
_LARGEST = 1e100  # An axis could not span more.
IMPLIED_UNITS = {"gpu_power_limit": "W", "gpu_clock": "MHz"}


@dataclass(frozen=True)
class Dimension:
    name: str  # As a command takes it.
    value: Callable[[Series], object] = field(compare=False)  # UNSET where a series has none.

    def text(self, series: Series) -> str:
        return value_text(self.value(series)) or _EMPTY

    def texts(self, series: Iterable[Series]) -> list[str]:
        return list(dict.fromkeys(map(self.text, series)))

    def numbers(self, series: Iterable[Series]) -> tuple[dict[str, float], str]:
        """The number for each text, and their unit; none unless all are amounts of one unit."""
        numbers, units = {}, set()
        for value in (self.value(one) for one in series):
            text = value_text(value)
            number, unit = _amount(text)
            # Quoted digits are a name, such as the version "3.10".
            if number is None or (isinstance(value, str) and not unit and "e" not in text):
                return {}, ""
            numbers[text] = number
            units.add(unit or IMPLIED_UNITS.get(self.name, ""))
        distinct = len(set(numbers.values())) == len(numbers)
        return (numbers, units.pop()) if len(units) == 1 and distinct else ({}, "")

    def ordered(self, series: Sequence[Series]) -> list[str]:
        """Numbers rise; other values keep the spec's order."""
        numbers, _ = self.numbers(series)
        return sorted(numbers, key=numbers.__getitem__) or self.texts(series)

    def follows(self, others: Sequence[Dimension], series: Iterable[Series]) -> bool:
        """Whether series that agree in `others` agree in this too."""
        seen: dict[tuple[str, ...], str] = {}
        pairs = ((tuple(other.text(one) for other in others), self.text(one)) for one in series)
        return all(seen.setdefault(place, own) == own for place, own in pairs)


def _nodes(series: Series) -> object:
    return next((t.record["nodes"] for t in series.trials if "nodes" in t.record), UNSET)


HOST = Dimension("host", lambda one: one.host.label)
WORKLOAD = Dimension("workload", lambda one: one.case["workload"])
TASK = Dimension("task", lambda one: one.case["task"])
CASE = Dimension("case", lambda one: one.label.removesuffix(f" {EARLIER_MARK}"))
NODES = Dimension("nodes", _nodes)
_IDENTITY = {one.name: one for one in (HOST, WORKLOAD, TASK, CASE)}
# What the spec's `load:` and `nodes:` came to, for runs with no parameter of that name.
_SETTINGS = (
    Dimension("concurrency", lambda one: (one.load and one.load["concurrency"]) or UNSET),
    Dimension("rate", lambda one: (one.load and one.load["rate"]) or UNSET),
    NODES,
)


def parameter(name: str) -> Dimension:
    typed = _PARAM_PREFIX + name if name in _IDENTITY else name
    return Dimension(typed, lambda one: one.params.get(name, UNSET))


def parameters(series: Iterable[Series]) -> list[Dimension]:
    return list(map(parameter, dict.fromkeys(name for one in series for name in one.params)))


def find(option: str, name: str, series: Sequence[Series]) -> Dimension:
    known = {one.name: one for one in parameters(series)}
    for one in _SETTINGS:
        if one.name not in known and any(one.value(each) != UNSET for each in series):
            known[one.name] = one
    known |= _IDENTITY
    if found := known.get(name) or known.get(name.removeprefix(_PARAM_PREFIX)):
        return found
    choices = listed(known, MOST_CHOICES)
    raise InputError(f"{option}: the run has no parameter {name!r}; it has {choices}")


def select(series: Sequence[Series], where: Mapping[str, Sequence[str]]) -> list[Series]:
    """Those that have, for every name, one of its values."""
    chosen = list(series)
    for name, values in where.items():
        dimension = find("--where", name, series)
        known = dimension.texts(series)
        wanted = {text for value in values for text in _meant(dimension, value, known)}
        chosen = [one for one in chosen if dimension.text(one) in wanted]
    if not chosen:
        raise InputError(f"--where: no case has these values of {listed(where)} together")
    return chosen


def _meant(dimension: Dimension, value: str, known: list[str]) -> list[str]:
    """A number may be written in any way, and without its unit."""
    if (text := value or _EMPTY) in known:
        return [text]
    number, unit = _amount(value)
    implied = IMPLIED_UNITS.get(dimension.name, "")
    amounts = ((text, *_amount(text)) for text in known if number is not None)
    found = [text for text, own, of in amounts if own == number and unit in ("", of or implied)]
    if len(found) != 1:
        choices = listed(known, MOST_CHOICES)
        raise InputError(f"--where: {dimension.name} is never {value!r}; its values are {choices}")
    return found


def _amount(text: str) -> tuple[float | None, str]:
    match = _AMOUNT.fullmatch(text)
    if not match or ((number := float(match[1])) and not 1 / _LARGEST < abs(number) < _LARGEST):
        return None, ""
    return number, match[2] or ""


def in_spec_order(series: Sequence[Series]) -> list[Series]:
    """Case by case, and within a case in the inventory's order."""
    runs = dict.fromkeys(one.host.run for one in series)
    cases = dict.fromkeys(case["case"] for run in runs for case in run.record["cases"])
    case_at = {name: at for at, name in enumerate(cases)}
    hosts = ((run, name) for run in runs for name in run.host_names)
    host_at = {host: at for at, host in enumerate(hosts)}
    return sorted(
        series,
        key=lambda one: (
            case_at.get(one.case["case"], len(cases)),
            host_at[one.host.run, one.host.name],
        ),
    )
