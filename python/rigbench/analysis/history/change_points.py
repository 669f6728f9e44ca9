"""Where a series of values, one for each run, moved to a new level and stayed there.

A segmentation that outliers cannot pull proposes too many places. Those are kept that pay a
penalty in a model of levels with autocorrelated noise. docs/history.md has the measured errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEAST_RUNS = 3  # At a level, for it to be a lasting one.
_OUTLIER_SDS = 3.5
_PROPOSAL_PENALTY = 4.0  # Penalties are in units of log likelihood.
_PENALTY = 2.5  # For each change, on top of ln n.
_CORRELATIONS = np.linspace(0, 0.7, 8)  # A higher one would explain a drift away.
_CORRELATION_PRIOR = 2.0  # Keeps a short series from passing its one step off as correlation.
_CHANCE_OF_OUTLIERS = 0.002  # That a series has enough of them in a row to pass for a level.
_PLAUSIBLE = 3.0  # A place that fits worse than the best by less than this may be the true one.
_DRIFT_ALLOWANCE = 4.0  # In variances: how much better each further step fits a line by chance.
_SLOPE_ERRORS = 8  # How many standard errors a slope needs to be a drift.
_REACH = 30  # How far from its proposed place a change is looked for.
_SLACK = 40  # Times (noise / step)², the runs by which a place is rarely off.


@dataclass(frozen=True)
class ChangePoint:
    at: int  # The index of the first value after it.
    earliest: int  # The range in which `at` may truly lie.
    latest: int
    before: float
    after: float
    gradual: bool  # A slope fits better than steps, so no one run is the cause.
    slack: int  # How far `at` is off in the worst of many series that all moved at one run.
    margin: float  # By how much its gain in log likelihood exceeds the penalty for a change.

    @property
    def rose(self) -> bool:
        return self.after > self.before

    @property
    def share(self) -> float | None:
        """None from a level of zero."""
        share = (self.after - self.before) / abs(self.before) if self.before else math.inf
        return share if math.isfinite(share) else None


@dataclass(frozen=True)
class Level:
    start: int
    end: int  # Exclusive.
    value: float


@dataclass(frozen=True)
class Segmentation:
    levels: list[Level]
    changes: list[ChangePoint]


def segment(values: Sequence[float], least: float) -> Segmentation:
    """`least` is the smallest change that counts, as a share of the level before it."""
    raw = np.asarray(values, dtype=float)
    if len(raw) < 2 * LEAST_RUNS or raw.min() == raw.max():
        return Segmentation([Level(0, len(raw), float(np.median(raw)))] if len(raw) else [], [])
    # Noise grows with the level. Either way, a difference of 0.01 in `y` is about 1%.
    y = np.log(raw) if raw.min() > 0 else raw / np.median(np.abs(raw[raw != 0]))
    y = y - np.median(y)
    floor = max(least / 10, 1e-9)  # Equal values must not make every difference certain.
    sd = max(_noise(y), floor)

    places, residuals = _propose(y / sd, LEAST_RUNS)
    if (shortest := _shortest_level(residuals)) > LEAST_RUNS:
        places, residuals = _propose(y / sd, shortest)
    kept = np.flatnonzero(np.abs(residuals) < _OUTLIER_SDS)
    places, correlation = _confirm(y, kept, places, shortest, floor)
    # A smooth drift has no jump, so it passes for correlated noise within one level.
    parts = (_within(kept, *ends) for ends in pairwise([0, *places, len(y)]))
    middles = [int(part[len(part) // 2]) for part in parts if _has_slope(y, part, floor)]
    places = sorted([*places, *middles])

    def level(start: int, end: int) -> float:
        own = raw[_within(kept, start, end)]
        return float(own[0] + np.mean(own - own[0]))

    places = _large_enough(places, len(raw), level, least)
    # A new level must not borrow older values to seem long enough.
    while places and _likeliest(y / sd, kept, [0, *places, len(y)][-3:]) > len(y) - LEAST_RUNS:
        places = _large_enough(places[:-1], len(raw), level, least)
    ranges = []
    for number in range(len(places)):
        around = [0, *places, len(raw)][number : number + 3]
        places[number], *plausible = _place(y / sd, kept, around, correlation)
        ranges.append(plausible)
    edges = [0, *places, len(raw)]
    levels = [Level(start, end, level(start, end)) for start, end in pairwise(edges)]

    def cost(edges: list[int]) -> float:
        return _fit(y[kept], kept.searchsorted(edges), floor)[0]

    changes = []
    for first, last, gradual in _stretches(y / sd, kept, levels):
        earliest, latest = ranges[first][0], ranges[last][1]
        if gradual:
            earliest, latest = edges[first] + 1, edges[last + 2] - 1
        before, after = levels[first].value, levels[last + 1].value
        at = places[(first + last) // 2]
        step = np.median(y[at : edges[last + 2]]) - np.median(y[edges[first] : at])
        # An outlier just before a step looks like its first run.
        slack = round(_SLACK / max((step / sd) ** 2, _SLACK / 8)) + (len(kept) < len(y))
        gain = cost(edges[: first + 1] + edges[last + 2 :]) - cost(edges)
        margin = max(gain - (last + 1 - first) * _penalty(y), 0)
        if gradual and _has_slope(y, _within(kept, edges[first], edges[last + 2]), floor):
            margin = math.inf
        if _size(before, after) >= least:  # Moving a place has moved the levels, too.
            changes.append(ChangePoint(at, earliest, latest, before, after, gradual, slack, margin))
    return Segmentation(levels, changes)


def _within(kept: NDArray[np.intp], start: int, end: int) -> NDArray[np.intp]:
    return kept[kept.searchsorted(start) : kept.searchsorted(end)]


def _noise(y: Floats) -> float:
    """From the smaller differences of near values, which steps and outliers leave alone."""
    # Neighbours alone would understate correlated noise.
    lags = (1, 2, 3) if len(y) >= 30 else (1,)
    gaps = np.sort(np.abs(np.concatenate([y[lag:] - y[:-lag] for lag in lags])))
    smaller = gaps[: int(0.8 * len(gaps))]
    return math.sqrt(np.mean(smaller**2)) / 0.936  # What that gives for normal noise of sd 1.


def _misfit(z: Floats) -> Floats:
    """Nearly the same for every outlier; the slight slope gives one to the nearer level."""
    return np.minimum(z**2, _OUTLIER_SDS**2) / 2 + 0.01 * np.log1p(np.abs(z))


def _propose(z: Floats, shortest: int) -> tuple[list[int], Floats]:
    """The best places and the residuals, by dynamic programming over a grid of levels."""
    grid = np.unique(np.round(z * 4) / 4)
    total = np.vstack([np.zeros(len(grid)), np.cumsum(_misfit(z[:, None] - grid), axis=0)])
    best = np.full(len(z) + 1, np.inf)
    best[0] = 0
    opening, start = np.full(len(grid), np.inf), np.zeros(len(grid), dtype=int)
    last_level = {}
    for end in range(min(shortest, len(z)), len(z) + 1):
        newest = max(end - shortest, 0)
        fresh = best[newest] + _PROPOSAL_PENALTY - total[newest]
        start[fresh < opening] = newest
        np.minimum(opening, fresh, out=opening)
        costs = opening + total[end]
        chosen = costs.argmin()
        best[end], last_level[end] = costs[chosen], (int(start[chosen]), grid[chosen])
    places, residuals, end = [], z.copy(), len(z)
    while end:
        begin, value = last_level[end]
        residuals[begin:end] -= value
        places.append(end := begin)
    return places[-2::-1], residuals


def _shortest_level(residuals: Floats) -> int:
    """Where outliers to one side are common, a few in a row are no level."""
    most = max(np.sum(residuals >= _OUTLIER_SDS), np.sum(residuals <= -_OUTLIER_SDS))
    if most < 2:
        return LEAST_RUNS
    rate = min(most / len(residuals), 0.5)
    return max(LEAST_RUNS, math.ceil(math.log(_CHANCE_OF_OUTLIERS / len(residuals), rate)))


def _penalty(y: Floats) -> float:
    return math.log(len(y)) + _PENALTY


def _confirm(
    y: Floats, kept: NDArray[np.intp], proposed: list[int], shortest: int, floor: float
) -> tuple[list[int], float]:
    """Drops the weakest place in turn. Gives the best set on the way, and its correlation."""
    penalty, places = _penalty(y), list(proposed)
    best: tuple[float, list[int], float] = (math.inf, [], 0.0)
    while True:
        edges = kept.searchsorted([0, *places, len(y)])
        sizes = np.diff(edges)
        if places and sizes.min() < shortest:
            # Too few values are left without its outliers, so it joins the nearer neighbour.
            short = int(sizes.argmin())
            medians = [np.median(part) for part in np.split(y, places)]
            sides = [side for side in (short - 1, short) if 0 <= side < len(places)]
            del places[min(sides, key=lambda side: abs(medians[side + 1] - medians[side]))]
            continue
        cost, correlation, strengths = _fit(y[kept], edges, floor)
        best = min(best, (cost + penalty * len(places), list(places), correlation))
        if not places:
            return best[1], best[2]
        del places[int(strengths.argmin())]


def _fit(y: Floats, edges: NDArray[np.intp], floor: float) -> tuple[float, float, Floats]:
    """Generalised least squares of levels in AR(1) noise, at the likeliest correlation.

    Gives minus the log likelihood, that correlation, and what each step takes off the squares.
    """
    rho, count = _CORRELATIONS[:, None], len(edges) - 1
    # The inverse of the noise's covariance is tridiagonal, and so are the normal equations.
    diagonal = np.ones((len(rho), len(y)))
    diagonal[:, 1:-1] += rho**2
    weighted = diagonal * y
    weighted[:, 1:] -= rho * y[:-1]
    weighted[:, :-1] -= rho * y[1:]
    own = np.add.reduceat(diagonal, edges[:-1], axis=1) - 2 * rho * (np.diff(edges) - 1)
    beside = np.eye(count, k=1) + np.eye(count, k=-1)
    inverse = np.linalg.inv(own[:, :, None] * np.eye(count) - rho[:, :, None] * beside)
    sums = np.add.reduceat(weighted, edges[:-1], axis=1)
    levels = np.einsum("rij,rj->ri", inverse, sums)
    squares = np.maximum(weighted @ y - np.sum(levels * sums, axis=1), 0) + len(y) * floor**2
    costs = (len(y) * np.log(squares) - np.log1p(-(_CORRELATIONS**2))) / 2
    costs += _CORRELATION_PRIOR * _CORRELATIONS
    at = int(costs.argmin())
    variances = np.diag(inverse[at])
    of_steps = variances[1:] + variances[:-1] - 2 * np.diag(inverse[at], 1)
    return float(costs[at]), float(_CORRELATIONS[at]), np.diff(levels[at]) ** 2 / of_steps


def _has_slope(y: Floats, own: NDArray[np.intp], floor: float) -> bool:
    if len(own) < 4 * LEAST_RUNS:
        return False
    x = own - own.mean()
    slope = x @ y[own] / (x @ x)
    rest = y[own] - y[own].mean() - slope * x
    squares = rest @ rest + len(own) * floor**2
    rho = max(rest[1:] @ rest[:-1] / squares, 0)
    variance = squares / (len(own) - 2) / (x @ x) * (1 + rho) / (1 - rho)
    return bool(slope**2 > _SLOPE_ERRORS**2 * variance)


def _size(before: float, after: float) -> float:
    """Rounded, so that 100 to 103 is 3%. Equal levels are below any least size."""
    return round(abs(after - before) / (abs(before) or math.ulp(0)), 12) or -1


def _large_enough(
    places: list[int], length: int, level: Callable[[int, int], float], least: float
) -> list[int]:
    """The smallest goes first, so that small steps in one direction add up to one that counts."""
    places = list(places)
    while places:
        levels = [level(start, end) for start, end in pairwise([0, *places, length])]
        sizes = [_size(*pair) for pair in pairwise(levels)]
        if min(sizes) >= least:
            break
        del places[sizes.index(min(sizes))]
    return places


def _costs_of_places(
    z: Floats, kept: NDArray[np.intp], edges: Sequence[int]
) -> tuple[NDArray[np.intp], Floats]:
    """Other places for the middle of three edges, and the misfit of the two levels at each."""
    start, at, end = edges
    own = _within(kept, start, end)
    places = np.arange(max(own[0] + 1, at - _REACH), min(own[-1], at + _REACH) + 1)
    counts, sums = own.searchsorted(places), np.cumsum(z[own])
    before = sums[counts - 1] / counts
    after = (sums[-1] - sums[counts - 1]) / (len(own) - counts)
    fitted = np.where(np.arange(start, end) < places[:, None], before[:, None], after[:, None])
    return places, _misfit(z[start:end] - fitted).sum(axis=1)


def _likeliest(z: Floats, kept: NDArray[np.intp], edges: Sequence[int]) -> int:
    places, costs = _costs_of_places(z, kept, edges)
    return int(places[costs.argmin()])


def _place(
    z: Floats, kept: NDArray[np.intp], edges: Sequence[int], correlation: float
) -> tuple[int, int, int]:
    """The best place that leaves both levels long enough, and the first and last plausible."""
    places, costs = _costs_of_places(z, kept, edges)
    own = _within(kept, edges[0], edges[2])
    allowed = (places > own[LEAST_RUNS - 1]) & (places <= own[-LEAST_RUNS])
    plausible = places[costs <= costs[allowed].min() + _PLAUSIBLE * (1 + correlation)]
    return int(places[allowed][costs[allowed].argmin()]), int(plausible[0]), int(plausible[-1])


def _stretches(
    z: Floats, kept: NDArray[np.intp], levels: list[Level]
) -> Iterator[tuple[int, int, bool]]:
    """The first and last step of each change, and whether one slope fits those steps better."""

    def is_slope(some: list[Level]) -> bool:
        parts = [_within(kept, level.start, level.end) for level in some]
        of_steps = sum(len(part) * np.var(z[part]) for part in parts)
        x = np.concatenate(parts)
        of_line = np.sum((z[x] - np.polyval(np.polyfit(x, z[x], 1), x)) ** 2)
        return bool(of_line < of_steps + _DRIFT_ALLOWANCE * (len(some) - 2))

    rises = [after.value > before.value for before, after in pairwise(levels)]
    first = 0
    while first < len(rises):
        end = next((at for at in range(first, len(rises)) if rises[at] != rises[first]), len(rises))
        slopes = (at for at in reversed(range(first, end)) if is_slope(levels[first : at + 2]))
        last = next(slopes, None)
        yield first, first if last is None else last, last is not None
        first = (first if last is None else last) + 1
