"""The statistics of one series of trials, and of the difference between two.

Distributions come from scipy.special, and only once they are needed: every run ends with a
report, and importing scipy.stats takes longer than writing one.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import covariance, geometric_mean, median

ALPHA = 0.05
MAD_TO_SD = 1.4826  # From the median absolute deviation of normal values.
WIDEST_LOG = 100  # An interval that is wider bounds nothing, and may overflow.

Interval = tuple[float, float]


@dataclass(frozen=True)
class SharedError:
    """An error that every trial of a series has in common, and that more trials do not shrink."""

    standard_error: float  # Infinite if it is not known.
    df: float
    source: object = None  # Errors from one source are fully correlated.


@dataclass(frozen=True)
class Summary:
    n: int
    mean: float
    median: float
    sd: float | None  # None for a single value, as is the interval.
    ci95: Interval | None  # Not always symmetric about the mean.
    min: float
    max: float


@dataclass(frozen=True)
class Difference:
    """How `new` differs from `base`."""

    base_mean: float
    new_mean: float
    ratio: float | None  # None where the base's mean is zero.
    ci95: Interval | None  # Of the ratio; None where the data do not bound it.
    p: float | None  # Two-sided, uncorrected; None with a single trial on a side.
    a12: float  # The chance that a trial of `new` exceeds one of `base`.

    def reversed(self) -> Difference:
        """How `base` differs from `new`."""
        ratio = self.base_mean / self.new_mean if self.new_mean else None
        low, high = self.ci95 or (0, 0)
        interval = (1 / high, 1 / low) if low * high > 0 else None
        return Difference(self.new_mean, self.base_mean, ratio, interval, self.p, 1 - self.a12)

    @property
    def effect(self) -> str:
        """Vargha and Delaney's names for the size of A12."""
        distance = round(max(self.a12, 1 - self.a12), 9)
        sizes = ((0.71, "large"), (0.64, "medium"), (0.56, "small"))
        return next((name for least, name in sizes if distance >= least), "negligible")


@lru_cache(maxsize=1024)
def t_critical(df: float, alpha: float = ALPHA) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(df, 1 - alpha / 2))


def t_two_sided_p(t: float, df: float) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(df, -abs(t)))


def mean(values: Sequence[float]) -> float:
    # Taken around the first value, the mean of equal values is exactly that value.
    first = values[0]
    return first + math.fsum([value - first for value in values]) / len(values)


def variance(values: Sequence[float], centre: float | None = None) -> float:
    # statistics.variance computes with fractions, which is too slow for 10,000 trials.
    centre = mean(values) if centre is None else centre
    return sum([(value - centre) * (value - centre) for value in values]) / (len(values) - 1)


def outlier_distance(values: Collection[float]) -> float:
    """Grubbs's bound around the median, on a robust scale: one outlier cannot hide another."""
    n, centre = len(values), median(values)
    scale = MAD_TO_SD * median(abs(value - centre) for value in values)
    # The median deviation of n values is about as certain as the sd of half as many.
    return scale * t_critical(max(3, n / 2), ALPHA / n)


def summarize(
    values: Sequence[float], *, signed: bool = False, error: SharedError | None = None
) -> Summary:
    """The interval is Student's, of the mean. It stays positive if the quantity does.

    `signed` says that the quantity can be negative although none of these values is.
    """
    n, centre = len(values), mean(values)
    sd = interval = None
    if n > 1:
        sd = math.sqrt(spread := variance(values, centre))
        spread, df = spread / n, n - 1.0
        if error:
            spread, df = combined([(spread, df), (error.standard_error**2, error.df)])
        if math.isfinite(spread):
            half = t_critical(df) * math.sqrt(spread)
            interval = (centre - half, centre + half)
            if interval[0] <= 0 <= min(values) and not signed:
                interval = (_least_mean(values), interval[1])
    return Summary(n, centre, median(values), sd, interval, min(values), max(values))


def _least_mean(values: Sequence[float]) -> float:
    """A lower bound that holds for any distribution of values that cannot be negative.

    The product of the values over their true mean has expectation 1, so by Markov's inequality
    it exceeds 2 / ALPHA at most ALPHA / 2 of the time.
    """
    return geometric_mean(values) * math.pow(ALPHA / 2, 1 / len(values)) if min(values) else 0.0


def combined(terms: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """The sum of independent (variance, degrees of freedom), by Welch and Satterthwaite."""
    total = sum(spread for spread, _ in terms)
    if not 0 < total < math.inf:
        return total, terms[0][1]
    return total, 1 / sum((spread / total) ** 2 / df for spread, df in terms)


def _shared_terms(
    base: SharedError | None, new: SharedError | None, scale: float
) -> list[tuple[float, float]]:
    """What the shared errors add to the variance of `new - scale * base`."""
    if not (base or new):
        return []
    errors = [(error, by) for error, by in ((base, scale), (new, 1.0)) if error]
    if any(math.isinf(error.standard_error) for error, _ in errors):
        return [(math.inf, 1)]
    if base and new and base.source is not None and base.source == new.source:
        return [((new.standard_error - scale * base.standard_error) ** 2, new.df)]
    return [((by * error.standard_error) ** 2, error.df) for error, by in errors]


def difference(
    base: Sequence[float],
    new: Sequence[float],
    *,
    paired: bool = False,
    signed: bool = False,
    errors: tuple[SharedError | None, SharedError | None] = (None, None),
) -> Difference:
    """Welch's t-test, or the paired one, with Fieller's interval for the ratio of the means."""
    base_mean, new_mean = mean(base), mean(new)
    ratio = new_mean / base_mean if base_mean else None
    a12 = vargha_delaney(base, new)
    if min(len(base), len(new)) < 2:
        return Difference(base_mean, new_mean, ratio, None, None, a12)

    # Variances of the means.
    base_var, new_var = variance(base, base_mean) / len(base), variance(new, new_mean) / len(new)
    together = covariance(base, new) / len(base) if paired else 0.0

    def spread_of(scale: float) -> tuple[float, float]:
        """The variance of `new - scale * base`, and its degrees of freedom."""
        own = [(scale * scale * base_var, len(base) - 1), (new_var, len(new) - 1)]
        if paired:
            own = [(max(0.0, own[0][0] + new_var - 2 * scale * together), len(base) - 1)]
        return combined([*own, *_shared_terms(*errors, scale)])

    spread, df = spread_of(1)
    if math.isinf(spread):
        return Difference(base_mean, new_mean, ratio, None, None, a12)
    if spread > 0:
        p = t_two_sided_p((new_mean - base_mean) / math.sqrt(spread), df)
    else:  # Such as GPU memory, which is often the same to the byte in every trial.
        p = 1.0 if new_mean == base_mean else 0.0

    interval = None
    if ratio is not None:
        # Fieller: the ratios r for which `new - r * base` could be zero, in units of the base.
        base_error, new_error = (error.standard_error if error else 0.0 for error in errors)
        one_source = len(_shared_terms(*errors, 1)) == 1
        scale = t_critical(spread_of(ratio)[1]) ** 2 / base_mean / base_mean
        a = 1 - scale * (base_var + base_error**2)
        b = ratio - scale * (together + one_source * base_error * new_error)
        c = ratio * ratio - scale * (new_var + new_error**2)
        if a > 0:
            root = math.sqrt(max(0.0, b * b - a * c))
            interval = ((b - root) / a, (b + root) / a)
            if interval[0] <= 0 <= min(*base, *new) and not signed:
                # At most 1, so that it claims no difference which the test did not find.
                most = base_mean + t_critical(len(base) - 1) * math.sqrt(base_var)
                most += t_critical(errors[0].df) * base_error if errors[0] else 0.0
                interval = (min(1.0, _least_mean(new) / most), interval[1])
    return Difference(base_mean, new_mean, ratio, interval, p, a12)


def geometric_difference(
    base: Sequence[float], new: Sequence[float], *, paired: bool = False
) -> Difference:
    """The same test on logarithms: the means and their ratio are geometric."""
    before, after = ([math.log(value) for value in side] for side in (base, new))
    changes = [[b - a for a, b in zip(before, after)]] if paired else [before, after]
    spread, df = combined([(variance(side) / len(side), len(side) - 1) for side in changes])
    half = t_critical(df) * math.sqrt(spread)
    found = difference(before, after, paired=paired, signed=True)
    base_mean, new_mean = math.exp(found.base_mean), math.exp(found.new_mean)
    ratio = new_mean / base_mean
    interval = (ratio / math.exp(half), ratio * math.exp(half)) if half < WIDEST_LOG else None
    return Difference(base_mean, new_mean, ratio, interval, found.p, found.a12)


def excess_p(base: Sequence[tuple[float, float]], new: Sequence[tuple[float, float]]) -> float:
    """One-sided: whether `new` has more events a try. Each trial is (events, tries).

    Given their total, the events fall on the sides binomially. Where the base's come in bursts,
    they count for less, by Pearson's dispersion. The new side needs an event.
    """
    from scipy.special import betainc

    (before, base_tries), (after, new_tries) = (map(sum, zip(*side)) for side in (base, new))
    share = before / base_tries if before else 0
    pearson = sum((events - share * n) ** 2 / (share * n) for events, n in base if share * n)
    burst = max(1.0, pearson / max(1, len(base) - 1))
    return float(betainc(after / burst, before / burst + 1, new_tries / (base_tries + new_tries)))


def vargha_delaney(base: Sequence[float], new: Sequence[float]) -> float:
    ranked = sorted(base)
    twice_wins = sum(bisect_left(ranked, value) + bisect_right(ranked, value) for value in new)
    return twice_wins / (2 * len(base) * len(new))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction, which holds however the tests depend on each other. None is no test."""
    return grouped_holm(p_values, range(len(p_values)))


def grouped_holm(
    p_values: Sequence[float | None], groups: Sequence[Hashable]
) -> list[float | None]:
    """Simes's correction within each group, and Holm's over the groups.

    Tests that rise and fall together, such as a case's time and energy, then cost about as one.
    """
    members: dict[Hashable, list[tuple[float, int]]] = {}
    for at, (p, group) in enumerate(zip(p_values, groups)):
        if p is not None:
            members.setdefault(group, []).append((p, at))
    families = []
    for tests in members.values():
        within, least = [], 1.0
        for rank, (p, at) in reversed(list(enumerate(sorted(tests), 1))):
            least = min(least, p * len(tests) / rank)
            within.append((least, at))
        families.append(within[::-1])
    corrected: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, family in enumerate(sorted(families)):
        factor = len(families) - rank
        floor = max(floor, factor * family[0][0])
        for p, at in family:
            corrected[at] = min(1.0, max(floor, factor * p))
    return corrected


def significant(p: float | None) -> bool:
    return p is not None and p < ALPHA
