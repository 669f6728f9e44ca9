"""An event: the changes of all the trends that moved at one run."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change
from rigbench.analysis.history.change_points import LEAST_RUNS, ChangePoint, was_seen
from rigbench.analysis.history.differences import differences
from rigbench.analysis.history.results import PastRun
from rigbench.analysis.history.trends import Place, Trend


class Shift(NamedTuple):
    """One trend's change. The numbers count all runs, also those in which it has no value."""

    trend: Trend
    change: ChangePoint
    at: int
    earliest: int
    latest: int

    @property
    def is_worse(self) -> bool | None:
        return self.trend.is_worse(self.change)

    @property
    def size(self) -> float:
        return float("inf") if self.change.share is None else abs(self.change.share)


class Difference(NamedTuple):
    change: Change
    places: list[Place]  # Where it was seen.
    is_routine: bool  # It differs from most runs to the next, as a build number does.


@dataclass(eq=False)
class Event:
    runs: Sequence[PastRun]
    shifts: list[Shift]  # The first is the one whose place is surest.
    earliest: int  # The runs at which it may have begun.
    latest: int
    newest: PastRun | None

    @property
    def at(self) -> int:
        """The run that most of its shifts name."""
        named = [min(max(shift.at, self.earliest), self.latest) for shift in self.shifts]
        return max(dict.fromkeys(named), key=named.count)

    @property
    def gradual(self) -> bool:
        return self.shifts[0].change.gradual

    @cached_property
    def is_new_regression(self) -> bool:
        """Whether the newest run is the first to confirm that any of its trends got worse."""
        worse = [shift for shift in self.shifts if shift.is_worse]
        return bool(worse) and not any(
            trend.points[-1].run is not self.newest
            or was_seen(trend.values, trend.least, trend.segmentation.changes, change)
            for trend, change, *_ in worse
        )

    @cached_property
    def differences(self) -> list[Difference]:
        """From the last run that is surely before it to the first that is surely after."""
        numbers = {run: number for number, run in enumerate(self.runs)}
        places: dict[Change, list[Place]] = {}
        routine: dict[Change, bool] = {}
        # The metrics of one case have the same differences.
        for trend in _longest(shift.trend for shift in self.shifts):
            own = [numbers[point.run] for point in trend.points]
            before = max(bisect_left(own, self.earliest) - 1, 0)
            after = min(bisect_left(own, self.latest), len(own) - 1)
            for change, is_routine in differences(trend.points, before, after).items():
                places.setdefault(change, []).append(trend.place)
                routine[change] = routine.get(change, True) and is_routine
        return [Difference(change, places[change], routine[change]) for change in places]


def _longest(trends: Iterable[Trend]) -> Iterator[Trend]:
    for of_case in grouped(trends, lambda trend: trend.place).values():
        yield max(of_case, key=lambda trend: len(trend.points))


def events_of(
    runs: Sequence[PastRun], trends: Sequence[Trend], newest: PastRun | None
) -> list[Event]:
    """The newest first. `newest` is None if that run cannot be read."""
    numbers = {run: number for number, run in enumerate(runs)}
    shifts = []
    for trend in trends:
        own = [numbers[point.run] for point in trend.points]
        shifts += [
            Shift(trend, one, own[one.at], own[one.earliest - 1] + 1, own[one.latest])
            for one in trend.segmentation.changes
        ]
    events: list[Event] = []
    for shift in sorted(shifts, key=lambda one: (one.latest - one.earliest, -one.size)):
        near = (event for event in events if _belongs(shift, event))
        event = min(near, key=lambda event: abs(event.earliest - shift.at), default=None)
        if event is None:
            events.append(Event(runs, [shift], shift.earliest, shift.latest, newest))
            continue
        event.shifts.append(shift)
        if not event.gradual and not shift.change.gradual:
            event.earliest = max(event.earliest, shift.earliest)
            event.latest = min(event.latest, shift.latest)
    return sorted(events, key=lambda event: -event.at)


def _belongs(shift: Shift, event: Event) -> bool:
    if shift.latest < event.earliest or shift.earliest > event.latest:
        return False
    if any(other.trend is shift.trend for other in event.shifts):
        return False
    # A wide range overlaps much by chance, so another case must also have a near estimate.
    if any(other.trend.place == shift.trend.place for other in event.shifts):
        return True
    is_near = event.earliest - 2 * LEAST_RUNS <= shift.at <= event.latest + 2 * LEAST_RUNS
    return is_near and shift.change.gradual == event.gradual
