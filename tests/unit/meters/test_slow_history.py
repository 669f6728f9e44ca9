"""A slow meter's period and energy, on a simulated clock and against a known load."""

import random

import pytest

from rigbench.meters.held import span_energy_j
from rigbench.meters.slow_history import History
from rigbench.model.reason import Reason

IDLE_W, BUSY_W = 100, 400
SEEDS = range(40)


def energy(load, start, end):
    """`load` is a list of (since, watts)."""
    ends = [since for since, _ in load[1:]] + [end]
    return sum(
        watts * max(min(until, end) - max(since, start), 0)
        for (since, watts), until in zip(load, ends)
    )


def observed(
    load, edges, seed, *, period=1.0, mean=1.0, declared=None, noise=0, delay=0, poll=0.25
):
    """The history of a meter whose refreshes and polls fall at random against the load."""
    chance = random.Random(seed)
    offset, now = chance.uniform(0, period), edges[0] - 2 * period - chance.uniform(0, poll)
    # Without noise or means, readings cannot show the period, and a user would have to give it.
    history = History(now, 1.0 if noise or mean else period, declared, poll)
    history.edges.extend(edges)
    while now < edges[-1] + 3.5 * period + mean:
        count = (now - offset) // period
        at, width = offset + count * period - delay, max(mean, 1e-6)
        jitter = random.Random(f"{seed} {count}").uniform(-noise, noise)
        history.add(now, round(energy(load, at - width, at) / width + jitter, 1))
        now += poll + chance.uniform(0, 0.004)
    return history


def error(history, load, begin, end, closed=None):
    lag = history.timing(closed or end).lag
    return span_energy_j(history.readings, begin, end, lag) / energy(load, begin, end) - 1


def busy(start, end):
    return [(-1e3, IDLE_W), (start, BUSY_W), (end, IDLE_W)]


@pytest.mark.parametrize("noise", [0, 3])
@pytest.mark.parametrize(
    "meter",
    [
        {"mean": 0},
        {"mean": 0.5, "declared": 0.5},
        {"mean": 1},
        {"mean": 1, "poll": 1.0},
        {"mean": 1, "declared": 1},
        {"mean": 0, "declared": 1},
        {"mean": 3, "declared": 3},
        {"period": 0.2, "mean": 0.2, "poll": 1.0},
        {"period": 10, "mean": 10},
        {"period": 10, "mean": 0},
    ],
    ids=str,
)
def test_a_load_that_steps_at_the_edges_of_ten_periods_is_within_2_percent(meter, noise):
    end = 10.3 * max(meter.get("period", 1), meter["mean"], 1)
    load = busy(0, end)
    for seed in SEEDS:
        history = observed(load, [0, end], seed, noise=noise, **meter)
        assert abs(error(history, load, 0, end)) < 0.02, seed


@pytest.mark.parametrize("late", [0.3, 0.8, 1.5, 2.5])
def test_a_load_that_starts_late_and_ends_early_is_within_2_percent_by_means(late):
    load = busy(late, 14 - late / 2)
    errors = [error(observed(load, [0, 14], seed, noise=2), load, 0, 14) for seed in SEEDS]
    assert max(map(abs, errors)) < 0.02


@pytest.mark.parametrize("mean", [0.5, 2])
def test_an_unusual_averaging_time_that_is_not_declared_costs_up_to_5_percent(mean):
    load = busy(0, 10.3)
    for seed in SEEDS:
        history = observed(load, [0, 10.3], seed, noise=2, mean=mean)
        assert abs(error(history, load, 0, 10.3)) < 0.05


def test_a_phase_takes_nothing_from_the_loads_beside_it():
    load = [(-1e3, IDLE_W), (0, 600), (6, 200), (16, 700), (22, IDLE_W)]
    for seed in SEEDS:
        history = observed(load, [0, 6, 16, 22], seed, noise=1)
        assert abs(error(history, load, 6, 16, closed=22)) < 0.02
        assert abs(error(history, load, 0, 22)) < 0.02


def test_a_burst_at_an_edge_is_counted():
    load = [(-1e3, IDLE_W), (0.6, 900), (1.4, IDLE_W)]
    for seed in SEEDS:  # It is a quarter of the energy.
        assert abs(error(observed(load, [0, 20], seed, noise=0.2), load, 0, 20)) < 0.1


def test_a_delay_beyond_the_usual_lag_is_learnt_from_the_end_of_the_trial():
    load = busy(0, 10)
    for seed in SEEDS:
        assert abs(error(observed(load, [0, 10], seed, noise=2, delay=1), load, 0, 10)) < 0.02


@pytest.mark.parametrize("period", [0.5, 1, 4, 20])
def test_the_period_is_measured_from_the_changes(period):
    for seed in range(10):
        history = observed(busy(0, 10 * period), [0, 10 * period], seed, period=period, noise=3)
        timing = history.timing(10 * period)
        assert timing.is_measured
        assert timing.period_s == pytest.approx(period, rel=0.1)


def test_refreshes_that_repeat_the_value_do_not_lengthen_the_period():
    for seed in range(10):
        history = observed(busy(0, 60), [0, 60], seed, mean=0, noise=0.1)
        assert history.timing(60).period_s == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("load", [[(-1e3, BUSY_W)], busy(0, 12)])
def test_a_steady_load_says_nothing_of_the_period(load):
    for seed in range(10):
        timing = observed(load, [0, 12], seed, mean=0).timing(12)
        assert (timing.period_s, timing.is_measured) == (1, False)


def test_one_leap_in_the_middle_of_a_trial_shows_a_long_period():
    history = History(-2, 1.0, None, 0.25)
    history.edges.extend([0, 12])
    for quarter in range(-8, 60):
        history.add(quarter / 4, IDLE_W if quarter < 28 else BUSY_W)
    assert history.timing(12).period_s > 8


def test_an_outage_voids_the_spans_that_it_overlaps_and_no_others():
    history = History(0, 1.0, None, 0.25)
    for quarter in [*range(40), *range(46, 80), *range(100, 140)]:
        if quarter == 100:
            history.problem = Reason("unreadable", "it timed out")
        history.add(quarter / 4, 300 + quarter // 4)
    assert history.timing(34).period_s == pytest.approx(1, rel=0.05)
    assert history.outage(0, 19, 1) is history.outage(26, 36, 1) is None
    assert history.outage(15, 21, 1).text == "it timed out"
    assert "did not answer for 5.2 s" in history.outage(26, 40, 1).text


def test_a_reading_that_stands_while_the_chips_power_moves_is_stale():
    history = History(0, 1.0, None, 0.25)
    history.add(0, 200)
    assert history.chips_moved_w(1, 60) is history.chips_moved_w(5, 80) is None
    assert history.chips_moved_w(9, 170) == 110
    history.add(20, 320)
    assert history.chips_moved_w(19, 170) is history.chips_moved_w(25, 170) is None


def test_a_noiseless_meter_does_not_take_the_pauses_between_trials_for_its_period():
    load = [(-1e3, IDLE_W), (2, BUSY_W), (12, IDLE_W), (20, BUSY_W), (30, IDLE_W)]
    for seed in range(10):
        history = observed(load, [0, 2, 12, 14, 18, 20, 30, 32], seed, mean=0)
        assert history.timing(32)[:2] == (1, False)


def test_a_noiseless_meter_does_not_take_a_load_inside_the_trial_for_its_period():
    for seed in range(10):
        assert observed(busy(3, 13), [0, 16], seed, mean=0).timing(16)[:2] == (1, False)


@pytest.mark.parametrize("meter", [{"mean": 5}, {"mean": 5, "noise": 3}, {"mean": 0, "noise": 3}])
def test_a_change_that_happens_to_come_at_a_trials_end_does_not_hide_a_long_period(meter):
    for seed in SEEDS:
        assert observed(busy(0, 7), [0, 7], seed, period=5, **meter).timing(7).period_s > 4


def test_a_reading_that_falls_long_after_the_trial_is_slower_than_was_assumed():
    history = History(-2, 1.0, None, 0.25)
    history.edges.extend([0, 7])
    for quarter in range(-8, 44):
        history.add(quarter / 4, BUSY_W if 0 < quarter < 40 else IDLE_W)
    assert history.timing(7)[:2] == (4.5, False)


def test_a_delay_is_learnt_from_the_end_of_a_phase_too():
    load = busy(3, 13)
    for seed in SEEDS:
        history = observed(load, [0, 3, 13, 17], seed, noise=2, delay=1)
        assert abs(error(history, load, 3, 13, closed=17)) < 0.02


def test_slow_answers_set_the_period_within_three_readings():
    history = History(0, 1.0, None, 0.25)
    for moment in (4, 8, 12):
        history.add(moment, BUSY_W)
    assert history.timing(12).period_s == 4
    assert history.outage(4, 12, 4) is None


def test_a_long_login_voids_only_a_span_that_it_took_much_of():
    history = History(0, 1.0, None, 0.25)
    for quarter in range(20, 60):
        history.add(quarter / 4, BUSY_W)
    assert history.outage(4, 14, 1) is None
    assert "did not answer for 4.0 s" in history.outage(1, 14, 1).text
