"""An event: the changes of all the trends that moved at one run."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import mode
from typing import NamedTuple

from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change
from rigbench.analysis.history.change_points import ChangePoint
from rigbench.analysis.history.differences import differences
from rigbench.analysis.history.results import PastRun
from rigbench.analysis.history.trends import Place, Trend

_SEVERAL = 3


class Shift(NamedTuple):
    """One trend's change. The numbers count all runs, also those in which it has no value."""

    trend: Trend
    change: ChangePoint
    previous: int  # The last run before it that has a value.
    at: int
    earliest: int
    latest: int

    @property
    def is_worse(self) -> bool | None:
        return self.trend.is_worse(self.change)

    @property
    def is_confirmed(self) -> bool:
        return self.trend.alarms.is_confirmed(len(self.trend.points), self.change)

    def is_raised_by(self, runs: Container[PastRun | None]) -> bool:
        """Whether one of these runs was the first to confirm it."""
        points = self.trend.points
        nights = (night for night, point in enumerate(points, 1) if point.run in runs)
        return self.trend.alarms.is_raised(nights, len(points), self.change)

    def is_near(self, run: int) -> bool:
        """It may also have happened in the runs just before it, if those have no value."""
        return self.previous - self.change.slack < run <= self.at + self.change.slack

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
    shifts: list[Shift]
    newest: PastRun | None

    @property
    def gradual(self) -> bool:
        return all(shift.change.gradual for shift in self.shifts)

    @property
    def is_confirmed(self) -> bool:
        return any(shift.is_confirmed for shift in self.shifts)

    @cached_property
    def _possible(self) -> list[int]:
        """The runs that are in the ranges of the most shifts."""
        ranges = (range(shift.earliest, shift.latest + 1) for shift in self.shifts)
        votes = Counter(run for own in ranges for run in own)
        most = max(votes.values())
        return sorted(run for run in votes if votes[run] == most)

    @property
    def earliest(self) -> int:
        return self._possible[0]

    @property
    def latest(self) -> int:
        return self._possible[-1]

    @cached_property
    def at(self) -> int:
        """The possible run that is nearest to those that its shifts name."""
        return min(self._possible, key=lambda run: sum(abs(run - s.at) for s in self.shifts))

    @cached_property
    def is_new_regression(self) -> bool:
        """Whether the newest run is the first to confirm that any of its trends got worse."""
        worse = [shift for shift in self.shifts if shift.is_worse]
        if not any(shift.is_raised_by({self.newest}) for shift in worse):
            return False
        earlier = set(self.runs[self.at : -1])
        return not any(shift.is_raised_by(earlier) for shift in worse)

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
            Shift(
                trend, one, own[one.at - 1], own[one.at], own[one.earliest - 1] + 1, own[one.latest]
            )
            for one in trend.segmentation.changes
        ]
    shifts.sort(key=lambda one: (one.change.slack, one.latest - one.earliest, -one.size))
    events = []
    while shifts:
        steps = [shift for shift in shifts if not shift.change.gradual]
        at = mode(shift.at for shift in steps or shifts)
        together = _moved_at(at, shifts) if steps else _one_each(at, shifts, lambda _: True)
        events.append(Event(runs, together, newest))
        taken = set(together)
        shifts = [shift for shift in shifts if shift not in taken]
    return sorted(events, key=lambda event: -event.at)


def _moved_at(at: int, shifts: list[Shift]) -> list[Shift]:
    """A wide range holds many runs by chance, so it counts only beside a metric of its own case."""
    near = [shift for shift in shifts if shift.is_near(at) and not shift.change.gradual]
    places = {shift.trend.place for shift in near}
    # One faint step can pass for a drift. Among several cases that stepped alike, it is a step.
    alike = Counter(worse for worse, _ in {(s.is_worse, s.trend.place) for s in near})

    def admits(shift: Shift) -> bool:
        own, levels = shift.change, shift.trend.segmentation.levels
        is_one_step = sum(own.earliest <= level.start <= own.latest for level in levels) == 1
        is_like_others = is_one_step and shift.is_near(at) and alike[shift.is_worse] >= _SEVERAL
        return shift.trend.place in places or is_like_others

    return _one_each(at, shifts, admits)


def _one_each(at: int, shifts: list[Shift], admits: Callable[[Shift], bool]) -> list[Shift]:
    """Of each trend, the nearest of the shifts that may have happened at that run."""
    found = (s for s in shifts if admits(s) and (s.is_near(at) or s.earliest <= at <= s.latest))
    by_trend = grouped(found, lambda shift: shift.trend).values()
    return [min(own, key=lambda shift: abs(shift.at - at)) for own in by_trend]
