"""Decides when a case has been repeated enough."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

_FEWEST = 3
_Z_INTERVAL = NormalDist().inv_cdf(0.975)
_Z_SPREAD = NormalDist().inv_cdf(0.01)


def is_precise(values: Sequence[float], precision: float) -> bool:
    """Whether the 95% interval's half-width is within `precision` of the mean.

    Stopping as soon as the interval looks narrow would favour runs whose first trials agree by
    luck, and their intervals miss too often. So the spread is taken at its 99% upper bound.
    """
    count = len(values)
    if count < _FEWEST:
        return False
    mean = fmean(values)
    # statistics.stdev works in exact fractions, which is too slow between short trials.
    deviation = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (count - 1))
    spread = deviation * _spread_bound(count - 1)
    return _t_quantile(count - 1) * spread / math.sqrt(count) <= precision * abs(mean)


# Hosts have no SciPy, so these two use the classic expansions.
def _t_quantile(freedom: int) -> float:
    z = _Z_INTERVAL
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))


def _spread_bound(freedom: int) -> float:
    variance = 2 / (9 * freedom)  # Wilson and Hilferty's approximation of chi-squared.
    return math.pow(1 - variance + _Z_SPREAD * math.sqrt(variance), -1.5)
