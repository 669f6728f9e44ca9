"""Turning a workload's events into phases, each with its own time and energy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from rigbench.measuring.energy import Energy, Marks
from rigbench.measuring.events import EventReader, Line
from rigbench.measuring.nesting import Event, Nesting, has_died
from rigbench.measuring.reported import Reports, energy_per_count
from rigbench.model import plausible
from rigbench.model.metrics import PER_COUNT
from rigbench.model.reading import Value, split
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import Phase
from rigbench.probe import LONGEST_NAME

MOST_NAMES = 200
MOST_REPEATS = 1000
_MOST_REPLAYED = 4000
# A phase has no figures if its edges may be wrong by more than both of these.
_TOLERATED_LAG_S, _TOLERATED_SHARE = 0.05, 0.1


def is_too_late(lag_s: float, wall_s: float) -> bool:
    return lag_s > max(_TOLERATED_LAG_S, _TOLERATED_SHARE * wall_s)


class Edge(NamedTuple):
    energy: Marks
    cpu_s: float | None

    def skipping(self, since: Edge, until: Edge) -> Edge:
        cpu_s = None
        if self.cpu_s is not None and since.cpu_s is not None and until.cpu_s is not None:
            cpu_s = self.cpu_s + until.cpu_s - since.cpu_s
        return Edge(self.energy.skipping(since.energy, until.energy), cpu_s)


@dataclass
class _Span:
    name: str
    begin: Edge
    end: Edge
    start: float
    lag_s: float  # The most by which one of its edges may be late.
    repeats: int  # The records of this name so far, with this one.
    in_pieces: bool = False
    entered: int = 1  # By how many threads and processes: it is open while any is inside.
    reports: Reports = field(default_factory=Reports)


class Phases:
    def __init__(self) -> None:
        self.reports = Reports()  # Of the whole trial.
        self.flags: dict[str, str] = {}
        self._peers: dict[str, int] = {}
        self._senders: set[str] = set()  # Those that may be inside a phase.
        # Kept until it is clear which processes are peers, since that changes their paths.
        self._history: list[tuple[Line, Edge | None]] | None = []
        self._restart()

    def _restart(self) -> None:
        self._nesting = Nesting(self._peers)
        self._spans: list[_Span] = []
        self._latest: dict[str, _Span] = {}

    def add(self, lines: list[Line], events: EventReader, edge_at: Callable[[float], Edge]) -> None:
        for line in self._with_deaths(lines, events):
            events.keep_up()
            edge, peers = None, len(self._peers)
            if line.verb == "value":
                self.reports.add(line.name, line.value)
            else:
                edge = edge_at(line.moment)
            self._place(line, edge)
            if self._history is not None:
                self._history.append((line, edge))
                if len(self._peers) > peers:
                    self._restart()
                    for earlier in self._history:
                        self._place(*earlier)
                if len(self._history) == _MOST_REPLAYED:
                    self._history = None
        self._senders = set(filter(self._nesting.is_inside, self._senders))

    def _with_deaths(self, lines: list[Line], events: EventReader) -> list[Line]:
        """Adds a `lost` line for each process that has died, at the first edge after its last."""
        senders = {line.sender for line in lines if line.verb != "value"}
        self._senders |= senders
        if not senders or len(self._senders) == 1:
            return lines
        dead: set[str] = set()
        while found := set(filter(has_died, self._senders - dead)):
            dead |= found
            lines = lines + events.read(all_written=True)  # With the last lines of those.
            self._senders |= {line.sender for line in lines if line.verb != "value"}
        last = {line.sender: place for place, line in enumerate(lines)}
        placed = []
        for place, line in enumerate(lines):
            if dead and line.verb != "value":
                gone = {sender for sender in dead if last.get(sender, -1) < place}
                placed += [Line(line.moment, 0.0, "lost", sender) for sender in gone]
                dead -= gone
            placed.append(line)
        return placed

    def _place(self, line: Line, edge: Edge | None) -> None:
        if edge is None:
            self._report(line, *self._nesting.paths_around(line))
            return
        # A line that was read after the window is placed at its end, which is that much nearer.
        lag_s = line.lag_s - max(line.moment - edge.energy.moment, 0.0)
        for event in self._nesting.events(line):
            span = self._latest.get(event.path)
            if event.verb in ("begin", "resume"):
                self._begin(event, edge, span, lag_s)
            elif span and span.entered:
                span.entered -= 1
                span.end = max(edge, span.end, key=lambda each: each.energy.moment)
                span.lag_s = max(span.lag_s, 0.0 if span.entered else lag_s)
                if event.verb == "lost":
                    self.flags["phase_unfinished"] = (
                        f"a process died inside {span.name!r}, so its time may be too long "
                        "and its counts too low"
                    )

    def add_run(self, name: str, edge: Edge) -> None:
        """For a phase that is known by its whole name, and is not entered by any process."""
        self._begin(Event("begin", name), edge, self._latest.get(name), 0.0)

    def end_run(self, name: str, edge: Edge) -> None:
        """It may be called again, with a later edge."""
        span = self._latest[name]
        span.entered, span.end = 0, max(edge, span.end, key=lambda each: each.energy.moment)

    def forget(self, name: str) -> None:
        self._spans = [span for span in self._spans if span.name != name]

    def close(self, edge: Edge) -> None:
        for span in self._latest.values():
            if span.entered:
                span.entered, span.end = 0, edge
                self.flags["phase_unfinished"] = f"{span.name!r} was still open at the end"
        if name := self._nesting.too_deep:
            self.flags["too_many_phases"] = (
                f"{name!r} is nested so deep that its path passes {LONGEST_NAME} characters, "
                "so it counts as part of the phase around it"
            )

    def records(self, energy: Energy, opened: float) -> list[Phase]:
        records: list[Phase] = []
        seconds: dict[str, float] = {}
        for span in self._spans:
            begin, end = span.begin, span.end
            wall_s = max(end.energy.moment - begin.energy.moment, 0.0)
            cpu_s: Value = Reason("unreadable", "CPU time could not be read at the phase's edges")
            if begin.cpu_s is not None and end.cpu_s is not None:
                used_s = max(end.cpu_s - begin.cpu_s, 0.0)
                cpu_s = plausible.cpu_time(wall_s).check(used_s, "the phase's CPU time")
            values = {"wall_s": wall_s, "cpu_s": cpu_s, **energy.totals(begin.energy, end.energy)}
            if is_too_late(span.lag_s, wall_s):
                why = (
                    f"rigbench was held up and read an edge of {span.name!r} up to "
                    f"{span.lag_s:.2f} s late, so the phase has no figures; run it again"
                )
                values = dict.fromkeys(values, Reason("held_up", why))
                self.flags.setdefault("held_up", why)
            else:
                seconds[span.name] = seconds.get(span.name, 0.0) + wall_s
            reported = span.reports.values()
            metrics, missing = split({**values, **energy_per_count(values["energy_j"], reported)})
            said = {k: v for k, v in span.reports.missing.items() if k not in metrics}
            stored = gaps(said | missing)
            records.append(
                {
                    "name": span.name,
                    "start_s": span.start - opened,
                    "metrics": metrics,
                    "missing": stored["missing"],
                    "missing_codes": stored["missing_codes"],
                    "reported": reported,
                }
            )
            if span.in_pieces:
                records[-1]["in_pieces"] = True
        for name, wall_s in seconds.items():
            if wall_s < (shortest_s := energy.shortest_span_s(wall_s)):
                self.flags["short_phase"] = (
                    f"{name!r} took under {shortest_s:.4g} s, too short for its energy to be exact"
                )
                break
        return records

    def _begin(self, event: Event, edge: Edge, previous: _Span | None, lag_s: float) -> None:
        name = event.path
        if previous and previous.entered:
            previous.entered += 1
        elif previous is None and len(self._latest) == MOST_NAMES:
            self.flags["too_many_phases"] = f"only the first {MOST_NAMES} names of phases are kept"
        elif previous and (event.verb == "resume" or previous.repeats == MOST_REPEATS):
            # One record sums all the pieces: what the pause used is added to its first edge.
            previous.begin = previous.begin.skipping(previous.end, edge)
            previous.end, previous.entered, previous.in_pieces = edge, 1, True
            previous.lag_s = max(previous.lag_s, lag_s)
        else:
            repeats = previous.repeats + 1 if previous else 1
            self._latest[name] = _Span(name, edge, edge, edge.energy.moment, lag_s, repeats)
            self._spans.append(self._latest[name])

    def _report(self, line: Line, path: str, holder: str) -> None:
        paths = {path}
        if line.name in PER_COUNT:  # A count also belongs to every phase around this one.
            for each in (path, holder):
                paths.update(accumulate(each.split("/"), "{}/{}".format))
        for each in paths:
            if (span := self._latest.get(each)) and span.entered:
                span.reports.add(line.name, line.value)
