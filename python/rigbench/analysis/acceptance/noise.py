"""How far a figure may be off by chance. All values are logarithms, and the higher is the worse."""

from __future__ import annotations

import math
from statistics import NormalDist, median_low
from typing import NamedTuple

from rigbench.analysis.statistics import MAD_TO_SD, t_critical, variance

_CHANCE = 0.01  # That noise makes any figure of a whole fleet seem worse than its reference.
_ONE_SIDED = 0.05
_MEDIAN_TO_MEAN = 1.2533  # The ratio of their standard errors.
_OUTLIER_SDS = 5
_LEAST_DF = 2


class Noise(NamedTuple):
    sd: float  # Of one trial.
    df: int

    def error(self, trials: int, reference_trials: int) -> float:
        """The standard error of the gap between two medians."""
        shares = ((_MEDIAN_TO_MEAN**2 if n > 2 else 1) / n for n in (trials, reference_trials))
        return self.sd * math.sqrt(sum(shares))

    def by_chance(self, error: float, comparisons: int) -> float:
        """The gap that none of so many comparisons of equals is likely to reach.

        The scatter is taken as it was seen: with few trials, Student's t would excuse any gap.
        """
        return -error * NormalDist().inv_cdf(_CHANCE / comparisons)

    def margin(self, error: float) -> float:
        """By how much one figure may be worse than it seems."""
        return error * t_critical(self.df, 2 * _ONE_SIDED)

    @property
    def outlier(self) -> float:
        return _OUTLIER_SDS * self.sd


def middle(values: list[float]) -> float:
    """The median; of two, the better, so that a slow host of two does not halve its own gap."""
    return median_low(values)


def noise_of(samples: list[list[float]], limit: float) -> Noise | None:
    """Pooled over like hosts, since a few trials say little and an erratic host must not escape.

    Outliers are left out, and no value within `limit` of its sample's middle is one. None if too
    few trials were repeated. The hosts' scatter cannot stand in, as slow hosts would widen it.
    """
    centres = list(map(middle, samples))
    # The least of each sample is that of its middle value, which is 0.
    deviations = [
        deviation
        for values, centre in zip(samples, centres)
        for deviation in sorted(abs(value - centre) for value in values)[1:]
    ]
    reach = max(limit, _OUTLIER_SDS * MAD_TO_SD * median_low(deviations or [0]))
    squares, df = 0.0, 0
    for values, centre in zip(samples, centres):
        if len(kept := [value for value in values if abs(value - centre) <= reach]) > 1:
            squares += variance(kept) * (len(kept) - 1)
            df += len(kept) - 1
    return Noise(math.sqrt(squares / df), df) if df >= _LEAST_DF else None
