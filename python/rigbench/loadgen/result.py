"""A window's figures and flags, from its tally."""

from __future__ import annotations

import math
from collections.abc import Iterator

from rigbench.loadgen.job import LoadResult
from rigbench.loadgen.tally import Tally
from rigbench.model import serving
from rigbench.model.metrics import LATENCIES, LATENCY_STATISTICS
from rigbench.model.reading import Value, ratio, split
from rigbench.model.reason import Reason, gaps

_NO_USAGE = Reason(
    "not_reported",
    "the server did not count its tokens, as `stream_options.include_usage` asks, "
    "and chunks are not tokens",
)
_NO_SLO = Reason("not_measured", "the load has no `slo:`")
_NONE_DUE = Reason("too_short", "no request was due in the window; make `duration` longer")
_NONE_SERVED = Reason("too_short", "no token arrived in the window; make `duration` longer")
_ONE_CHUNK = Reason("too_short", "the replies came in one piece, so no time lay between tokens")
_HARMLESS_LAG_S, _HARMLESS_LAG_SHARE = 0.01, 0.05
_CHANCE_TOKENS = 8  # Two prompts may begin with the same few words.
_OVERLOAD_SHARE, _CHANCE_DEVIATIONS = 0.05, 2.5


def result(tally: Tally, model: str | None) -> LoadResult:
    values = {**_times(tally), **_rates(tally), **_lengths(tally)}
    values["client_cpu_s"] = tally.cpu_s
    values["client_lag_p99_s"] = tally.lags.percentile(99)
    metrics, reasons = split(values)
    error = None
    if tally.errors and tally.failed == tally.requests and (tally.failed or not tally.served):
        error = f"every request failed: {_commonest_error(tally)}"
    flags = dict(_flags(tally, metrics))
    return {"metrics": metrics, **gaps(reasons), "flags": flags, "model": model, "error": error}


def _times(tally: Tally) -> dict[str, Value]:
    absent: dict[str, Reason] = {}
    if tally.times["ttft"].count:
        absent = {name: _ONE_CHUNK for name in ("tpot", "itl") if not tally.times[name].count}
    if tally.without_usage:
        absent["tpot"] = _NO_USAGE
    return {
        f"{name}_{statistic}_s": absent.get(name) or tally.times[name].statistic(statistic)
        for name in LATENCIES
        for statistic in LATENCY_STATISTICS
    }


def _rates(tally: Tally) -> dict[str, Value]:
    seconds, slo = tally.load["duration_s"], tally.load["slo"]
    tokens = _NO_USAGE if tally.without_usage else tally.tokens or _NONE_SERVED
    unjudged = None if slo else _NO_SLO
    if "tpot" in slo and tally.without_usage:
        unjudged = _NO_USAGE
    elif "tpot" in slo and tally.without_tpot > tally.with_tpot:  # Else they were just quick.
        unjudged = _ONE_CHUNK
    met_percent = 100 * tally.met / tally.requests if tally.requests else _NONE_DUE
    return {
        "tokens": tokens,
        "tokens_per_second": ratio(tokens, seconds),
        "requests_per_second": ratio(tally.served or _NONE_SERVED, seconds),
        "goodput_per_second": unjudged
        or ratio(tally.served_well if tally.served else _NONE_SERVED, seconds),
        "slo_met_percent": unjudged or met_percent,
        "requests": tally.requests,
        "failed_requests": tally.failed,
    }


def _lengths(tally: Tally) -> dict[str, Value]:
    succeeded = tally.requests - tally.failed

    def per(name: str, divisor: int) -> Value:
        if not succeeded:
            return Reason("too_short", "no request that was due in the window succeeded")
        if tally.counts[name] < succeeded:
            return Reason("not_reported", f"the server did not count {name.replace('_', ' ')}")
        return tally.sums[name] / divisor

    names = ("input_tokens", "output_tokens", "cached_tokens")
    means = {f"{name}_mean": per(name, succeeded) for name in names}
    return {**means, "tokens_per_chunk": per("output_tokens", tally.sums["chunks"])}


def _flags(tally: Tally, metrics: dict[str, float | None]) -> Iterator[tuple[str, str]]:
    load, succeeded = tally.load, tally.requests - tally.failed
    if tally.errors:
        which = f"{tally.failed} of the window's {tally.requests} requests"
        yield (
            serving.FAILED_REQUESTS,
            f"{which if tally.failed else 'requests that were open when the window began'} failed, "
            f"and no figure includes their times or tokens: {_commonest_error(tally)}",
        )
    if tally.short:
        yield (
            serving.SHORT_REPLIES,
            f"{tally.short} of {succeeded} replies ended before {load['output_tokens']} tokens, so "
            "the work was less than asked for; the server does not obey `ignore_eos`, or its "
            "context is too small",
        )
    if tally.long:
        yield (
            serving.LONG_REPLIES,
            f"{tally.long} of {succeeded} replies went on past {load['output_tokens']} tokens, so "
            "the work was more than asked for; the server does not obey `max_tokens`",
        )
    # Some servers give the count only where it is not 0.
    cached = tally.sums["cached_tokens"] / max(succeeded, 1)
    if cached > tally.template_tokens + _CHANCE_TOKENS:
        yield (
            serving.PREFIX_CACHED,
            f"the server found {cached:.0f} tokens of each prompt in its cache, though its chat "
            f"template has {tally.template_tokens:.0f}, so TTFT and energy are too low; "
            "turn its prefix cache off",
        )
    if (lag_s := tally.lags.percentile(99)) > max(_HARMLESS_LAG_S, _tolerated_lag_s(metrics)):
        yield (
            serving.CLIENT_LAG,
            f"the client was {lag_s * 1000:.0f} ms or more behind for 1% of the window, which adds "
            "to the latencies; leave it a core, as with `cpus:` for the server",
        )
    if rate := load["rate"]:
        before, after = tally.open_at_edges
        # In a steady state both are Poisson variables, whose variance is their mean.
        chance = _CHANCE_DEVIATIONS * math.sqrt(before + after)
        if after - before > max(chance, _OVERLOAD_SHARE * tally.requests):
            yield (
                serving.OVERLOADED,
                f"the server fell behind {rate:g} requests a second: the open ones grew from "
                f"{before} to {after}, so the latencies depend on `duration`; lower the rate",
            )


def _tolerated_lag_s(metrics: dict[str, float | None]) -> float:
    ttft_s, itl_s = metrics["ttft_mean_s"] or 0, metrics["itl_mean_s"] or math.inf
    return min(_HARMLESS_LAG_SHARE * ttft_s, itl_s)


def _commonest_error(tally: Tally) -> str:
    return tally.errors.most_common(1)[0][0]
