"""A job's phases. One is open while any node is inside it, and has every node's energy meanwhile.

Often only the first rank prints or marks a phase. A node's energy outside its own record of the
phase is therefore read off its samples, by the time since the shared window opened.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from rigbench.model.coverage import counted_devices
from rigbench.model.meters import ASSUMED_PERIOD_S, AVERAGING, REFRESH_PERIOD
from rigbench.model.reading import Track, Value, total, value_of
from rigbench.model.reason import Reason, reason_of, set_reason
from rigbench.model.records import Measurement, Phase, Reduction
from rigbench.nodes import totals
from rigbench.store import layout, samples
from rigbench.store.timeseries import read_rows

_FEWEST_SAMPLES = 2  # In a phase that a node did not mark itself.
_EXACT_SAMPLES = 10  # In each of its runs.
_MARKED_SHARE = 0.9  # Of a phase, above which what a node's samples add matters little.
_LAG_SHARE = 0.02  # Of a phase, which a slow meter's lag may put on the wrong side of its edges.
_UNSEEN = Reason("not_measured", "this node did not mark the phase")


@dataclass
class Node:
    measurement: Measurement
    folder: Path

    def energy_j(self, name: str, start: float, end: float, own: Sequence[Phase]) -> Value:
        """`own` are its records within that span, whose edges were read from the meters."""
        if isinstance(whole := value_of(self.measurement, name), Reason):
            return whole
        if name == "energy_j":
            parts = self.measurement["energy_parts"]
            return total(self.energy_j(f"{part}_energy_j", start, end, own) for part in parts)
        edges = [start, *(edge for phase in own for edge in _edges(phase)), end]
        outside = [(a, b) for a, b in zip(edges[::2], edges[1::2]) if b > a]
        marked = [value_of(phase, name) for phase in own]
        if not outside or not whole:
            return total(marked)
        part = name.removesuffix("_energy_j")
        lags_s = self._lags_s(part)
        if min(lags_s, sum(b - a for a, b in outside)) > _LAG_SHARE * (end - start):
            return Reason(
                "too_short",
                f"the {part} meter lags too much for a phase under {lags_s / _LAG_SHARE:.0f} s "
                "that this node did not mark throughout; mark it on every node",
            )
        if not (curve := self._curves.get(part)):
            return Reason("too_short", "there are too few samples of power to place the phase")
        share = sum(curve.at(b) - curve.at(a) for a, b in outside) / curve.points[-1][1]
        return total([*marked, share * whole])

    def _lags_s(self, part: str) -> float:
        """By how much a slow meter's samples trail, at a span's two edges together."""
        each = (device.get("metrics", {}) for device in counted_devices(self.measurement, part))
        slow = [metrics for metrics in each if REFRESH_PERIOD in metrics]
        lags = ((m[REFRESH_PERIOD] or ASSUMED_PERIOD_S) + (m.get(AVERAGING) or 0) for m in slow)
        return max(lags, default=0)

    @cached_property
    def _curves(self) -> dict[str, Track]:
        """By part, the joules that its samples add up to."""
        columns: dict[str, set[str]] = {}
        for device in (d for d in self.measurement["devices"] if not d.get("device_only")):
            columns.setdefault(device["kind"], set()).add(samples.power_column(device["column"]))
        times: list[float] = []
        steps_j: dict[str, list[float]] = {part: [] for part in columns}
        read_at = dict.fromkeys((name for names in columns.values() for name in names), -1)
        for row in read_rows(self.folder / layout.SAMPLES):
            if not isinstance(now := row[samples.TIME], float):
                continue
            times.append(now)
            for part, names in columns.items():
                steps_j[part].append(0.0)
                for name in names:
                    if isinstance(watts := row.get(name), float):  # The mean since the last one.
                        for at in range(read_at[name] + 1, len(times)):
                            steps_j[part][at] += watts * (times[at] - (times[at - 1] if at else 0))
                        read_at[name] = len(times) - 1
        curves = {}
        for part, steps in steps_j.items():
            if sum(steps) > 0:
                curves[part] = Track(keep_all=True)
                curves[part].points.extend(zip([0.0, *times], accumulate([0.0, *steps])))
        return curves


def job_phases(
    nodes: Mapping[str, Node], interval_s: float, reductions: Mapping[str, Reduction]
) -> tuple[list[Phase], list[str]]:
    """With the names of those that are too short for samples to give their energy exactly."""
    by_name: dict[str, list[tuple[str, Phase]]] = {}
    for node, each in nodes.items():
        for phase in each.measurement["phases"]:
            by_name.setdefault(phase["name"], []).append((node, phase))
    phases, short = [], []
    for name, marked in by_name.items():
        spans = _overlapping(marked)
        seconds = sum(end - start for start, end in map(_extent, spans))
        inside_s = dict.fromkeys(nodes, 0.0)
        for node, phase in marked:
            inside_s[node] += phase["metrics"]["wall_s"] or 0.0
        least_s = min(inside_s.values())
        is_placed = least_s > 0 or seconds >= _FEWEST_SAMPLES * interval_s
        is_sampled = least_s < _MARKED_SHARE * seconds
        is_short = is_sampled and seconds / len(spans) < _EXACT_SAMPLES * interval_s
        for span in spans:
            own = {node: [phase for n, phase in span if n == node] for node in nodes}
            start, end = _extent(span)
            values = _values(nodes, own, start, end, is_placed)
            metrics, reported, reasons = totals.figures(values, own, reductions)
            phase = Phase(name=name, start_s=start, metrics=metrics, reported=reported, missing={})
            for key, why in reasons.items():
                set_reason(phase, key, why)
            phases.append(phase)
            if is_short and metrics["energy_j"] is not None and name not in short:
                short.append(name)
    return sorted(phases, key=lambda phase: phase["start_s"]), short


def _values(
    nodes: Mapping[str, Node],
    own: Mapping[str, Sequence[Phase]],
    start: float,
    end: float,
    is_placed: bool,
) -> dict[str, Value]:
    records = [phase for phases in own.values() for phase in phases]
    energies = list(filter(totals.is_energy, records[0]["metrics"]))
    if untimed := next(filter(None, (reason_of(phase, "wall_s") for phase in records)), None):
        return dict.fromkeys(("wall_s", "cpu_s", *energies), untimed)
    if any(phase.get("in_pieces") for phase in records):
        why = "the phase was paused or ran too often for its spans to be matched between nodes"
        return dict.fromkeys(("wall_s", "cpu_s", *energies), Reason("not_measured", why))
    cpu_s = {
        node: total(value_of(phase, "cpu_s") for phase in phases) if phases else _UNSEEN
        for node, phases in own.items()
    }
    values: dict[str, Value] = {"wall_s": end - start, "cpu_s": totals.combined(cpu_s)}
    too_short = Reason("too_short", "it did not mark the phase, and `interval` is too long for it")
    for name in energies:
        each = {node: nodes[node].energy_j(name, start, end, own[node]) for node in nodes}
        if not is_placed:
            each |= {n: too_short for n in nodes if not own[n] and isinstance(each[n], float)}
        values[name] = totals.combined(each)
    return values | totals.unlike_energies({name: node.measurement for name, node in nodes.items()})


def _edges(phase: Phase) -> tuple[float, float]:
    return phase["start_s"], phase["start_s"] + (phase["metrics"]["wall_s"] or 0.0)


def _extent(span: Sequence[tuple[str, Phase]]) -> tuple[float, float]:
    return span[0][1]["start_s"], max(_edges(phase)[1] for _, phase in span)


def _overlapping(marked: Sequence[tuple[str, Phase]]) -> list[list[tuple[str, Phase]]]:
    """One name's records, in sets that leave no gap."""
    spans: list[list[tuple[str, Phase]]] = []
    until = -1.0
    for node, phase in sorted(marked, key=lambda each: each[1]["start_s"]):
        start, end = _edges(phase)
        if start >= until:
            spans.append([])
        spans[-1].append((node, phase))
        until = max(until, end)
    return spans
