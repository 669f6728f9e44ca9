"""The mean and the percentiles of times."""

from __future__ import annotations

import math
from array import array
from collections import Counter
from itertools import accumulate

from rigbench.model.reading import Value
from rigbench.model.reason import Reason
from rigbench.model.serving import fewest_for
from rigbench.store.reductions import percentile

_BINS_PER_E = 1000  # So a bin is 0.1% wide.
_SHORTEST_S = 1e-6


class Distribution:
    """Exact, at eight bytes a value."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self.count, self._sum = 0, 0.0
        self._values = array("d")

    def add(self, seconds: float) -> None:
        self.count += 1
        self._sum += seconds
        self._values.append(seconds)

    def statistic(self, name: str) -> Value:
        """The mean, or a percentile such as p95."""
        fewest = 1 if name == "mean" else fewest_for(float(name[1:]))
        if self.count < fewest:
            why = f"the {name} needs {fewest} or more {self._noun}, and the window had {self.count}"
            return Reason("too_short", f"{why}; make `duration` longer")
        return self._sum / self.count if name == "mean" else self.percentile(float(name[1:]))

    def percentile(self, percent: float) -> float:
        """However few values there are, if there is one."""
        return percentile(sorted(self._values), percent)


class Histogram(Distribution):
    """Its memory does not grow with its values, of which there is one for every token."""

    def __init__(self, noun: str) -> None:
        super().__init__(noun)
        self._bins: Counter[int] = Counter()

    def add(self, seconds: float) -> None:
        self.count += 1
        self._sum += seconds
        self._bins[round(math.log(max(seconds, _SHORTEST_S)) * _BINS_PER_E)] += 1

    def percentile(self, percent: float) -> float:
        bins = sorted(self._bins)
        totals = accumulate(self._bins[each] for each in bins)
        found = next(b for b, total in zip(bins, totals) if total >= self.count * percent / 100)
        return math.exp(found / _BINS_PER_E)
