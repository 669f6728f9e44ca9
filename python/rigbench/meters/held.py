"""A slow meter's readings, each held until the next, and a span's energy from them."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

NOTABLE = 0.1  # A change of this share of the power is one of load, and not noise.


def is_notable(before_w: float, after_w: float) -> bool:
    return abs(after_w - before_w) >= NOTABLE * max(before_w, after_w)


class HeldReadings:
    """Only changes are kept. The first and the last value also stand for all time beyond them."""

    def __init__(self) -> None:
        self.moments, self.watts, self._joules = array("d"), array("d"), array("d")

    def add(self, moment: float, watts: float) -> None:
        if not self.watts or watts != self.watts[-1]:
            self._joules.append(self.joules_at(moment) if self.watts else 0.0)
            self.moments.append(moment)
            self.watts.append(watts)

    def keep_last(self, count: int) -> None:
        for column in (self.moments, self.watts, self._joules):
            del column[:-count]

    def watts_at(self, moment: float) -> float:
        return self.watts[self._place(moment)]

    def joules_at(self, moment: float) -> float:
        place = self._place(moment)
        return self._joules[place] + self.watts[place] * (moment - self.moments[place])

    def pieces(self, start: float, end: float) -> Iterator[tuple[float, float]]:
        """The seconds and watts of each value that was held in that time."""
        first, last = self._place(start), self._place(end)
        bounds = [start, *self.moments[first + 1 : last + 1], end]
        return zip((b - a for a, b in zip(bounds, bounds[1:])), self.watts[first : last + 1])

    def shows_means(self, period_s: float) -> bool:
        """Whether a change of load ever came in two steps, as it does in a mean over time."""
        watts, moments = self.watts, self.moments
        for place in range(1, len(watts) - 1):
            before, middle, after = watts[place - 1 : place + 2]
            if (
                is_notable(before, after)
                and NOTABLE <= (middle - before) / (after - before) <= 1 - NOTABLE
                and moments[place + 1] - moments[place] < 1.5 * period_s
            ):
                return True
        return False

    def _place(self, moment: float) -> int:
        return max(bisect_right(self.moments, moment) - 1, 0)


class Lag(NamedTuple):
    """How long after a change of load the readings show it, in seconds."""

    least: float
    usual: float
    most: float
    settled: float  # By then the reading holds nothing of the earlier load.
    slack: float  # By how much the polls may make two like delays differ.


def expected_lag(period_s: float, averaging_s: float | None, poll_s: float, of_means: bool) -> Lag:
    # An unknown averaging time is most often the period; twice that is waited for. One that
    # is declared may be too short.
    mean_s = period_s if averaging_s is None else averaging_s
    settled_s = (
        period_s + (2 * period_s if averaging_s is None else max(averaging_s, period_s)) + poll_s
    )
    meters_s = (period_s + mean_s) / 2  # A change is then seen up to a poll later.
    most_s = max(period_s, meters_s) + poll_s
    # Polls that are no faster than the changes cannot show how short the true period is.
    if of_means and (averaging_s is not None or period_s > 1.5 * poll_s):
        return Lag(min(mean_s, meters_s), meters_s + poll_s / 2, most_s, settled_s, poll_s / 2)
    return Lag(0, (period_s + poll_s) / 2, most_s, settled_s, poll_s / 2)


class Step(NamedTuple):
    """What the readings did after an edge, taken as one step from one level to another."""

    before_w: float
    after_w: float
    delay_s: float  # From the edge to a sharp step of the same energy.
    # What lay beyond both levels, and so is no part of the step: before the usual lag, and after.
    rest_before_j: float
    rest_after_j: float


def step_at(readings: HeldReadings, edge: float, lag: Lag) -> Step:
    before_w, after_w = readings.watts_at(edge), readings.watts_at(edge + lag.settled)
    low_w, high_w = sorted((before_w, after_w))

    def rest_j(start_s: float, end_s: float) -> float:
        pieces = readings.pieces(edge + start_s, edge + end_s)
        return sum(seconds * (w - min(max(w, low_w), high_w)) for seconds, w in pieces)

    rests_j = rest_j(0, lag.usual), rest_j(lag.usual, lag.settled)
    joules = readings.joules_at(edge + lag.settled) - readings.joules_at(edge) - sum(rests_j)
    delay_s = lag.usual
    if before_w != after_w:
        delay_s = (joules - after_w * lag.settled) / (before_w - after_w)
    return Step(before_w, after_w, delay_s, *rests_j)


def span_energy_j(readings: HeldReadings, begin: float, end: float, lag: Lag) -> float:
    """The readings, moved back by the lag. The span must be longer than `lag.settled`.

    Merely moving them would blur each edge with the load outside it. So a step that the lag can
    explain is put at the edge, and any other where the usual lag puts it.
    """
    first, last = step_at(readings, begin, lag), step_at(readings, end, lag)
    inside_j = readings.joules_at(end) - readings.joules_at(begin + lag.settled)
    # Where both edges showed late, it was the meter that was late, and not the load.
    shown_s = last.delay_s + lag.slack if is_notable(last.before_w, last.after_w) else 0
    late_s = _beyond(first.delay_s - max(lag.most, shown_s), first.delay_s - lag.usual)
    early_s = _beyond(lag.least - last.delay_s, lag.usual - last.delay_s)
    head_j = first.after_w * (lag.settled - lag.usual - late_s) + first.before_w * late_s
    tail_j = last.before_w * (lag.usual - early_s) + last.after_w * early_s
    return head_j + first.rest_after_j + inside_j + last.rest_before_j + tail_j


def _beyond(unexplained_s: float, by_usual_lag_s: float) -> float:
    """It passes from one rule to the other gradually, or like trials would fall into two groups."""
    return max(min(2 * unexplained_s, by_usual_lag_s), 0)
