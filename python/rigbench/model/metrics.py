"""The registry of metrics: what each is called, its unit, and how its values combine."""

from __future__ import annotations

import re
from functools import cache
from typing import Literal, NamedTuple

Better = Literal["lower", "higher"]

# Of a GPU whose clock is locked: two metrics of its device, and two flags.
LOCKED_CLOCK, MEAN_CLOCK = "locked_clock_mhz", "mean_clock_mhz"
CLOCK_NOT_HELD, CLOCK_UNREAD = "gpu_clock_not_held", "gpu_clock_unread"
# What a workload can count, and the metric that then divides the energy by that count.
PER_COUNT = {"samples": "energy_per_sample_j", "tokens": "energy_per_token_j"}


class Metric(NamedTuple):
    name: str
    label: str  # In the middle of a sentence.
    unit: str = ""
    better: Better | None = None
    additive: bool = False  # The records of a phase that recurs are summed; else it has no value.
    sums_parts: bool = False  # It rests on `energy_j`, so it compares only between equal parts.
    part: str = ""  # The part of the machine that it describes.
    resource: bool = False  # Summaries list it among the resources that a workload used.


# Every record has the energy of these, or a reason. A meter may measure any other part too.
PARTS = ("cpu", "dram", "gpu")
NODE, MODULE = "node", "module"
NODE_ENERGY = "node_energy_j"
REMAINDER = "node_remainder_j"  # The node's energy less energy_j.


def part_label(part: str) -> str:
    return part.upper() if part in PARTS else part


@cache
def part_energy(part: str) -> Metric:
    label = f"{part_label(part)} energy"
    return Metric(f"{part}_energy_j", label, "J", "lower", additive=True, part=part)


_MEASURED = (
    Metric("wall_s", "wall time", "s", "lower", additive=True),
    Metric("cpu_s", "CPU time", "s", "lower", additive=True, resource=True),
    Metric("peak_memory_bytes", "peak memory", "bytes", "lower", resource=True),
    part_energy("cpu"),
    part_energy("dram"),
    Metric("energy_j", "energy", "J", "lower", additive=True, sums_parts=True),
    part_energy("gpu"),
    Metric("gpu_peak_memory_bytes", "GPU memory", "bytes", "lower", part="gpu", resource=True),
    Metric("gpu_mean_power_w", "GPU power", "W", "lower", part="gpu"),
    Metric("gpu_utilization_percent", "GPU utilisation", "%", part="gpu", resource=True),
    Metric("gpu_memory_utilization_percent", "GPU memory utilisation", "%", part="gpu"),
    Metric("gpu_peak_temperature_c", "GPU temperature", "°C", "lower", part="gpu", resource=True),
    Metric("host_cpu_percent", "host CPU use", "%"),
    Metric("host_peak_memory_bytes", "host memory", "bytes", "lower"),
)
_DERIVED = (
    Metric("samples_per_second", "samples/s", "", "higher"),
    Metric("tokens_per_second", "tokens/s", "", "higher"),
    Metric("energy_per_sample_j", "energy per sample", "J", "lower", sums_parts=True),
    Metric("energy_per_token_j", "energy per token", "J", "lower", sums_parts=True),
    Metric("net_energy_j", "energy net of idle", "J", "lower", sums_parts=True),
    Metric("mean_power_w", "mean power", "W", "lower", sums_parts=True),
    Metric("energy_delay_js", "energy-delay product", "J·s", "lower", sums_parts=True),
    Metric("carbon_g", "carbon", "g CO2e", "lower", sums_parts=True),
    Metric("cost", "cost", "", "lower", sums_parts=True),
)
# What the load generator times. Each has a metric for each of these, such as ttft_p95_s.
LATENCIES = {"ttft": "TTFT", "tpot": "TPOT", "itl": "ITL", "latency": "latency"}
LATENCY_STATISTICS = {"mean": "mean", "p50": "median", "p95": "p95", "p99": "p99"}
_SERVING = (
    *(
        Metric(f"{name}_{statistic}_s", f"{word} {label}", "s", "lower")
        for name, label in LATENCIES.items()
        for statistic, word in LATENCY_STATISTICS.items()
    ),
    Metric("requests_per_second", "requests/s", "", "higher"),
    Metric("goodput_per_second", "good requests/s", "", "higher"),
    Metric("energy_per_request_j", "energy per request", "J", "lower", sums_parts=True),
    Metric("requests", "requests"),
    Metric("failed_requests", "failed requests", "", "lower"),
    Metric("slo_met_percent", "requests within the limits", "%", "higher"),
    Metric("input_tokens_mean", "input tokens per request"),
    Metric("output_tokens_mean", "output tokens per request"),
    Metric("cached_tokens_mean", "cached tokens per request"),
    Metric("tokens_per_chunk", "tokens per chunk"),
    Metric("client_cpu_s", "client's CPU time", "s", "lower"),
    Metric("client_lag_p99_s", "client's p99 lag", "s", "lower"),
    Metric("startup_s", "start-up time", "s", "lower"),
    Metric("startup_energy_j", "start-up energy", "J", "lower", sums_parts=True),
)
_OF_WHOLE_MACHINE = (
    part_energy(NODE),
    Metric(REMAINDER, "rest of the node", "J", "lower", additive=True, sums_parts=True, part=NODE),
    *(
        Metric(f"node_{one.name}", f"node {one.label}", one.unit, one.better, part=NODE)
        for one in (*_DERIVED, *_SERVING)
        if one.sums_parts and one.name not in ("net_energy_j", "startup_energy_j")
    ),
)
_OF_NODES = (
    Metric("window_error_s", "error of the window's edges", "s"),
    Metric("command_s", "command's time", "s", "lower"),
)
REGISTRY = {
    one.name: one for one in (*_MEASURED, *_DERIVED, *_SERVING, *_OF_WHOLE_MACHINE, *_OF_NODES)
}
# Every trial has each of these, as a number or as null with a reason.
METRICS = tuple(one.name for one in _MEASURED)
GPU_METRICS = tuple(one.name for one in _MEASURED if one.part == "gpu")
RESOURCES = tuple(one.name for one in _MEASURED if one.resource)

# Any other name ends in its unit. The first suffix that fits counts.
_SUFFIXES: dict[str, tuple[str, Better | None]] = {
    "_bytes_per_second": ("bytes/s", None),
    "_j": ("J", "lower"),
    "_wh": ("Wh", "lower"),
    "_kwh": ("kWh", "lower"),
    "_js": ("J·s", "lower"),
    "_w": ("W", "lower"),
    "_s": ("s", "lower"),
    "_seconds": ("s", "lower"),
    "_ms": ("ms", "lower"),
    "_us": ("µs", "lower"),
    "_ns": ("ns", "lower"),
    "_bytes": ("bytes", "lower"),
    "_c": ("°C", "lower"),
    "_percent": ("%", None),
    "_hz": ("Hz", None),
    "_mhz": ("MHz", None),
    "_rpm": ("rpm", None),
}
_PER_UNIT = re.compile(r"_per_[a-z]+$")
_HIGHER = re.compile(
    r"(_per_s|_per_sec|_per_second|throughput|accuracy|bleu|f1|auc)$"
    r"|(_per_second|^tflops)_per_gpu$|(^|_)(mfu|top1|top5)_percent$|bandwidth_gb_s$|^valid$"
)
_LOWER = re.compile(
    r"(_s|_ms|_us|_ns|_seconds|_j|_k?wh|power_w|_bytes|latency|runtime|loss|perplexity)$"
    r"|^seconds_per_|^(failed_requests|wrong_values)$"
)
_TIMES = re.compile("time|latency|duration|elapsed|_to_|^(ttft|tpot|itl)_")
# These reverse a suffix's direction: time_to_accuracy, tokens_per_j, errors_per_second, neg_loss.
_REVERSED = re.compile(
    r"_(to|until|at|for)_.*(accuracy|bleu|f1|auc|throughput)$|_per_(ms|us|ns|seconds|j|k?wh|bytes)$"
    r"|(error|fail|miss|fault|drop|retr|timeout|joule|energy|cost|dollar).*_per_s(ec|econd)?$"
    r"|(^|_)(neg|negative|inverse|free|saved)_|(bandwidth|throughput).*_bytes$|inaccuracy$"
    r"|^largest_size_bytes$"
)


@cache
def metric(name: str) -> Metric:
    """What a measured name means. One that is not registered is described by its suffix."""
    if name in REGISTRY:
        return REGISTRY[name]
    lowered = name.lower()
    suffix = next((suffix for suffix in _SUFFIXES if lowered.endswith(suffix)), None)
    if not suffix or (_PER_UNIT.search(lowered) and not _PER_UNIT.search(suffix)):
        return Metric(name, name, "", direction(lowered))
    unit, better = _SUFFIXES[suffix]
    # A limit or a budget is a setting, and not what was used.
    if _REVERSED.search(lowered) or re.search("limit|budget|available|remaining", lowered):
        return Metric(name, name, unit)
    if name.endswith("_energy_j"):
        return part_energy(name.removesuffix("_energy_j"))
    return Metric(name, name, unit, better, additive=unit in ("s", "J"))


def of_node(name: str) -> str:
    """The metric that has the whole machine's energy where this one has `energy_j`."""
    return f"node_{name}"


@cache
def direction(name: str) -> Better | None:
    """Which way is better, where a name in lower case leaves no doubt."""
    if _REVERSED.search(name):
        return None
    if _HIGHER.search(name):
        return "higher"
    # Elsewhere `_s` may be either seconds or, as in `images_s`, a rate.
    if name.endswith("_s") and not _TIMES.search(name):
        return None
    return "lower" if _LOWER.search(name) else None
