"""Signs that a mean does not describe its series. They are reported; no trial is dropped.

Each needs both statistical evidence and a size that matters, so that steady series stay quiet.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import correlation, median
from typing import Literal

from rigbench.analysis.statistics import mean, outlier_distance, t_two_sided_p, variance

_MATTERS = 0.05  # Of the typical value.
_HUMPS_APART = 0.10
_NOISY = 0.10
_RARE = 0.01


@dataclass(frozen=True)
class Irregularity:
    kind: Literal["outliers", "drift", "two_humps", "noisy"]
    # The outlying values; the early and late medians; the humps' means; or sd over mean.
    values: tuple[float, ...]


def irregularities(values: Sequence[float]) -> list[Irregularity]:
    """`values` are in the order in which they were measured."""
    if len(values) < 3 or min(values) <= 0 or min(values) == max(values):
        return []
    humps = _two_humps(values)
    # The smaller hump would be named again, value by value.
    found = [sign for sign in (humps, _drift(values), None if humps else _outliers(values)) if sign]
    spread = math.sqrt(variance(values)) / mean(values)
    return found or ([Irregularity("noisy", (spread,))] if spread > _NOISY else [])


def _outliers(values: Sequence[float]) -> Irregularity | None:
    if len(values) < 4:
        return None
    centre = median(values)
    bound = max(outlier_distance(values), 2 * _MATTERS * centre)
    far = tuple(value for value in values if abs(value - centre) > bound)
    return Irregularity("outliers", far) if far else None


def _drift(values: Sequence[float]) -> Irregularity | None:
    """Spearman's correlation with the order of the trials."""
    n = len(values)
    if n < 5:
        return None
    third = max(2, n // 3)
    early, late = median(values[:third]), median(values[-third:])
    if abs(late - early) < _MATTERS * early:
        return None
    # Ties share a rank. scipy.stats has this, but takes longer to import than a report to write.
    ranked = sorted(values)
    rho = correlation(range(n), [bisect_left(ranked, v) + bisect_right(ranked, v) for v in values])
    t = rho * math.sqrt((n - 2) / max(1 - rho * rho, 1e-12))
    return Irregularity("drift", (early, late)) if t_two_sided_p(t, n - 2) < _RARE else None


def _two_humps(values: Sequence[float]) -> Irregularity | None:
    """The split into two groups that explains most, if it leaves them far apart for their width."""
    n = len(values)
    if n < 6:
        return None
    ranked = sorted(values)
    sums = list(accumulate(ranked))
    least = max(2, n // 10)
    split = max(
        range(least, n - least + 1),
        key=lambda k: k * (n - k) * (sums[k - 1] / k - (sums[-1] - sums[k - 1]) / (n - k)) ** 2,
    )
    low, high = ranked[:split], ranked[split:]
    gap = mean(high) - mean(low)
    width = math.sqrt(((split - 1) * variance(low) + (n - split - 1) * variance(high)) / (n - 2))
    # One hump cut in two has halves about 2.7 widths apart, and more by chance when n is small.
    if gap > (4 + 12 / n) * width and gap > _HUMPS_APART * mean(low):
        return Irregularity("two_humps", (mean(low), mean(high)))
    return None
