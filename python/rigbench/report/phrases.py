"""The phrases in which findings tell of a contrast."""

from __future__ import annotations

from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import RATES, WALL, is_energy
from rigbench.analysis.series import Series
from rigbench.report import numbers
from rigbench.report.comparisons import (
    only_parts,
)
from rigbench.report.numbers import span_text
from rigbench.report.rows import heading

_UNDER_LOAD = {
    "requests_per_second": "throughput in requests",
    "slo_met_percent": "share of requests within the limits",
}


def predicate(found: Contrast) -> str:
    times = f"{numbers.ratio(found.difference.ratio)}×"
    if found.key.name == WALL.name and not found.key.reported:
        return f"takes {times} as long"
    return f"{'uses' if is_energy(found.key) else 'has'} {times} the {label_of(found)}"


def label_of(found: Contrast) -> str:
    label = found.base.metric(found.key).label
    if found.key.name in RATES and found.key not in found.base.reductions:
        label = "throughput"
    elif found.base.load and not found.key.reported:
        label = _UNDER_LOAD.get(found.key.name, label)
    if found.key.reported and found.key.name in RATES:
        label = f"reported {label}"
    elif found.key.reported and found.key.phase:
        label += f" in {found.key.phase}"
    return label + only_parts(found)


def span_of(*family: Contrast) -> str:
    return span_text(*(key.phase for one in family for key in (one.new_key, one.key)))


def evidence(found: Contrast) -> str:
    difference = found.difference
    parts = [f"95% interval {numbers.ratio_interval(difference.ci95)}"] if difference.ci95 else []
    parts += [] if found.p is None else [numbers.p_clause(found.p)]
    parts.append(f"{difference.effect} effect (A12 = {difference.a12:.2f})")
    span = f" in {span_of(found)}" if found.key.phase else ""
    return f"{heading(found.base, found.key)}{only_parts(found)}{span}: {', '.join(parts)}."


def pair_of(found: Contrast) -> tuple[Series, Series]:
    return found.base, found.new
