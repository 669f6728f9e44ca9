import pytest

from rigbench.analysis.irregularities import irregularities
from tests.support.runs import noisy


def kinds(values):
    return [sign.kind for sign in irregularities(values)]


def test_the_published_series_has_two_humps_and_drifts():
    assert kinds([336, 216, 217, 205, 66, 20, 19, 19, 19, 19]) == ["two_humps", "drift"]


def test_alternating_humps_are_no_drift():
    (sign,) = irregularities([v for pair in zip(noisy(10, 5), noisy(14, 5)) for v in pair])
    assert sign.kind == "two_humps"
    assert sign.values == pytest.approx((10, 14), rel=0.03)


def test_a_host_that_heats_up_drifts():
    assert kinds([value * (1 + 0.015 * at) for at, value in enumerate(noisy(10, 10, 0.01))]) == [
        "drift"
    ]


@pytest.mark.parametrize("n", [4, 5, 10, 100])
def test_an_outlier_is_named(n):
    values = noisy(10, n)
    values[1] = 16
    (sign,) = irregularities(values)
    assert (sign.kind, sign.values) == ("outliers", (16,))


def test_three_scattered_trials_are_noisy():
    assert kinds([10, 14, 8]) == ["noisy"]


@pytest.mark.parametrize("n", [3, 5, 10, 30, 100])
def test_steady_series_are_seldom_flagged(n):
    assert sum(bool(kinds(noisy(10, n, 0.02, seed))) for seed in range(500)) <= 5


@pytest.mark.parametrize(
    "values", [[], [1.0], [2.0] * 9, [0.0, 0.0, 1.0, 0.0], [5, 5, 5, 5, 5.001]]
)
def test_degenerate_series_are_quiet(values):
    assert kinds(values) == []
