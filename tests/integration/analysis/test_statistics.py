"""Our statistics, held equal to scipy.stats."""

import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rigbench.analysis.statistics import SharedError, difference, grouped_holm, holm, summarize

quick = settings(derandomize=True, max_examples=60, deadline=None)
series = st.lists(
    st.integers(1_000, 9_000).map(lambda n: n / 7), min_size=3, max_size=25, unique=True
)


@quick
@given(series)
def test_a_summary_equals_scipys(values):
    ours = summarize(values)
    theirs = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert summarize(values, signed=True).ci95 == pytest.approx(tuple(theirs))
    assert ours.ci95[1] == pytest.approx(theirs.high)
    assert ours.ci95[0] == pytest.approx(theirs.low) or theirs.low <= 0
    assert (ours.mean, ours.sd) == pytest.approx((stats.tmean(values), stats.tstd(values)))
    assert ours.median == pytest.approx(stats.scoreatpercentile(values, 50))


@quick
@given(series, series)
def test_the_test_is_welchs_and_a12_is_mann_whitneys_u(base, new):
    ours = difference(base, new)
    assert ours.p == pytest.approx(stats.ttest_ind(new, base, equal_var=False).pvalue)
    assert ours.a12 == pytest.approx(stats.mannwhitneyu(new, base).statistic / len(base) / len(new))


@pytest.mark.parametrize("seed", range(5))
def test_the_paired_test_equals_scipys_and_its_interval_ends_where_p_is_five_percent(seed):
    generator = random.Random(seed)
    base = [generator.gauss(10, 1) for _ in range(8)]
    new = [value * generator.gauss(1.05, 0.02) for value in base]
    ours = difference(base, new, paired=True)
    assert ours.p == pytest.approx(stats.ttest_rel(new, base).pvalue)
    for end in ours.ci95:
        assert stats.ttest_rel(new, [end * value for value in base]).pvalue == pytest.approx(0.05)


@quick
@given(series, series)
def test_reversing_a_difference_equals_computing_it_the_other_way(base, new):
    turned, direct = difference(base, new).reversed(), difference(new, base)
    assert (turned.ratio, turned.p, turned.a12) == pytest.approx(
        (direct.ratio, direct.p, direct.a12)
    )
    if turned.ci95 and direct.ci95:
        assert turned.ci95 == pytest.approx(direct.ci95)


@pytest.mark.parametrize(("n", "m", "noise"), [(10, 10, 0.02), (5, 12, 0.1), (20, 4, 0.2)])
def test_the_ratios_interval_holds_the_truth_95_times_in_100(n, m, noise):
    generator = random.Random(1)
    covered = 0
    for _ in range(3_000):
        base = [generator.gauss(10, 10 * noise) for _ in range(n)]
        new = [generator.gauss(15, 30 * noise) for _ in range(m)]
        low, high = difference(base, new).ci95
        covered += low <= 1.5 <= high
    assert 0.935 <= covered / 3_000 <= 0.965


amounts = st.lists(st.floats(1e-3, 1e4), min_size=2, max_size=6)


@quick
@given(amounts, amounts)
def test_no_interval_of_positive_amounts_or_of_their_ratio_reaches_zero(base, new):
    summary = summarize(new)
    assert 0 < summary.ci95[0] <= summary.mean <= summary.ci95[1]
    for found in (difference(base, new), difference(base, new).reversed()):
        if found.ci95:
            assert 0 < found.ci95[0] <= found.ratio * (1 + 1e-9)


@pytest.mark.parametrize("n", [2, 3, 5])
def test_intervals_that_are_kept_positive_still_hold_the_truth(n):
    generator = random.Random(2)
    means = ratios = 0
    for _ in range(2_000):
        base = [generator.gauss(10, 0.1) for _ in range(n)]
        new = [generator.gammavariate(6, 2.5) for _ in range(n)]
        (low, high), (least, most) = summarize(new).ci95, difference(base, new).ci95
        means += low <= 15 <= high
        ratios += least <= 1.5 <= most
    assert 0.925 <= means / 2_000 <= 0.975
    assert 0.925 <= ratios / 2_000 <= 0.975


def test_a_signed_quantity_may_span_zero():
    assert summarize([1.0, 9.0], signed=True).ci95[0] < 0
    assert summarize([-1.0, 9.0]).ci95[0] < 0
    assert summarize([0.0, 9.0]).ci95[0] == 0


@pytest.mark.parametrize("one_reading", [True, False])
def test_an_error_that_the_trials_share_is_carried_however_many_they_are(one_reading):
    generator = random.Random(3)

    def idle(source):
        watts = [generator.gauss(0, 1) for _ in range(8)]
        return sum(watts) / 8, math.sqrt(stats.tvar(watts) / 8), source

    def side(seconds, reading):
        off, error, source = reading
        net = [generator.gauss(20 - off * seconds, 0.5) for _ in range(30)]
        return net, SharedError(error * seconds, 7, source)

    means = ratios = alarms = 0
    for _ in range(600):
        first = idle("first")
        base, base_error = side(4, first)
        new, new_error = side(6, first if one_reading else idle("second"))
        low, high = summarize(new, signed=True, error=new_error).ci95
        found = difference(base, new, signed=True, errors=(base_error, new_error))
        means += low <= 20 <= high
        ratios += found.ci95[0] <= 1 <= found.ci95[1]
        alarms += found.p < 0.05
    assert 0.92 <= means / 600 <= 0.98
    assert 0.92 <= ratios / 600 <= 0.98
    assert 0.02 <= alarms / 600 <= 0.08


def test_an_unknown_shared_error_leaves_no_interval_and_no_test():
    unknown = SharedError(math.inf, 1)
    assert summarize([1.0, 2.0], error=unknown).ci95 is None
    found = difference([1.0, 1.1], [2.0, 2.1], errors=(unknown, None))
    assert (found.ci95, found.p) == (None, None)


def test_one_value_has_no_spread_interval_or_test():
    assert (summarize([2.0]).sd, summarize([2.0]).ci95) == (None, None)
    found = difference([2.0], [3.0, 5.0])
    assert (found.ratio, found.ci95, found.p) == (2.0, None, None)


def test_constant_series_differ_certainly_or_not_at_all():
    assert difference([0.1] * 3, [0.1] * 7).p == 1
    found = difference([2.0] * 3, [3.0] * 3)
    assert (found.p, found.ci95) == (0, (1.5, 1.5))


def test_a_base_that_may_be_zero_bounds_no_ratio():
    assert difference([-1.0, 0.5, 1.0], [5.0, 6.0, 7.0]).ci95 is None
    assert difference([0.0, 0.0], [5.0, 6.0]).ratio is None


def test_holm_on_a_worked_example():
    assert holm([0.01, None, 0.04, 0.03, 0.005]) == pytest.approx([0.03, None, 0.06, 0.06, 0.02])


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_holm_is_the_closure_of_bonferronis_test(ps):
    subsets = [s for n in range(len(ps)) for s in itertools.combinations(range(len(ps)), n + 1)]
    closure = [
        max(min(1, len(s) * min(ps[i] for i in s)) for s in subsets if at in s)
        for at in range(len(ps))
    ]
    assert holm(ps) == pytest.approx(closure)


@quick
@given(st.lists(st.floats(0, 1), min_size=1, max_size=6))
def test_groups_are_corrected_by_simes_within_and_by_holm_between(ps):
    assert grouped_holm(ps, range(len(ps))) == pytest.approx(holm(ps))
    assert grouped_holm(ps, [0] * len(ps)) == pytest.approx(stats.false_discovery_control(ps))
    assert grouped_holm(ps * 4, [*range(len(ps))] * 4) == pytest.approx(holm(ps) * 4)


@pytest.mark.parametrize(
    ("shift", "effect"), [(0, "negligible"), (7, "small"), (-16, "medium"), (30, "large")]
)
def test_effect_sizes_have_vargha_and_delaneys_names(shift, effect):
    assert difference(range(100, 200), range(100 + shift, 200 + shift)).effect == effect
