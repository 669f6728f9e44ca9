"""What series under load are ranked by, and when their figures mean the same."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from rigbench.analysis.cases import grouped
from rigbench.analysis.series import Series
from rigbench.analysis.statistics import difference, significant
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS, metric
from rigbench.model.serving import BY_REQUEST, BY_TOKEN, OVERLOADED, Judged
from rigbench.store.values import Key

LATENCY = Key(BY_TOKEN.latency)
TTFT = Key("ttft_mean_s")
TPOT = Key("tpot_mean_s")
SLO_MET = Key("slo_met_percent")
GOODPUT = Key("goodput_per_second")
REQUESTS = Key("requests")
FAILED = Key("failed_requests")
REPLY_LENGTH = Key("output_tokens_mean")

# The keys of `load:` that say what the server is asked to do.
_DEMAND = ("concurrency", "rate", "input_tokens", "prompts", "output_tokens")
_OTHER_TOTALS = ("net_energy_j", "energy_delay_js", "carbon_g", "cost", "client_cpu_s")
_STATISTICS = {Key(f"{n}_{s}_s"): s for n in LATENCIES for s in LATENCY_STATISTICS}
_SAME_LENGTH = 0.02
FEW_FAILURES = 0.01  # As a share of the requests.


def demand(series: Series) -> dict[str, object]:
    """Empty unless it is under load."""
    return {name: value for name, value in (series.load or {}).items() if name in _DEMAND}


def by_load(series: Iterable[Series]) -> list[list[Series]]:
    """Groups of rivals. Different loads are points on a curve, and are not ranked."""
    return list(grouped(series, lambda one: frozenset(demand(one).items())).values())


def same_load(group: Iterable[Series]) -> bool:
    return len(by_load(group)) == 1


def judged_by(group: Iterable[Series]) -> Judged:
    """By token, if all of them count tokens."""
    return BY_TOKEN if all(one.judged == BY_TOKEN for one in group) else BY_REQUEST


def speed_keys(group: Sequence[Series]) -> list[Key]:
    """What shows a slower server, the most telling first."""
    throughput = Key(judged_by(group).throughput)
    if is_offered_rate(group):
        keys = [LATENCY]
    elif _under_one_rate(group):
        keys = [LATENCY, throughput]
    else:
        keys = [throughput, LATENCY]
    return [*keys, *([TPOT] if all(one.values(TPOT) for one in group) else []), TTFT]


def deciding_keys(group: Sequence[Series]) -> list[Key]:
    """Those of `speed_keys` that all of them have, and that mean the same in all."""
    return [
        key
        for key in speed_keys(group)
        if all(one.values(key) for one in group)
        and not any(why_unlike(group[0], one, key) for one in group)
        and not (key == LATENCY and replies_differ(group))
    ]


def why_unlike(base: Series, new: Series, key: Key) -> str | None:
    """Why a metric does not mean the same on both sides."""
    if not (base.load and new.load):
        return None
    if key in (SLO_MET, GOODPUT) and base.load["slo"] != new.load["slo"]:
        return "the two sides have different limits under `slo`"
    if (before := base.load["duration_s"]) == (after := new.load["duration_s"]):
        return None
    windows = f"the windows last {before:g} s and {after:g} s"
    if is_total(key):
        return f"it is a total, and {windows}"
    if key.name.startswith(("latency_", "ttft_")) and fell_behind(base) and fell_behind(new):
        return f"both servers fell behind, so it grows with the window, and {windows}"
    return None


def is_total(key: Key) -> bool:
    """Whether it grows with the window's length."""
    summed = metric(key.name).additive or key.name.removeprefix("node_") in _OTHER_TOTALS
    return key.name == "tokens" if key.reported else summed or key in (REQUESTS, FAILED)


def statistic_of(key: Key) -> str | None:
    """Mean, p50, p95 or p99, if it is a statistic of a latency."""
    return _STATISTICS.get(key)


def is_percentile(key: Key) -> bool:
    """Of a latency. It is null in a window with too few requests."""
    return statistic_of(key) not in (None, "mean")


def mean_key(key: Key) -> Key:
    """The mean of the same latency."""
    return Key(f"{key.name.partition('_')[0]}_mean_s")


def has_throughput(series: Series) -> bool:
    """A window in which nothing was served has none."""
    return Key(BY_REQUEST.throughput) in series.by_repetition


def is_offered_rate(group: Sequence[Series]) -> bool:
    """Under one rate, throughput is that rate for every server that keeps up."""
    return _under_one_rate(group) and not any(map(fell_behind, group))


def _under_one_rate(group: Sequence[Series]) -> bool:
    return bool(demand(group[0]).get("rate")) and same_load(group)


def replies_differ(group: Sequence[Series]) -> bool:
    """In length, as where a server stops early. A request's latency then says little."""
    known = [one for one in group if one.values(REPLY_LENGTH)]
    if len(known) < 2:
        return False
    known.sort(key=lambda one: one.summaries[REPLY_LENGTH].mean)
    found = difference(known[0].values(REPLY_LENGTH), known[-1].values(REPLY_LENGTH))
    alike = math.isclose(found.base_mean, found.new_mean, rel_tol=_SAME_LENGTH)
    return not alike and (found.p is None or significant(found.p))


def is_flagged(series: Series, flag: str) -> bool:
    """In at least half of its trials."""
    hits = sum(flag in trial.record["flags"] for trial in series.counted)
    return 2 * hits >= len(series.counted) > 0


def fell_behind(series: Series) -> bool:
    return is_flagged(series, OVERLOADED)


def failed_share(series: Series) -> float:
    return sum(series.values(FAILED)) / (sum(series.values(REQUESTS)) or 1)


def shedding(group: Sequence[Series]) -> list[Series]:
    """Those that failed clearly more requests than another, which makes them look quick."""
    least = min(map(failed_share, group))
    return [one for one in group if failed_share(one) > least + FEW_FAILURES]


def slo_met_percent(series: Series) -> float | None:
    """Over the requests of all its trials; None without `slo`."""
    met, requests = (series.by_repetition.get(key, {}) for key in (SLO_MET, REQUESTS))
    total = sum(requests.get(at, 0) for at in met)
    return round(sum(met[at] * requests.get(at, 0) for at in met) / total, 9) if total else None
