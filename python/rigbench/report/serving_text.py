"""The words for loads, limits and what became of them."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rigbench.analysis.cases import params_text
from rigbench.analysis.loads import SLO_MET, has_throughput
from rigbench.analysis.series import EARLIER_MARK
from rigbench.analysis.serving import Curve, Point
from rigbench.model.metrics import LATENCIES
from rigbench.model.records import Load
from rigbench.report.numbers import amount, count
from rigbench.store.values import Key
from rigbench.text import listed

HOLLOW_ENTRY = "Missed the limits, fell behind or failed"  # In a legend, for a hollow mark.


def level_text(point: Point) -> str:
    if point.is_open_loop:
        return f"{point.level:g} request{'' if point.level == 1 else 's'}/s"
    return count(int(point.level), "user")


def level_title(point: Point) -> str:
    return "Offered requests/s" if point.is_open_loop else "Users"


def kind_text(point: Point) -> str:
    return "by rate" if point.is_open_loop else "by number of users"


def other_params(curve: Curve) -> list[str]:
    """What tells the curve from the others of its workload."""
    first = curve.points[0].series
    return [n for n in first.params if f" {n}=" in first.label and n not in curve.params]


def curve_label(curve: Curve) -> str:
    mark = EARLIER_MARK if all(one.series.earlier for one in curve.points) else ""
    first = curve.points[0].series
    params = params_text({name: first.params[name] for name in other_params(curve)})
    return " ".join(filter(None, [first.case["workload"], params, mark]))


def seconds_text(seconds: float) -> str:
    """A setting, which needs no rounding."""
    return f"{seconds:g} s" if seconds >= 1 else f"{seconds * 1000:g} ms"


def limits_text(load: Load) -> str:
    limits = ((label, load["slo"].get(name)) for name, label in LATENCIES.items())
    return listed(f"{label} {seconds_text(most)}" for label, most in limits if most is not None)


def requests_text(load: Load) -> str:
    prompts = f"prompts from {load['prompts']}"
    if load["input_tokens"] is not None:
        prompts = f"about {count(load['input_tokens'], 'input token')}"
    return f"{prompts} and {count(load['output_tokens'], 'output token')}"


def met_text(point: Point) -> str:
    """Rounded down, so that a share just short of the one needed does not read as enough."""
    share = point.met_percent
    return "" if share is None else f"{math.floor(round(share * 10, 5)) / 10:g}%"


def shortfall(point: Point) -> str:
    """Why it does not qualify."""
    if point.outcome == "failed":
        total = point.failed_trials + len(point.series.counted)
        return f"{point.failed_trials} of {count(total, 'trial')} failed"
    if point.outcome == "overloaded":
        return "the server fell behind the rate"
    if not has_throughput(point.series):
        return "no token arrived in the window"
    if point.outcome == "unknown":
        return f"the limits could not be judged ({why_unknown(point)})"
    failed = f"{point.failed_requests:,} of {count(point.requests, 'request')} failed"
    if point.outcome == "no_slo":
        return failed
    met = f"{met_text(point)} of the requests met the limits"
    if means := listed(list(_means_over_limits(point))):
        met += f" ({means})"
    return f"{met}, and {failed}" if point.failed_requests else met


def _means_over_limits(point: Point) -> Iterator[str]:
    for name, most in point.load["slo"].items():
        key = Key(f"{name}_mean_s")
        if (summary := point.series.summaries.get(key)) and summary.mean > most:
            what = point.series.metric(key)
            yield f"{what.label} {amount(summary.mean, what)}"


def why_unknown(point: Point) -> str:
    return str(point.series.why_null(SLO_MET) or "no request was due in the window").rstrip(".")
