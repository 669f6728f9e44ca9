"""The phrases in which findings tell of a contrast."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.analysis.comparisons import Factor, fold
from rigbench.analysis.contrast import Contrast
from rigbench.analysis.quantities import RATES, WALL, is_energy
from rigbench.analysis.series import Series
from rigbench.analysis.spans import spans_of, unequal_count
from rigbench.report import numbers, versions
from rigbench.report.comparisons import load_caveat, only_parts
from rigbench.report.numbers import span_text
from rigbench.report.rows import heading

_UNDER_LOAD = {
    "requests_per_second": "throughput in requests",
    "slo_met_percent": "share of requests within the limits",
}


def predicate(found: Contrast) -> str:
    times = f"{numbers.ratio(found.difference.ratio, found.difference.ci95)}×"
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


def is_positive(found: Contrast) -> bool:
    return min(found.difference.base_mean, found.difference.new_mean) > 0


def size_of(found: Contrast) -> float:
    """How many times the larger mean is the smaller."""
    return fold(found.difference.ratio or 0.0)


def largest_gap(tests: Iterable[Contrast]) -> float:
    """As a share, the largest difference that any of their intervals allows."""
    return max((fold(end) for one in tests for end in one.difference.ci95 or ()), default=1) - 1


def unequal_work(found: Contrast) -> str:
    counted = unequal_count(spans_of(pair_of(found)))
    return f" They did different numbers of {counted}." if counted else ""


def caveats(factor: Factor, found: Contrast) -> dict[str, str]:
    """What else may set the two apart: a few words for a table, each with its sentences."""
    both, said = (found.new, found.base), {}
    if len(lacking := [factor.side(one) for one in both if not one.span]) == 1:
        said["start-up counts"] = f" {lacking[0]} has no work phase, so start-up counts."
    devices = [one.said("device") for one in both]
    if all(devices) and devices[0] != devices[1]:
        each = (f"{device} ({factor.side(one)})" for one, device in zip(both, devices))
        said["different devices"] = f" They ran on different devices: {' and '.join(each)}."
    said["unequal work"] = unequal_work(found)
    said["load in doubt"] = load_caveat(both, factor.side)
    said["different versions"] = versions.caveat(pair_of(found))
    return {words: text for words, text in said.items() if text}


def rising(found: Contrast) -> Contrast:
    """Turned so that its ratio is above one."""
    return found.reversed() if found.difference.new_mean < found.difference.base_mean else found
