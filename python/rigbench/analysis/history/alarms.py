"""On which night a change of one series was first confirmed.

Nothing is stored from one night to the next, so the earlier nights are worked out again. A night
is known by the number of values that the series had by then.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cache, partial

from rigbench.analysis.history.change_points import ChangePoint, Segmentation, segment

_GROWTH = 1.7  # A change that has grown by this factor since its alarm raises another.
_SHORT = 30  # Runs. After so many the noise is better known, and the penalty alone does more.


class Alarms:
    def __init__(self, values: Sequence[float], least: float, cases: Sequence[int]) -> None:
        """For each value, `cases` is how many were followed in that run, on all hosts."""
        self._values, self._least, self._cases = values, least, cases
        self.segmentation = cache(self._segment)
        self._is_first = cache(self._confirms_first)

    def is_confirmed(self, night: int, change: ChangePoint) -> bool:
        """Chance gives k cases k times as many changes, so each has to be k times as likely."""
        return change.margin >= math.log(self._cases[night - 1]) * min(_SHORT / night, 1)

    def is_raised(self, nights: Iterable[int], night: int, change: ChangePoint) -> bool:
        """Whether one of `nights` was the first to confirm a change that `night` shows."""
        return any(
            self._is_first(earlier, old)
            for earlier in nights
            for old in self._forms(earlier, night, change)
        )

    def _segment(self, night: int) -> Segmentation:
        return segment(self._values[:night], self._least)

    def _confirms_first(self, night: int, change: ChangePoint) -> bool:
        if not self.is_confirmed(night, change):
            return False
        # Most changes are much as they were the night before, which spares the search.
        for old in self._forms(night - 1, night, change):
            is_same = not _distance(old, change) and _magnitude(old) >= _magnitude(change)
            if is_same and self.is_confirmed(night - 1, old):
                return False
        # An alarm from before the change began was a false one, and must not silence this one.
        begun = change.earliest if change.gradual else change.at
        return not self.is_raised(range(begun + 1, night), night, change)

    def _forms(self, earlier: int, night: int, change: ChangePoint) -> list[ChangePoint]:
        """How an earlier night saw the change, whose place and size may have shifted since."""
        alike = [one for one in self.segmentation(night).changes if one.rose == change.rose]
        return [
            old
            for old in self.segmentation(earlier).changes
            if old.rose == change.rose
            and min(alike, key=partial(_distance, old)) is change
            and _GROWTH * abs(old.after - old.before) >= abs(change.after - change.before)
        ]


def _distance(old: ChangePoint, new: ChangePoint) -> int:
    return 0 if new.gradual and new.earliest <= old.at <= new.latest else abs(old.at - new.at)


def _magnitude(change: ChangePoint) -> int:
    """It goes up by one each time that the change doubles, as a drift may by small amounts."""
    return math.frexp(change.share or 0)[1]
