"""A span's energy from only those readings that hold nothing of the load outside it.

The load mostly steps at a span's edges, so interpolating across one would lose several percent of
a span of ten refresh periods. The power next to each edge is carried on to that edge instead.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from rigbench.meters.base import LEAST_PERIODS, Mark, Meter, Recording
from rigbench.model.plausible import Faults
from rigbench.model.reading import RECENT_READINGS, Value
from rigbench.model.reason import Reason

_LEAST_UNITS = 20  # Of a counter, in a span that has a figure.
_UNSEEN_S, _UNSEEN_SHARE = 0.5, 0.01  # How far beyond five periods power is carried to an edge.
_BATCH, _MARGIN = 64, 16  # Readings are forgotten so many at once, unless an edge is so near.


class Reading(NamedTuple):
    """A running total, which was true at some time from `earliest` to `latest`."""

    earliest: float
    latest: float
    clock_s: float  # That time more exactly, on a clock with any origin.
    joules: float
    lateness: float = 0.5  # Its likeliest time, as a share of the way back to `earliest`.

    @property
    def moment(self) -> float:
        return self.latest - self.lateness * (self.latest - self.earliest)

    def seconds_to(self, later: Reading) -> float:
        """By its own clock, as far as ours agrees: that one may drift, be set, or stand still."""
        if (seconds := later.clock_s - self.clock_s) <= 0:
            return later.moment - self.moment
        return min(max(seconds, later.earliest - self.latest), later.latest - self.earliest)

    def watts_to(self, later: Reading) -> float:
        return (later.joules - self.joules) / self.seconds_to(later)


class InsideReadings:
    """Keeps the recent readings and those near an edge, so a long trial takes no more memory."""

    def __init__(self, meter: Meter, unit_j: float = 0.0) -> None:
        self._meter, self._unit_j, self._least_j = meter, unit_j, _LEAST_UNITS * unit_j
        self.readings: list[Reading] = []
        self._kept = _MARGIN  # Those before this place stay.
        self._edges: set[float] = set()

    def add(self, reading: Reading) -> None:
        if self.readings and reading.latest <= self.readings[-1].latest:  # The clock is coarse.
            return
        self.readings.append(reading)
        if len(self.readings) > self._kept + _BATCH + RECENT_READINGS:
            self._forget()

    def note_edge(self, moment: float) -> None:
        self._edges.add(round(moment, 1))

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        name, span_s = self._meter.name, end.moment - begin.moment
        if begin.paused_s:
            return Reason("too_short", f"{name} is too slow for a phase that is summed from pieces")
        if span_s < (least_s := LEAST_PERIODS * self._meter.refresh_s):
            return Reason("too_short", f"{name} needs a span of {least_s:.3g} s or more")
        start, stop = bisect_left(self.readings, (begin.moment,)), self._count_by(end.moment)
        held_up = Reason("held_up", f"{name} was not read near an edge of this span")
        if stop - start < 2:
            too_short = Reason("too_short", f"{name} was not read twice within this span")
            return too_short if span_s < _UNSEEN_S else held_up
        first, last = self.readings[start], self.readings[stop - 1]
        head_s, tail_s = first.moment - begin.moment, end.moment - last.moment
        if max(head_s, tail_s) > max(least_s, _UNSEEN_S, _UNSEEN_SHARE * span_s):
            return held_up
        if (inside_j := last.joules - first.joules) < self._least_j:
            why = f"{name} counts whole joules, and needs {self._least_j:g} J or more in a span"
            return Reason("too_short", why)
        # What the meter's own clock takes from the inside belongs to the edges.
        more_s = (last.moment - first.moment - first.seconds_to(last)) / 2
        places = range(start, stop)
        head_w, tail_w = self._watts_at_first(places), self._watts_at_first(places[::-1])
        return head_w * (head_s + more_s) + inside_j + tail_w * (tail_s + more_s)

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        joules = []
        for begin, end in zip(marks, marks[1:]):
            last = min(max(self._count_by(end.moment), 2), len(self.readings)) - 1
            first = min(max(self._count_by(begin.moment), 1), last) - 1
            watts = self.readings[first].watts_to(self.readings[last]) if last > 0 else 0.0
            joules.append(watts * (end.moment - begin.moment))
        return joules

    def _count_by(self, moment: float) -> int:
        """Of the readings that were taken by then."""
        count = bisect_left(self.readings, (moment, math.inf))
        while count and self.readings[count - 1].latest > moment:
            count -= 1
        return count

    def _watts_at_first(self, places: range) -> float:
        """One step gives it to within a counter's unit, and the next few narrow that down."""
        edge = self.readings[places[0]]
        least_w, most_w = 0.0, math.inf
        for place in places[1:_MARGIN]:
            earlier, later = sorted((edge, self.readings[place]))
            watts, doubt_w = earlier.watts_to(later), self._unit_j / earlier.seconds_to(later)
            if watts + doubt_w < least_w or watts - doubt_w > most_w:  # The load changed.
                break
            least_w, most_w = max(least_w, watts - doubt_w), min(most_w, watts + doubt_w)
        return (least_w + most_w) / 2

    def _forget(self) -> None:
        start, stop = self._kept, self._kept + _BATCH
        since = self.readings[start - _MARGIN].earliest - 0.1
        until = self.readings[stop + _MARGIN].latest + 0.1
        self._edges = {edge for edge in self._edges if edge >= since}
        if any(edge <= until for edge in self._edges):
            self._kept = stop
        else:  # The last few stay as the next batch's margin.
            del self.readings[start - _MARGIN : stop - _MARGIN]


class InsideRecording(Recording):
    """Goes before a power or counter recording, which checks the readings and adds them."""

    _inside: InsideReadings
    _faults: Faults

    def mark(self, moment: float) -> Mark:
        self._inside.note_edge(moment)
        return Mark(moment, 0.0)

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        return self._faults.within(begin.moment, end.moment) or self._inside.energy_j(begin, end)

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        return self._inside.by_interval_j(marks)

    def shortest_span_s(self, seconds: float) -> float:
        """A span with no figure has its reason, and needs no flag."""
        has_figure = seconds >= LEAST_PERIODS * self.meter.refresh_s
        return self.meter.shortest_span_s if has_figure else 0.0
