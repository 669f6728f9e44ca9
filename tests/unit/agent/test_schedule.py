import random
from statistics import fmean, stdev

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rigbench.agent.precision import is_precise
from rigbench.agent.schedule import Schedule, summarise, trial_id
from rigbench.model.serving import BY_TOKEN
from rigbench.store.trials import unmeasured


def plan(cases, least, most=None, precision=None):
    return {
        "repetitions": {"min": least, "max": most or least, "precision": precision},
        "cases": [{"case": name, "selected": True, "profile": False} for name in cases],
    }


def play(schedule, wall_s=lambda case: 1.0, stop_after=None):
    done = []
    for case, repetition in schedule.trials():
        if len(done) == stop_after:
            break
        name, attempt = case["case"], schedule.attempt(case, repetition)
        trial = {"case": name, "repetition": repetition, "attempt": attempt, "status": "ok"}
        trial |= {
            "id": trial_id(name, repetition, attempt),
            "wall_s": wall_s(name),
            "energy_j": None,
        }
        schedule.record(trial)
        done.append(trial)
    return done


def test_each_round_has_every_case_once_in_an_order_of_its_own():
    order = [trial["case"] for trial in play(Schedule(plan("abcdef", 5), 7, [], False))]
    rounds = ["".join(order[start : start + 6]) for start in range(0, 30, 6)]
    assert all(sorted(each) == list("abcdef") for each in rounds)
    assert len(set(rounds)) == 5


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(0, 2**31), st.integers(0, 12))
def test_a_resumed_run_is_the_rest_of_the_same_run(seed, cut):
    whole = play(Schedule(plan("abc", 4), seed, [], False))
    first = play(Schedule(plan("abc", 4), seed, [], False), stop_after=cut)
    assert first + play(Schedule(plan("abc", 4), seed, first, False)) == whole


def test_a_steady_case_stops_early_and_a_noisy_one_goes_on():
    noise = random.Random(1)
    schedule = Schedule(plan(["steady", "noisy"], 5, 30, 0.02), 0, [], False)
    done = play(schedule, lambda case: noise.gauss(10, 0.01 if case == "steady" else 2))
    cases = [trial["case"] for trial in done]
    assert (cases.count("steady"), cases.count("noisy")) == (5, 30)
    assert schedule.outlook()[:2] == (35, 35)


def test_the_time_left_is_unknown_until_every_case_was_timed():
    schedule = Schedule(plan("ab", 3), 0, [], False)
    schedule.took(schedule.cases[0], 2.0)
    assert schedule.outlook() == (0, 6, None)
    schedule.took(schedule.cases[1], 10.0)
    assert schedule.outlook() == (0, 6, 36.0)


@pytest.mark.parametrize("noise", [0.004, 0.008, 0.015, 0.03])
def test_intervals_stay_honest_after_an_early_stop(noise):
    """At 2% precision, the 95% interval must still hold the true mean about 95% of the time."""
    source, runs, covered = random.Random(noise), 2000, 0
    quantiles = stats.t.ppf(0.975, range(41))
    for _ in range(runs):
        values = [source.gauss(1, noise) for _ in range(5)]
        while len(values) < 40 and not is_precise(values, 0.02):
            values.append(source.gauss(1, noise))
        half_width = quantiles[len(values) - 1] * stdev(values) / len(values) ** 0.5
        covered += abs(fmean(values) - 1) <= half_width
        assert len(values) == 40 or half_width <= 0.02 * fmean(values)
    print(noise, covered / runs)
    assert covered / runs >= 0.93


@pytest.mark.parametrize(
    ("noisy", "trials"), [(None, 3), ("latency_mean_s", 9), ("energy_per_token_j", 9)]
)
def test_under_load_precision_goes_by_throughput_latency_and_energy_per_token(noisy, trials):
    schedule = Schedule(plan("a", 3, 9, 0.02), 1, [], False)
    for _, repetition in schedule.trials():
        metrics = dict.fromkeys(("wall_s", "energy_j", *BY_TOKEN), 1.0) | {noisy: repetition}
        identity = {"id": "", "case": "a", "repetition": repetition, "attempt": 1}
        schedule.record(
            summarise({**unmeasured("ok", None), **identity, "metrics": metrics, "load": {}})
        )
    assert repetition == trials
