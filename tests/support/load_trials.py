"""The record of a trial under load, computed from a model of a server."""

import math
from dataclasses import dataclass
from statistics import NormalDist

from rigbench.model.metrics import LATENCIES

_PERCENTILES = {"p50": (0.5, 5), "p95": (0.95, 59), "p99": (0.99, 299)}
_SPREAD = 0.1  # Of the logarithm of a latency, between the requests of one trial.
_OF_TOKENS = (
    "tokens_per_second",
    "energy_per_token_j",
    "input_tokens_mean",
    "output_tokens_mean",
    "cached_tokens_mean",
    "tokens_per_chunk",
)


@dataclass(frozen=True)
class Server:
    ttft: float = 0.2
    tpot: float = 0.02  # With one request at a time.
    crowding: float = 0.02  # Each further request in progress adds this share to both.
    slowness: float = 1.0  # Multiplies both.
    watts: float | None = 100.0  # Of the CPU, under load. None: the host has no counters.
    failing: float = 0.0  # The chance that a request fails, at once.
    usage: bool = True  # Whether it counts tokens.
    cached: float = 0.0  # The share of each prompt that its prefix cache held.
    replies: float = 1.0  # The share of the tokens asked for that a reply has.
    noise: float = 0.02  # Of its speed, between launches.


def load(concurrency=None, rate=None, **more):
    return {
        "concurrency": None if rate else concurrency or 8,
        "rate": rate,
        "input_tokens": 512,
        "prompts": None,
        "output_tokens": 128,
        "duration_s": 60.0,
        "slo": {},
        "model": "m",
        "body": {},
        **more,
    }


def window(asked, server, generator):
    """The arguments of `RunBuilder.trial`."""
    seconds, length = asked["duration_s"], server.replies * asked["output_tokens"]
    slowness = server.slowness * generator.gauss(1, server.noise)
    alone = slowness * (server.ttft + (length - 1) * server.tpot)
    overloaded = False
    if rate := asked["rate"]:
        due = round(rate * seconds)
        busy = due / seconds * (1 - server.failing) * alone * server.crowding
        overloaded = busy > 0.9
        crowd = 1 / (1 - min(busy, 0.9))
    else:
        crowd = 1 + server.crowding * (asked["concurrency"] - 1)
        due = round(asked["concurrency"] * seconds / (alone * crowd) / (1 - server.failing))
    failed = sum(generator.random() < server.failing for _ in range(due)) if server.failing else 0
    good = due - failed
    finished = good / seconds if rate else asked["concurrency"] / (alone * crowd)
    if overloaded:
        finished *= 0.9 / busy
    elif rate:  # The work in progress at the window's two edges differs by chance.
        finished += generator.gauss(0, math.sqrt(2 * rate * alone * crowd / 3)) / seconds
    ttft, tpot = server.ttft * slowness * crowd, server.tpot * slowness * crowd
    ttft *= generator.gauss(1, server.noise)
    means = {"ttft": ttft, "tpot": tpot, "itl": tpot, "latency": ttft + (length - 1) * tpot}
    met = good * min((_share_within(means[n], most) for n, most in asked["slo"].items()), default=1)
    watts = server.watts and server.watts * generator.gauss(1, server.noise / 2)
    tokens = round(finished * seconds * length)
    metrics = {
        "requests": due,
        "failed_requests": failed,
        "requests_per_second": finished,
        "tokens_per_second": tokens / seconds,
        "goodput_per_second": finished * round(met) / good,
        "slo_met_percent": 100 * round(met) / due,
        "energy_per_token_j": watts and watts * seconds / tokens,
        "energy_per_request_j": watts and watts / finished,
        "input_tokens_mean": asked["input_tokens"] or 100,
        "output_tokens_mean": length,
        "cached_tokens_mean": server.cached * (asked["input_tokens"] or 100),
        "tokens_per_chunk": 1.0,
        "client_cpu_s": 5e-5 * tokens,
        "client_lag_p99_s": 0.001,
        "startup_s": 3.0 * slowness,
        "startup_energy_j": watts and 3.0 * slowness * watts,
    }
    missing = {}
    for name in LATENCIES:
        metrics[f"{name}_mean_s"] = means[name]
        for word, (share, least) in _PERCENTILES.items():
            metrics[f"{name}_{word}_s"] = means[name] * math.exp(
                _SPREAD * NormalDist().inv_cdf(share)
            )
            if (n := good * (length - 1 if name == "itl" else 1)) < least:
                missing[f"{name}_{word}_s"] = f"it needs {least} values, and there were {n:.0f}"
    if not asked["slo"]:
        missing |= dict.fromkeys(("goodput_per_second", "slo_met_percent"), "the load has no `slo`")
    if not server.usage:
        uncounted = ["tokens", *_OF_TOKENS, *(name for name in metrics if name.startswith("tpot"))]
        missing |= dict.fromkeys(uncounted, "the server gave no usage")
    flags = {
        "failed_requests": failed and f"{failed} of {due} requests failed",
        "server_overloaded": overloaded and "the server fell behind the rate",
        "prefix_cached": server.cached and f"{server.cached:.0%} of the prompts were cached",
        "short_replies": server.replies < 1 and f"replies had {length:.0f} tokens",
    }
    return {
        "task": "infer",
        "load": asked,
        "watts": {"cpu": watts} if watts else {},
        "metrics": metrics | {name: None for name in missing if name in metrics},
        "reasons": missing,
        "reported": {"tokens": tokens if server.usage else None},
        "flags": [flag for flag, detail in flags.items() if detail],
        "flag_details": {flag: detail for flag, detail in flags.items() if detail},
    }


def _share_within(typical, limit):
    return NormalDist(math.log(typical), _SPREAD).cdf(math.log(limit))
