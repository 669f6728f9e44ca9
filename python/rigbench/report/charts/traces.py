"""The lines of a trial's chart over time: read, added up over a node's devices, and thinned."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter, sub
from typing import NamedTuple

from rigbench.analysis.quantities import ENERGY
from rigbench.model.metrics import part_label
from rigbench.model.records import Trial
from rigbench.store import layout
from rigbench.store.samples import power_column
from rigbench.store.stored_run import StoredTrial
from rigbench.store.timeseries import Readings, read_columns

WORKLOAD = "Workload"
_GAP_STEPS = 3  # A pause of more than this many of a column's usual steps is a gap.


class Panel(NamedTuple):
    title: str
    unit: str
    of_devices: str  # In samples.csv, what follows a device's prefix; empty if no device has it.
    others: tuple[tuple[str, str], ...] = ()  # Its other columns, and the names of their lines.


class Trace(NamedTuple):
    panel: Panel
    name: str  # Of a device, or of a job's node.
    readings: Readings


POWER = Panel("Power", "W", "power_w")
# Beside the whole machine's power, that of its parts would be too flat to tell apart.
_NODE_POWER = Panel("Node power", "W", "", ((power_column("node"), "node"),))
_CORES = Panel("Workload CPU", "cores", "", (("cpu_percent", WORKLOAD),))
_MEMORY = Panel("Memory", "bytes", "memory_bytes", (("memory_bytes", WORKLOAD),))
_PANELS = (
    _NODE_POWER,
    POWER,
    Panel("Utilisation", "%", "utilization_percent", (("host_cpu_percent", "CPU"),)),
    _CORES,
    Panel("Temperature", "°C", "temperature_c"),
    _MEMORY,
)
_JOB_PANELS = (POWER, Panel("GPU utilisation", "%", "utilization_percent"), _CORES, _MEMORY)


def of_trial(trial: StoredTrial) -> list[Trace]:
    """One for each device in each panel. The GPU whose prefix is gpu0 is named GPU 0."""
    kinds = {part: part for part in trial.record["energy_parts"]}
    kinds |= {str(device.get("column")): device["kind"] for device in trial.record["devices"]}
    names = {p: f"{part_label(kind)} {p.removeprefix(kind)}".strip() for p, kind in kinds.items()}
    wanted: dict[str, tuple[Panel, str]] = {}
    for panel in _PANELS:
        of_devices = ((f"{prefix}_{panel.of_devices}", name) for prefix, name in names.items())
        for column, name in (*panel.others, *of_devices):
            wanted.setdefault(column, (panel, name))
    columns = read_columns(trial.folder / layout.SAMPLES, wanted)
    traces = (Trace(*place, columns.get(column, [])) for column, place in wanted.items())
    return [trace for trace in traces if len(trace.readings) > 1]


def of_nodes(nodes: Sequence[StoredTrial], names: Sequence[str]) -> list[Trace]:
    """One for each node in each panel: the sum of its devices, or their mean share."""
    traces = []
    for node, name in zip(nodes, names):
        wanted = {panel: _node_columns(node.record, panel) for panel in _JOB_PANELS}
        columns = read_columns(node.folder / layout.SAMPLES, set().union(*wanted.values()))
        for panel, own in wanted.items():
            if own and own <= columns.keys():
                share = 1 / len(own) if panel.unit == "%" else 1
                summed = _added([columns[column] for column in sorted(own)])
                traces.append(Trace(panel, name, [(time, v * share) for time, v in summed]))
    drawn = (trace for trace in traces if len(trace.readings) > 1)
    return sorted(drawn, key=lambda trace: _JOB_PANELS.index(trace.panel))


def _node_columns(record: Trial, panel: Panel) -> set[str]:
    if panel.others:
        return {column for column, _ in panel.others}
    kinds = record["energy_parts"] if panel is POWER else ["gpu"]
    devices = [device for device in record["devices"] if device["kind"] in kinds]
    if panel is POWER and record["metrics"].get(ENERGY.name) is not None:
        # A board's second die has no reading, since the first die's includes it.
        devices = [device for device in devices if ENERGY.name not in device["missing"]]
    return {f"{device['column']}_{panel.of_devices}" for device in devices if device["column"]}


def _added(lines: list[Readings]) -> Readings:
    """Each holds its value until its next, but there is no sum while one has a gap or has ended."""
    events = []
    for at, line in enumerate(lines):
        longest = _longest_step(line)
        for (time, value), (following, _) in zip(line, [*line[1:], line[-1]]):
            events.append((time, at, value, following if following - time <= longest else time))
    values, ends = [0.0] * len(lines), [float("-inf")] * len(lines)
    sums = []
    for time, together in groupby(sorted(events), itemgetter(0)):
        for _, at, value, end in together:
            values[at], ends[at] = value, end
        if time <= min(ends):
            sums.append((time, sum(values)))
    return sums


def _steps(line: Readings) -> list[float]:
    times = [time for time, _ in line]
    return list(map(sub, times[1:], times))


def _longest_step(line: Readings) -> float:
    """Some columns skip rows by design, so an empty cell alone is no gap.

    Their first few readings are closer together, hence the upper quartile and not the median.
    """
    steps = sorted(_steps(line))
    return _GAP_STEPS * steps[len(steps) * 3 // 4] if steps else 0.0


def pieces(line: Readings, most: int, finest_s: float = 0.0) -> list[Readings]:
    """The line cut at its gaps of over `finest_s`, with about `most` points in all."""
    longest, steps = max(_longest_step(line), finest_s), _steps(line)
    gaps = [at for at, step in enumerate(steps) if step > longest]
    kept = thinned(line, most)
    if not gaps:
        return [kept]
    widest = sorted(gaps, key=lambda at: -steps[at])[: max(1, most // 4)]
    edges = [point for at in widest for point in line[at : at + 2]]
    starts = [line[at + 1][0] for at in gaps]
    by_piece = groupby(sorted({*kept, *edges}), lambda point: bisect_right(starts, point[0]))
    return [list(piece) for _, piece in by_piece]


def thinned(line: Readings, most: int) -> Readings:
    """Keeps both ends and each stretch's lowest and highest point, so that no spike is lost."""
    if len(line) <= most:
        return line
    size = -(-len(line) // (most // 2 - 1))
    values = [value for _, value in line]
    kept = {0, len(line) - 1}
    for start in range(0, len(line), size):
        stretch = values[start : start + size]
        first, second = sorted((stretch.index(min(stretch)), stretch.index(max(stretch))))
        if first == second:
            second = len(stretch) - 1
        else:  # Of equal values, the last before the change, so that a step stays upright.
            first = second - stretch[second::-1].index(stretch[first])
        kept |= {start + first, start + second}
    return [line[at] for at in sorted(kept)]


def in_order(names: Sequence[str]) -> list[str]:
    """GPU 2 comes before GPU 10."""
    return sorted(set(names), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
