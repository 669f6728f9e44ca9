"""An outlier hides no regression, and makes none."""

import pytest

from tests.support.gate import compare, invoke
from tests.support.runs import noisy

LIMIT = ("--fail-above", "5")


def judged(base, new, before, after, *options):
    base.series("w", before)
    new.series("w", after)
    code, checks = compare(base, new, *LIMIT, *options)
    return code, checks["w", "wall_s"]


def test_the_verdict_says_what_it_left_out_and_the_means_stay_those_of_all_trials(base, new):
    code, check = judged(base, new, [10] * 5, [20, 20, 20, 20, 60])
    assert (code, check["verdict"], check["significant"]) == (1, "regressed", True)
    assert (check["new"], check["change_percent"]) == ({"n": 5, "mean": 28}, 180)
    assert check["ratio"] == 2.8
    assert check["judged"] == {
        "base": {"n": 5, "mean": 10},
        "new": {"n": 4, "mean": 20},
        "change_percent": 100,
        "ci95_percent": [100, 100],
        "paired": False,
        "outliers_left_out": True,
        "geometric": False,
    }
    assert "leaves out 1 trial because of outliers; with all, it is +180%" in check["message"]
    assert "5/4*" in invoke(base, new, *LIMIT).output


def test_a_long_tail_hides_no_regression(base, new):
    code, check = judged(base, new, [10] * 5, [20, 30, 45, 70, 200])
    assert (code, check["verdict"], check["new"]["mean"]) == (1, "regressed", 73)
    assert check["judged"]["new"] == {"n": 5, "mean": pytest.approx(378e6**0.2)}
    # As scipy.stats.ttest_1samp gives them for the logarithms of 2, 3, 4.5, 7 and 20.
    assert check["judged"]["ci95_percent"] == pytest.approx([72.89, 1460.4], rel=1e-3)
    assert (check["judged"]["geometric"], check["judged"]["outliers_left_out"]) == (True, False)
    assert "geometric means" in check["message"]


def test_a_quick_trial_that_is_still_slower_than_the_base_hides_nothing(base, new):
    for case in range(19):
        base.series(f"other{case}", noisy(10, 5, seed=case))
        new.series(f"other{case}", noisy(10, 5, seed=-case))
    code, check = judged(base, new, noisy(10, 5), [*noisy(20, 4), 12.5])
    assert (code, check["verdict"], check["judged"]["new"]["n"]) == (1, "regressed", 4)


@pytest.mark.parametrize("wall", [0, -1])
def test_a_time_that_cannot_be_is_no_improvement(base, new, wall):
    code, check = judged(base, new, noisy(10, 5), [*noisy(10, 4), wall])
    assert (code, check["verdict"]) == (1, "broken")


def test_a_regression_that_all_the_trials_prove_is_told_by_all(base, new):
    code, check = judged(base, new, noisy(10), [*noisy(20, 9), 30])
    assert (code, check["judged"]["outliers_left_out"]) == (1, False)


def test_an_outlier_does_not_lift_a_small_change_over_the_limit(base, new):
    code, check = judged(base, new, noisy(10, noise=0.002), [*noisy(10.3, 9, 0.002), 20])
    assert (code, check["verdict"]) == (0, "inconclusive")


@pytest.mark.parametrize("outlier", [60, 1])
def test_an_outlier_in_the_base_hides_nothing(base, new, outlier):
    code, check = judged(base, new, [*noisy(10, 4), outlier], noisy(12, 5))
    assert (code, check["judged"]["base"]["n"]) == (1, 4)


@pytest.mark.parametrize(("n", "verdict"), [(10, "inconclusive"), (30, "regressed")])
def test_a_regression_in_three_trials_of_ten_is_never_unchanged(base, new, n, verdict):
    after = [wall * (3 if at % 10 < 3 else 1) for at, wall in enumerate(noisy(10, n, seed=1))]
    check = judged(base, new, noisy(10, n), after)[1]
    assert (check["verdict"], check["judged"]["outliers_left_out"]) == (verdict, False)


def test_two_humps_in_other_shares_prove_nothing(base, new):
    before, after = noisy(10, 7) + noisy(15, 3), noisy(10, 3, seed=1) + noisy(15, 7, seed=1)
    assert judged(base, new, before, after)[1]["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    ("before", "after", "limit"),
    [
        ([-10] * 5, [-20, -20, -20, -20, -90], "-5"),
        ([0] * 5, [2, 2, 2, 2, 50], "+5"),
        ([-1] * 5, [1, 1, 1, 1, 40], "+5"),
        ([100, 100, 100, 100, 0], [50] * 5, "-5"),
    ],
)
def test_zero_and_negative_values_are_judged_alike(base, new, before, after, limit):
    for run, values in ((base, before), (new, after)):
        for at, value in enumerate(values, 1):
            run.trial("w", 1, repetition=at, reported={"reward": value})
    assert compare(base, new, "--metric", f"reward={limit}")[1]["w", "reward"]["fails"]
