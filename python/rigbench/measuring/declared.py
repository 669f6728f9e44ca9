"""Giving the `samples` and `tokens` that a spec declares to the span that did the work."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from rigbench.measuring.reported import energy_per_count
from rigbench.model.flags import add_flag
from rigbench.model.metrics import PER_COUNT
from rigbench.model.reading import Value, set_value, value_of
from rigbench.model.reason import Reason, reason_of, set_reason
from rigbench.model.records import Measurement
from rigbench.model.work import WHOLE_PROCESS, outer_phases, untimed_phases
from rigbench.store.reductions import Span, reduce_reported


def declare(measurement: Measurement, counts: Mapping[str, float], named: str | None) -> None:
    """`named` is the spec's `work_phase`."""
    for item, count in counts.items():
        work = work_spans(measurement, item, named)
        if isinstance(work, Reason):
            _set(measurement, item, work)
            if work.code == "not_measured":
                add_flag(measurement, "work_phase_unclear", work.text)
            continue
        in_all = _own(item, [measurement])
        own = _own(item, work) if any(item in each["reported"] for each in work) else in_all
        if own is not None and not math.isclose(own, count):
            add_flag(
                measurement,
                "count_disagrees",
                f"the spec declares {count:.12g} {item}, which the work's figures use, but the "
                f"workload reported {own:.12g}; correct `{item}:`, or remove it",
            )
        # Only the sum over a phase's runs is known, and only the sum is used.
        share = count / len(work)
        for record in work:
            _set(record, item, share, with_energy=len(work) == 1)
        work[-1]["reported"][item] = count - math.fsum([share] * (len(work) - 1))
        if in_all is None:
            _set(measurement, item, count)


def work_spans(measurement: Measurement, item: str, named: str | None) -> Sequence[Span] | Reason:
    untimed = untimed_phases(measurement)
    names = dict.fromkeys([*untimed, *(phase["name"] for phase in measurement["phases"])])
    outer = outer_phases(names)
    if named == WHOLE_PROCESS or not (named or outer):
        return [measurement]
    if not named and len(outer) > 1:
        return Reason(
            "not_measured",
            f"`{item}:` is not used, since the phases {outer[0]!r} and {outer[1]!r} could both be "
            "the work; say which with `work_phase:`",
        )
    name = named or outer[0]
    records = [phase for phase in measurement["phases"] if phase["name"] == name]
    if not records:
        absent = Reason("not_reported", f"they are those of the phase {name!r}, which never ran")
        return untimed.get(name, absent)
    return next(filter(None, (reason_of(record, "wall_s") for record in records)), records)


def _own(item: str, records: Sequence[Span]) -> float | None:
    reduced = reduce_reported(records, {}).get(item)
    return None if not reduced or isinstance(reduced.figure, Reason) else reduced.figure


def _set(record: Span, item: str, count: Value, *, with_energy: bool = True) -> None:
    per_item = PER_COUNT[item]
    record["reported"].pop(item, None)
    record["metrics"].pop(per_item, None)
    for name in (item, per_item):
        record["missing"].pop(name, None)
        record.get("missing_codes", {}).pop(name, None)
    if isinstance(count, Reason):
        set_reason(record, item, count)
        return
    record["reported"][item] = count
    if with_energy:
        energy_j = value_of(record, "energy_j")
        set_value(record, per_item, energy_per_count(energy_j, {item: count})[per_item])
