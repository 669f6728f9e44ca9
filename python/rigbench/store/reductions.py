"""What a span reported, as numbers: the value of each series that counts, and its statistics."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Union

from rigbench.model.metrics import PER_COUNT
from rigbench.model.reading import Value, all_known, total
from rigbench.model.reason import Reason, reason_of
from rigbench.model.records import Measurement, Phase, Reduction
from rigbench.store.trials import MOST_VALUES

REDUCE_PATTERN = r"last|mean|median|sum|min|max|p(100|[0-9]{1,2}(\.[0-9]{1,4})?)"
STATISTICS = ("mean", "p50", "p95", "p99")  # Every series has them, as NAME.mean and so on.
LAST: Reduction = {"reduce": "last", "skip": 0}
NOT_REPORTED = "the workload did not report it"
_CUT = "{} reached the limit on a series' length, so only its last value is known; report fewer"

Span = Union[Measurement, Phase]


class Reduced(NamedTuple):
    figure: Value
    reduction: Reduction | None = None  # Given if it comes from a series.


class _Series:
    """The values of one name, over all the records of a span."""

    def __init__(self, records: Sequence[Span], name: str, is_cut: bool) -> None:
        gap = Reason("bad_value", f"a value of {name} was NaN, infinite or text")
        values: list[Value] = []
        lost, mentions = None, 0
        for record in records:
            said = record["reported"].get(name)
            if said is not None and not isinstance(said, str):
                listed = said if isinstance(said, list) else [said]
                values += [gap if value is None else float(value) for value in listed] or [gap]
                is_cut = is_cut or len(listed) >= MOST_VALUES
            elif absent := absence(record, name):
                values.append(lost := absent)
            else:
                continue
            mentions += 1
        # A record that ends in NaN keeps no earlier values, so `skip` cannot count past it.
        lost = lost if len(values) > mentions else None
        self._why_only_last = Reason("bad_value", _CUT.format(name)) if is_cut else lost
        self._name, self.values = name, values or [gap]
        self._ordered: dict[int, list[float] | Reason] = {}  # By how many are skipped.

    def reduced(self, reduction: Reduction) -> Value:
        how, skip = reduction["reduce"], reduction["skip"]
        if how == "last" and skip < len(self.values):
            return self.values[-1]
        if self._why_only_last:
            return self._why_only_last
        if skip >= len(self.values):
            had = f"{len(self.values)} value{'s' * (len(self.values) > 1)}"
            why = f"{self._name} had only {had}, and `skip: {skip}` leaves none; lower it"
            return Reason("not_reported", why)
        if skip not in self._ordered:
            kept = all_known(self.values[skip:])
            self._ordered[skip] = kept if isinstance(kept, Reason) else sorted(kept)
        return _reduce(self._ordered[skip], how)


def reduce_reported(
    records: Sequence[Span], reductions: Mapping[str, Reduction], cut: Collection[str] = ()
) -> dict[str, Reduced]:
    """`records` are a trial, or every record of one phase; `cut` names series that lost values."""
    said = [item for record in records for item in record["reported"].items()]
    taken = {name for name, _ in said}
    found: dict[str, Reduced] = {}
    for name in dict.fromkeys(name for name, value in said if not isinstance(value, str)):
        series = _Series(records, name, name in cut)
        if name in PER_COUNT and len(records) > 1:
            found[name] = Reduced(_count(name, series.values, len(records)))
            continue
        if len(series.values) == 1 and name not in reductions:
            found[name] = Reduced(series.values[0])
            continue
        chosen = reductions.get(name, LAST)
        found[name] = Reduced(series.reduced(chosen), chosen)
        for how in STATISTICS:
            if (own := f"{name}.{how}") not in taken:
                reduction: Reduction = {"reduce": how, "skip": reductions.get(own, chosen)["skip"]}
                absent = next(filter(None, (absence(record, own) for record in records)), None)
                found[own] = Reduced(absent or series.reduced(reduction), reduction)
    return found


def absence(record: Span, name: str) -> Reason | None:
    """Why what the record says of `name` is no number; None if it does not mention it."""
    if isinstance(text := record["reported"].get(name), str):
        return Reason("bad_value", f"the workload reported the text {text!r}")
    return None if name in record["metrics"] else reason_of(record, name)


def work_done(name: str, count: Value) -> Value:
    """A count of samples or tokens, if a rate or an energy can be taken from it."""
    if isinstance(count, Reason) or count >= 1e-9:
        return count
    return Reason("bad_value", f"the workload reported {count!r} {name}")


def _count(name: str, values: list[Value], records: int) -> Value:
    if len(values) < records:
        why = f"the phase ran {records} times, and reported {name} in {len(values)} of them"
        return Reason("not_reported", why)
    return total(values)


def _reduce(ordered: list[float] | Reason, how: str) -> Value:
    if isinstance(ordered, Reason):
        return ordered
    if how in ("sum", "mean"):
        whole = total(ordered)
        return whole if how == "sum" or isinstance(whole, Reason) else whole / len(ordered)
    percent = {"min": 0, "median": 50, "max": 100}.get(how)
    return percentile(ordered, float(how[1:]) if percent is None else percent)


def percentile(ordered: Sequence[float], percent: float) -> float:
    """Linear between the two nearest ranks, as NumPy and pandas do."""
    rank = (len(ordered) - 1) * percent / 100
    low, high, share = ordered[math.floor(rank)], ordered[math.ceil(rank)], rank % 1
    return low if low == high else low * (1 - share) + high * share
