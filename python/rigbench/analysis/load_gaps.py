"""What keeps the gate from taking a case under load at its figures."""

from __future__ import annotations

from rigbench.analysis.changes import changes
from rigbench.analysis.checks import Check, Gap
from rigbench.analysis.loads import (
    FAILED,
    FEW_FAILURES,
    GOODPUT,
    LATENCY,
    REQUESTS,
    SLO_MET,
    TPOT,
    demand,
    failed_share,
    is_percentile,
    mean_key,
    replies_differ,
    why_unlike,
)
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import excess_p
from rigbench.store.values import Key
from rigbench.text import listed

_RARE = 0.005  # Stricter than the other tests, as it is not corrected for the number of cases.
_FEW_REQUESTS = 5  # In a window.


def load_changes(base: Series, new: Series) -> str:
    """In words; empty if both were asked the same."""
    found = changes(demand(base), demand(new))
    return listed([f"{one.what} from {one.before} to {one.after}" for one in found])


def load_gap(base: Series, new: Series) -> Gap | None:
    """Within one run, two loads can only be a comparison that was asked for."""
    if bool(base.load) != bool(new.load):
        reason = f"only the {'base' if base.load else 'new side'} ran under `load:`"
        return Gap(reason, "Give both sides the same client.")
    if base.host.run is not new.host.run and (changed := load_changes(base, new)):
        return Gap(f"the load changed: {changed}", "Restore it, or take a new base.")
    return None


def failed_requests_gap(base: Series, new: Series) -> Gap | None:
    """A rare failure may be chance. Several that are not rare, where the base had none, are not."""
    if not new.load or (excess := failed_share(new) - failed_share(base)) <= 0:
        return None
    before, after = (list(zip(side.values(FAILED), side.values(REQUESTS))) for side in (base, new))
    was, now = (
        f"{sum(side.values(FAILED)):,.0f} of {sum(side.values(REQUESTS)):,.0f}"
        for side in (base, new)
    )
    reason = f"{now} new requests failed, against {was} in the base, and latencies leave them out"
    are_common = excess > FEW_FAILURES
    began_failing = not failed_share(base) and sum(new.values(FAILED)) > 1
    if (are_common and began_failing) or excess_p(before, after) < _RARE:
        return Gap(reason, "See the errors in the trials' requests.csv.")
    return Gap(reason, verdict="inconclusive") if are_common else None


def has_few_requests(series: Series) -> bool:
    """So few that even a large change may not be significant."""
    return bool(series.load) and sum(series.values(REQUESTS)) < _FEW_REQUESTS * len(series.counted)


def needs_more_requests(check: Check) -> bool:
    """Whether it is of a request's speed, which such windows can neither confirm nor clear."""
    if not (found := check.judged) or found.key not in (LATENCY, TPOT):
        return False
    return has_few_requests(found.base) or has_few_requests(found.new)


def metric_gap(base: Series, new: Series, key: Key, named: bool) -> Gap | None:
    """A default metric that does not mean the same on both sides gives way to the others."""
    if reason := why_unlike(base, new, key):
        if named:
            return Gap(reason, "Give both sides the same `load:`.")
        return Gap(reason, verdict="skipped")
    if key == LATENCY and not named and replies_differ((base, new)):
        return Gap("the replies differ in length, so TTFT and TPOT stand for it", verdict="skipped")
    return None


def null_fix(series: Series, key: Key) -> str | None:
    """What to do about a null, where the load explains it."""
    if series.load and not series.load["slo"] and key in (GOODPUT, SLO_MET):
        return "Give the load an `slo:`, and measure again."
    average = mean_key(key)
    if series.load and is_percentile(key) and len(series.values(average)) == len(series.counted):
        return f"With so few requests, judge --metric {average}."
    return None
