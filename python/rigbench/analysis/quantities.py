"""The keys that analysis names, and the meaning of any key, reported ones included."""

from __future__ import annotations

from collections.abc import Iterable

from rigbench.model.metrics import (
    NODE,
    NODE_ENERGY,
    PER_COUNT,
    REMAINDER,
    Metric,
    direction,
    metric,
    of_node,
    part_energy,
    part_label,
)
from rigbench.model.records import MetricMeaning
from rigbench.store.reductions import STATISTICS
from rigbench.store.values import Key

WALL = Key("wall_s")
ENERGY = Key("energy_j")
NET_ENERGY = Key("net_energy_j")
WHOLE_MACHINE = Key(NODE_ENERGY)
REST = Key(REMAINDER)
RATES = tuple(f"{item}_per_second" for item in PER_COUNT)
PERCENTILES = tuple(name for name in STATISTICS if name != "mean")
# The speeds that a workload may report.
SPEEDS = {
    "seconds_per_batch": Metric("seconds_per_batch", "time per batch", "s", "lower"),
    **{name: metric(name) for name in RATES},
}


def quantity(key: Key, stated: MetricMeaning | None = None) -> Metric:
    """`stated` is what the spec says of a reported metric."""
    if not key.reported:
        return metric(key.name)
    name, statistic = split_statistic(key.name)
    if statistic:
        return labelled(statistic, quantity(Key(name, reported=True), stated))
    known = SPEEDS.get(name) or Metric(name, name, "", direction(name.lower()))
    if stated is None:
        return known
    unit = known.unit if name in SPEEDS else stated["unit"] or ""
    # The unit is shown beside the name, and may be scaled.
    label = known.label.removesuffix(f"_{unit.lower()}") if unit else known.label
    return Metric(name, label, unit, stated["better"] or known.better)


def split_statistic(name: str) -> tuple[str, str]:
    """`latency.p95` is the p95 of the series `latency`; another name has no statistic."""
    series, _, statistic = name.rpartition(".")
    return (series, statistic) if series and statistic in STATISTICS else (name, "")


def labelled(statistic: str, series: Metric) -> Metric:
    """One number that stands for a series is named for what it is, as in `last loss`."""
    return series._replace(label=f"{'sum of' if statistic == 'sum' else statistic} {series.label}")


def derived_rate(item: str, span: str = "") -> Key:
    return Key(f"{item}_per_second", span)


def energy_key(part: str, span: str = "") -> Key:
    return Key(part_energy(part).name, span)


def sums_parts(key: Key) -> bool:
    return not key.reported and metric(key.name).sums_parts


def node_key(key: Key) -> Key:
    """The same figure, of the whole machine's energy in place of the parts' total."""
    return Key(of_node(key.name), key.phase)


def is_of_machine(key: Key) -> bool:
    """Whether it rests on the whole machine's energy."""
    return not key.reported and metric(key.name).part == NODE


def is_net_energy(key: Key) -> bool:
    """It alone can be negative where no trial's value was, and has an error that trials share."""
    return key == Key(NET_ENERGY.name, key.phase)


def is_energy(key: Key) -> bool:
    """Whether it is one part's energy, or rests on the sum of several or on the node's."""
    of_part = key == energy_key(metric(key.name).part, key.phase)
    return of_part or sums_parts(key) or is_of_machine(key)


def parts_text(parts: Iterable[str]) -> str:
    return " + ".join(part_label(part) for part in parts) or "nothing"
