"""What each number means: its name in prose, its unit, and which way is better."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal

from rigbench.model.records import MetricMeaning
from rigbench.store.reductions import STATISTICS
from rigbench.store.values import Key

Better = Literal["lower", "higher"]

WALL = Key("wall_s")
ENERGY = Key("energy_j")
NET_ENERGY = Key("net_energy_j")
RATES = ("samples_per_second", "tokens_per_second")
PERCENTILES = tuple(name for name in STATISTICS if name != "mean")
PART_NAMES = {"cpu": "CPU", "dram": "DRAM", "gpu": "GPU"}


@dataclass(frozen=True)
class Quantity:
    label: str
    unit: str = ""
    better: Better | None = None


MEASURED = {
    "wall_s": Quantity("wall time", "s", "lower"),
    "cpu_s": Quantity("CPU time", "s", "lower"),
    "peak_memory_bytes": Quantity("peak memory", "bytes", "lower"),
    "energy_j": Quantity("energy", "J", "lower"),
    "cpu_energy_j": Quantity("CPU energy", "J", "lower"),
    "dram_energy_j": Quantity("DRAM energy", "J", "lower"),
    "gpu_energy_j": Quantity("GPU energy", "J", "lower"),
    "net_energy_j": Quantity("energy net of idle", "J", "lower"),
    "mean_power_w": Quantity("mean power", "W", "lower"),
    "energy_per_sample_j": Quantity("energy per sample", "J", "lower"),
    "energy_per_token_j": Quantity("energy per token", "J", "lower"),
    "samples_per_second": Quantity("samples/s", "", "higher"),
    "tokens_per_second": Quantity("tokens/s", "", "higher"),
    "energy_delay_js": Quantity("energy-delay product", "J·s", "lower"),
    "carbon_g": Quantity("carbon", "g CO2e", "lower"),
    "cost": Quantity("cost", "", "lower"),
    "gpu_peak_memory_bytes": Quantity("GPU memory", "bytes", "lower"),
    "gpu_mean_power_w": Quantity("GPU power", "W", "lower"),
    "gpu_utilization_percent": Quantity("GPU utilisation", "%"),
    "gpu_memory_utilization_percent": Quantity("GPU memory utilisation", "%"),
    "gpu_peak_temperature_c": Quantity("GPU temperature", "°C", "lower"),
    "host_cpu_percent": Quantity("host CPU use", "%"),
    "host_peak_memory_bytes": Quantity("host memory", "bytes", "lower"),
}
_REPORTED = {
    "samples_per_second": Quantity("samples/s", "", "higher"),
    "tokens_per_second": Quantity("tokens/s", "", "higher"),
    "seconds_per_batch": Quantity("time per batch", "s", "lower"),
}
# A monitor ends a metric's name in its unit. The first ending that fits counts.
_ENDINGS: dict[str, tuple[str, Better | None]] = {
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
# Only names that leave no doubt; the spec's `better:` settles the others.
_HIGHER = re.compile(r"(_per_s|_per_sec|_per_second|throughput|accuracy|bleu|f1|auc)$")
_LOWER = re.compile(
    r"(_s|_ms|_us|_ns|_seconds|_j|_k?wh|power_w|_bytes|latency|runtime|loss|perplexity)$"
    r"|^seconds_per_"
)
# These turn an ending round: time_to_accuracy, tokens_per_j, errors_per_second, neg_loss.
_TURNED = re.compile(
    r"_(to|until|at|for)_.*(accuracy|bleu|f1|auc|throughput)$|_per_(ms|us|ns|seconds|j|k?wh|bytes)$"
    r"|(error|fail|miss|fault|drop|retr|timeout|joule|energy|cost|dollar).*_per_s(ec|econd)?$"
    r"|(^|_)(neg|negative|inverse|free|saved)_|(bandwidth|throughput).*_bytes$|inaccuracy$"
)


def quantity(key: Key, stated: MetricMeaning | None = None) -> Quantity:
    """`stated` is what the spec says of a reported metric."""
    if not key.reported:
        return MEASURED.get(key.name) or _monitored(key.name)
    name, statistic = split_statistic(key.name)
    if statistic:
        return labelled(statistic, quantity(Key(name, reported=True), stated))
    known = _REPORTED.get(key.name) or Quantity(key.name, "", _direction(key.name.lower()))
    if stated is None:
        return known
    unit = known.unit if key.name in _REPORTED else stated["unit"] or ""
    # The unit is shown beside the name, and may be scaled.
    label = known.label.removesuffix(f"_{unit.lower()}") if unit else known.label
    return Quantity(label, unit, stated["better"] or known.better)


def split_statistic(name: str) -> tuple[str, str]:
    """`latency.p95` is the p95 of the series `latency`; another name has no statistic."""
    series, _, statistic = name.rpartition(".")
    return (series, statistic) if series and statistic in STATISTICS else (name, "")


def labelled(statistic: str, series: Quantity) -> Quantity:
    """One number that stands for a series is named for what it is, as in `last loss`."""
    word = "sum of" if statistic == "sum" else statistic
    return Quantity(f"{word} {series.label}", series.unit, series.better)


@cache
def _monitored(name: str) -> Quantity:
    lowered = name.lower()
    ending = next((ending for ending in _ENDINGS if lowered.endswith(ending)), None)
    if not ending or (_PER_UNIT.search(lowered) and not _PER_UNIT.search(ending)):
        return Quantity(name, "", _direction(lowered))
    unit, better = _ENDINGS[ending]
    # A limit or a budget is a setting, and not what was used.
    doubtful = _TURNED.search(lowered) or re.search("limit|budget|available|remaining", lowered)
    return Quantity(name, unit, None if doubtful else better)


@cache
def _direction(name: str) -> Better | None:
    if _TURNED.search(name):
        return None
    if _HIGHER.search(name):
        return "higher"
    # Elsewhere `_s` may be either seconds or, as in `images_s`, a rate.
    if name.endswith("_s") and not re.search("time|latency|duration|elapsed|_to_", name):
        return None
    return "lower" if _LOWER.search(name) else None


def parts_text(parts: tuple[str, ...]) -> str:
    return " + ".join(PART_NAMES.get(part, part) for part in parts) or "nothing"
