"""All that a slow meter has answered, over any number of windows, and what follows from it."""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from typing import NamedTuple, Optional

from rigbench.meters import refresh
from rigbench.meters.held import NOTABLE, HeldReadings, Lag, expected_lag, step_at
from rigbench.meters.power import BRIDGED_PERIODS
from rigbench.model.reason import Reason

_KEPT_CHANGES, _KEPT_EDGES, _KEPT_OUTAGES = 256, 4096, 256
_KEPT_SPACINGS = 9
_STALE_SHARE, _STALE_W = 0.25, 50.0  # The chips' power cannot move this much unseen.
_Gap = tuple[float, float, Optional[Reason]]  # Since, until, and why.


class Timing(NamedTuple):
    period_s: float
    is_measured: bool
    lag: Lag


class History:
    def __init__(
        self, started: float, assumed_s: float, averaging_s: float | None, poll_s: float
    ) -> None:
        self.readings = HeldReadings()
        self.answered = started  # When the latest sound reading arrived.
        self.problem: Reason | None = None  # Of the latest reading.
        self.edges: deque[float] = deque(maxlen=_KEPT_EDGES)
        self._assumed_s, self._averaging_s = assumed_s, averaging_s
        self._poll_s = poll_s  # It follows the real spacing, as a slow answer delays the next.
        self._spacings_s = deque([poll_s], maxlen=_KEPT_SPACINGS)
        self._latest_fall_s = 0.0  # The longest that the reading took to show a workload's end.
        self._outages: deque[_Gap] = deque()
        self._first: _Gap = started, started, None  # Up to the first sound reading.
        self._chips_w: list[float] = []  # Their least and most, since the reading last changed.
        self._chips_since = started

    def add(self, moment: float, watts: float, poll_s: float = 0) -> None:
        """A meter whose readings prove costly may have raised its `poll_s`."""
        since = self.answered
        if not self.readings.watts:
            self._first = since, moment, self.problem
        elif moment - since > BRIDGED_PERIODS * max(self._poll_s, poll_s):
            if len(self._outages) == _KEPT_OUTAGES:  # Joining two errs towards null.
                first, second = self._outages.popleft(), self._outages.popleft()
                self._outages.appendleft((first[0], *second[1:]))
            self._outages.append((since, moment, self.problem))
        if self.readings.watts and not self.problem:
            self._spacings_s.append(moment - since)
        self._poll_s = max(sorted(self._spacings_s)[(len(self._spacings_s) - 1) // 2], poll_s)
        self.readings.add(moment, watts)
        self.answered, self.problem = moment, None

    def forget_old(self) -> None:
        self.readings.keep_last(_KEPT_CHANGES)

    def timing(self, closed: float) -> Timing:
        """For the window that closed then."""
        measured_s = self._measured_period_s()
        period_s = max(measured_s or self._least_period_s(closed), self._poll_s)
        of_means = self.readings.shows_means(period_s)
        lag = expected_lag(period_s, self._averaging_s, self._poll_s, of_means)
        if self.readings.watts:
            # The workload has ended for certain, so a later fall is the meter's own delay.
            last = step_at(self.readings, closed, lag)
            if last.after_w <= (1 - NOTABLE) * last.before_w:
                lag = lag._replace(most=max(lag.most, last.delay_s + lag.slack))
        return Timing(period_s, measured_s is not None, lag)

    def outage(self, begin: float, end: float, period_s: float) -> Reason | None:
        """Why readings were missing for too long in that span, if they were."""
        if not self.readings.watts:
            return self.problem or Reason("unreadable", "it did not answer in time")
        # The first reading stands for a little time before it too, however long the login took.
        first = max(self._first[0], begin), *self._first[1:]
        for since, until, why in (first, *self._outages, (self.answered, end, self.problem)):
            if since < end and begin < until and until - since > BRIDGED_PERIODS * period_s:
                return why or Reason("unreadable", f"it did not answer for {until - since:.1f} s")
        return None

    def chips_moved_w(self, opened: float, chips_w: float) -> float | None:
        """By how much the chips' power has moved, between windows, under a reading that stood."""
        moments, watts = self.readings.moments, self.readings.watts
        if not watts or (len(watts) > 1 and moments[-1] > opened):
            return None
        if moments[-1] != self._chips_since:
            self._chips_w, self._chips_since = [], moments[-1]
        self._chips_w = [min([chips_w, *self._chips_w]), max([chips_w, *self._chips_w])]
        moved_w = self._chips_w[1] - self._chips_w[0]
        return moved_w if moved_w > max(_STALE_SHARE * watts[-1], _STALE_W) else None

    @property
    def _prompt_s(self) -> float:
        return self._assumed_s + 2 * self._poll_s

    def _measured_period_s(self) -> float | None:
        moments, watts = (
            self.readings.moments[-_KEPT_CHANGES:],
            self.readings.watts[-_KEPT_CHANGES:],
        )
        whole = [
            (start, end)
            for start, end in refresh.meters_holds(moments, watts, self._assumed_s, self._poll_s)
            if not any(since < end and start < until for since, until, _ in self._outages)
        ]
        return refresh.period_s(whole, sorted(self.edges), self._prompt_s, self._poll_s)

    def _least_period_s(self, closed: float) -> float:
        """Where it cannot be measured: the assumed one, unless the reading was slower."""
        moments, watts = self.readings.moments, self.readings.watts
        if len(watts) > 1 and watts[-1] <= (1 - NOTABLE) * watts[-2]:
            self._latest_fall_s = max(self._latest_fall_s, moments[-1] - closed - self._poll_s)
        if len(watts) > 1 and bisect_right(moments, closed) <= 2:
            # One change, at no edge, is what a meter gives whose period is longer than we saw.
            held_s = max(moments[1] - moments[0], closed - moments[1])
            if not refresh.follows_edge(moments[1], held_s, sorted(self.edges), self._prompt_s):
                return max(self._assumed_s, held_s)
        # A fall comes anywhere in a period, so on average it shows half of what was not assumed.
        return max(self._assumed_s, 2 * self._latest_fall_s - self._assumed_s)
