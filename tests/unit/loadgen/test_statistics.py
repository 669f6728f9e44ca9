"""Arrivals and percentiles."""

import random
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from scipy import stats

from rigbench.loadgen.distribution import Distribution, Histogram
from rigbench.loadgen.traffic import arrivals


def filled(kind, values):
    distribution = kind("requests")
    for value in values:
        distribution.add(value)
    return distribution


def test_arrivals_have_the_exact_rate_and_exponential_gaps():
    times = list(arrivals(5000, random.Random(1)))
    assert len(times) == 5000 and times[0] >= 0 and times[-1] < 1
    gaps = [5000 * (later - time) for time, later in pairwise(times)]
    assert min(gaps) >= 0 and stats.kstest(gaps, "expon").pvalue > 0.05
    assert stats.kstest(times, "uniform").pvalue > 0.05


@pytest.mark.parametrize(("name", "fewest"), [("mean", 1), ("p50", 5), ("p95", 59), ("p99", 299)])
def test_a_statistic_of_too_few_values_is_a_reason(name, fewest):
    assert filled(Distribution, [1.0] * fewest).statistic(name) == 1
    reason = filled(Distribution, [1.0] * (fewest - 1)).statistic(name)
    assert f"needs {fewest} or more requests, and the window had {fewest - 1}" in reason.text


@pytest.mark.parametrize("seed", range(5))
def test_percentiles_agree_with_numpy(seed):
    values = np.random.default_rng(seed).lognormal(-4, 1 + seed / 2, 1000)
    exact, binned = filled(Distribution, values), filled(Histogram, values)
    assert binned.statistic("mean") == pytest.approx(values.mean())
    for percent in (50, 95, 99):
        assert exact.statistic(f"p{percent}") == pytest.approx(np.percentile(values, percent))
        rank = np.percentile(values, percent, method="inverted_cdf")
        assert binned.statistic(f"p{percent}") == pytest.approx(rank, rel=0.001)


def test_the_gaps_of_many_tokens_take_no_more_memory():
    generator, gaps = random.Random(1), Histogram("gaps")
    for _ in range(20_000):
        gaps.add(generator.uniform(0.015, 0.025))
    tracemalloc.start()
    for _ in range(20_000):
        gaps.add(generator.uniform(0.015, 0.025))
    grown_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert grown_bytes < 20_000
