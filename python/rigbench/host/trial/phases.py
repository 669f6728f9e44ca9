"""Turning a workload's events into phases, each with its own time and energy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from rigbench.host.trial.energy import Energy, Mark
from rigbench.host.trial.events import Event
from rigbench.host.trial.reported import Reports, energy_per_count
from rigbench.results.records import Phase
from rigbench.results.trials import PER_COUNT
from rigbench.sensors.gpu_energy import GpuMark
from rigbench.sensors.reading import Missing, Value, split

MOST_NAMES = 200
MOST_REPEATS = 1000


class Edge(NamedTuple):
    energy: Mark
    cpu_s: float | None


@dataclass
class _Span:
    name: str
    begin: Edge
    end: Edge
    start: float
    entered: int = 1  # By how many threads and processes: it is open while any is inside.
    reports: Reports = field(default_factory=Reports)


class Phases:
    def __init__(self) -> None:
        self.reports = Reports()  # Of the whole trial.
        self.flags: dict[str, str] = {}
        self._spans: list[_Span] = []
        self._latest: dict[str, _Span] = {}
        self._repeats: dict[str, int] = {}

    def any_open(self) -> bool:
        return any(span.entered for span in self._latest.values())

    def add(self, event: Event, edge_at: Callable[[float], Edge]) -> None:
        span = self._latest.get(event.path)
        if event.verb == "metric":
            self._report(event)
        elif event.verb == "begin" and span and span.entered:
            span.entered += 1
        elif event.verb == "begin":
            self._begin(event.path, edge_at(event.moment), span)
        elif span and span.entered:
            span.entered -= 1
            span.end = edge_at(event.moment)

    def close(self, edge: Edge) -> None:
        for span in self._latest.values():
            if span.entered:
                span.entered, span.end = 0, edge
                self.flags["phase_unfinished"] = f"{span.name!r} was still open at the end"

    def records(self, energy: Energy, opened: float) -> list[Phase]:
        records: list[Phase] = []
        seconds: dict[str, float] = {}
        for span in self._spans:
            begin, end = span.begin, span.end
            wall_s = max(end.energy.moment - begin.energy.moment, 0.0)
            seconds[span.name] = seconds.get(span.name, 0.0) + wall_s
            cpu_s: Value = Missing("CPU time could not be read at the phase's edges")
            if begin.cpu_s is not None and end.cpu_s is not None:
                cpu_s = max(end.cpu_s - begin.cpu_s, 0.0)
            values = {"wall_s": wall_s, "cpu_s": cpu_s, **energy.totals(begin.energy, end.energy)}
            reported = span.reports.values()
            metrics, missing = split({**values, **energy_per_count(values["energy_j"], reported)})
            said = {k: v for k, v in span.reports.missing.items() if k not in metrics}
            records.append(
                Phase(
                    name=span.name,
                    start_s=span.start - opened,
                    metrics=metrics,
                    missing={**said, **missing},
                    reported=reported,
                )
            )
        shortest_s = energy.shortest_window_s()
        if short := [name for name, wall_s in seconds.items() if wall_s < shortest_s]:
            self.flags["short_phase"] = (
                f"{short[0]!r} took under {shortest_s:g} s, too short for its energy to be exact"
            )
        return records

    def _begin(self, name: str, edge: Edge, previous: _Span | None) -> None:
        if previous is None and len(self._latest) == MOST_NAMES:
            self.flags["too_many_phases"] = f"only the first {MOST_NAMES} names of phases are kept"
        elif previous and self._repeats[name] == MOST_REPEATS:
            # Moving its beginning on by the pause makes one record the sum of all the rest.
            previous.begin = _moved(previous.begin, previous.end, edge)
            previous.entered = 1
        else:
            self._repeats[name] = self._repeats.get(name, 0) + 1
            self._latest[name] = _Span(name, edge, edge, edge.energy.moment)
            self._spans.append(self._latest[name])

    def _report(self, event: Event) -> None:
        self.reports.add(event.name, event.value)
        path = event.path
        while path:
            if (span := self._latest.get(path)) and span.entered:
                span.reports.add(event.name, event.value)
            # A count also belongs to every phase around this one.
            path = path.rpartition("/")[0] if event.name in PER_COUNT else ""


def _moved(edge: Edge, since: Edge, until: Edge) -> Edge:
    def move(value: float | None, old: float | None, new: float | None) -> float | None:
        return None if value is None or old is None or new is None else value + new - old

    a, b, c = edge.energy, since.energy, until.energy
    moment = a.moment + c.moment - b.moment
    rapl = [value + new - old for value, old, new in zip(a.rapl, b.rapl, c.rapl)]
    gpus = [
        GpuMark(moment, None, value.integrated_j + new.integrated_j - old.integrated_j)
        for value, old, new in zip(a.gpus, b.gpus, c.gpus)
    ]
    return Edge(Mark(moment, rapl, gpus), move(edge.cpu_s, since.cpu_s, until.cpu_s))
