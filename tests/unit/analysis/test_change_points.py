import numpy as np
import pytest

from rigbench.analysis.history.change_points import segment
from tests.support import step_series
from tests.support.nightly import levels
from tests.support.step_series import Shape, alarm_nights


def changes(values, least=0.03):
    return segment(values, least).changes


def places(values, least=0.03):
    return [change.at for change in changes(values, least)]


def test_seeded_steps_are_found_and_flat_series_left_alone():
    assert step_series.scores(places, 11, 50, Shape())[2] >= 0.93
    assert max(step_series.false_alarms(places, 12, 60, Shape())) <= 0.05


def test_the_marks_of_the_public_series():
    if not step_series.RECORDINGS.is_dir():
        pytest.skip("needs the recordings of real benchmark series")
    # The others are a lone outlier, three changes under 2%, and one close to the least size.
    assert step_series.on_recordings(places) == (11, 16, 20)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], []),
        ([1, 1, 2, 2, 2], []),
        ([5] * 20, []),
        ([0] * 20, []),
        ([5] * 3 + [6] * 3, [3]),
        ([100] * 10 + [102] * 10, []),
        ([0] * 10 + [4] * 10, [10]),
        ([4] * 10 + [0] * 10, [10]),
        ([-5] * 10 + [5] * 10, [10]),
        ([1e-50] * 5 + [1e50] * 5, [5]),
        (levels((10, 20), (20, 1)), []),
        (levels((10, 20), (20, 2)), []),
        (levels((10, 20), (20, 3)), [20]),
        (levels((20, 1), (10, 20)), []),
        (levels((10, 20), (900, 1), (10, 20)), []),
        (levels((10, 20), (20, 1), (11, 20)), [20]),
        (levels((10, 200), (11, 5), (10, 200)), [200, 205]),
        (levels((10, 10), (11, 4), (12, 10)), [10, 14]),
    ],
)
def test_places(values, expected):
    assert places(values) == expected


def test_a_clear_step_is_put_on_its_run_and_a_faint_one_in_a_range():
    for seed in range(20):
        (clear,) = changes(levels((10, 30), (11, 30), noise=0.01, seed=seed))
        assert (clear.earliest, clear.at, clear.latest, clear.gradual) == (30, 30, 30, False)
        assert clear.share == pytest.approx(0.1, abs=0.01)
    faint = [
        one for s in range(40) for one in changes(levels((10, 30), (10.5, 30), noise=0.02, seed=s))
    ]
    assert sum(one.earliest <= 30 <= one.latest for one in faint) >= 0.95 * len(faint) > 30
    assert sum(one.earliest < one.latest for one in faint) > 20


def test_the_share_has_the_sign_of_the_move_and_none_from_zero():
    assert changes([-10] * 5 + [-9] * 5)[0].share == pytest.approx(0.1)
    assert changes([0] * 5 + [1] * 5)[0].share is None


@pytest.mark.parametrize("share", [0.05, 0.15, 0.3, 0.5])
def test_a_coarse_clock_that_flips_between_two_values_shows_no_change(share):
    generator = np.random.default_rng(1)
    assert sum(bool(places(10.0 + (generator.random(100) < share))) for _ in range(30)) <= 2


@pytest.mark.parametrize("noise", [0, 0.005, 0.02])
def test_a_drift_is_called_gradual(noise):
    values = np.linspace(10, 12, 100) * levels((1, 100), noise=noise)
    (drift,) = changes(values)
    assert drift.gradual
    assert 0.1 < drift.share <= 0.2


@pytest.mark.parametrize(("runs", "total"), [(16, 0.15), (30, 0.08), (200, 0.08)])
def test_a_smooth_drift_is_not_taken_for_correlated_noise(runs, total):
    (drift,) = changes(np.linspace(1, 1 + total, runs) * levels((1, runs), noise=0.002))
    assert drift.gradual
    assert drift.rose


def test_many_cases_need_more_evidence_but_a_clear_step_waits_no_longer():
    faint = levels((10, 10), (10.5, 25), noise=0.015, seed=5)
    (alone,), (among_many,) = (alarm_nights(faint, 11, cases) for cases in (1, 40))
    assert alone < among_many
    assert alarm_nights(levels((10, 10), (11, 6)), 11, 40) == [13]


def test_a_false_alarm_does_not_silence_the_regression_that_follows():
    values = levels((10, 25), (10.6, 4), (10, 2), (11, 10), noise=0.02, seed=0)
    assert alarm_nights(values, 26) == [28, 34]


def test_a_drift_that_goes_on_raises_an_alarm_whenever_it_has_doubled():
    assert alarm_nights(np.linspace(10, 11.5, 30) * levels((1, 30)), 6) == [12, 24]


def test_each_step_is_new_once_even_where_detection_comes_and_goes():
    assert alarm_nights(levels((10, 30), (11, 4), (12, 6)), 31) == [33, 37]
    flickered = 0
    for seed in range(5):
        values = levels((10, 30), (10.32, 20), noise=0.012, seed=seed)
        seen = [bool(changes(values[:length])) for length in range(31, 51)]
        flickered += seen != sorted(seen)
        assert len(alarm_nights(values, 31)) == any(seen)
    assert flickered
