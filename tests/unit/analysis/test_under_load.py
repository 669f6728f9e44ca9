"""Comparisons, stragglers, sweeps and scaling of servers under load."""

import random
import re

import pytest
from scipy.stats import binomtest

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.comparisons import WORKLOADS, Factor
from rigbench.analysis.quantities import ENERGY
from rigbench.analysis.statistics import excess_p
from rigbench.report import contents, scaling, sweeps
from rigbench.report.formats import markdown
from rigbench.store.reader import read_run
from tests.support.load_trials import Server, load, window
from tests.support.runs import noisy


def answers(run):
    return Analysis([read_run(run.folder)])


def test_only_servers_under_the_same_load_are_rivals(run):
    for users in (1, 8):
        for engine in ("a", "b"):
            run.under_load("w", load(users), n=3, params={"users": users, "engine": engine})
    run.series("w", noisy(5, 3), params={"users": 1, "engine": "offline"}, task="infer")
    found = answers(run)
    assert list(found.comparisons) == [Factor("engine")]
    keys = ["tokens_per_second", "latency_mean_s", "ttft_mean_s", "energy_per_token_j"]
    assert [str(one.key) for one in found.comparisons[Factor("engine")]] == 2 * keys
    assert not found.beside[Factor("engine")]
    assert not found.sweeps


def test_two_workloads_under_one_rate_differ_in_latency(run):
    run.under_load("a", load(rate=2), n=3)
    run.under_load("b", load(rate=2), Server(slowness=1.5), n=3)
    first, *others = answers(run).comparisons[WORKLOADS]
    assert (first.key.name, first.significant) == ("latency_mean_s", True)
    assert "tokens_per_second" not in {one.key.name for one in others}


@pytest.mark.parametrize("usage", [True, False])
@pytest.mark.parametrize("asked", [load(8), load(rate=1)], ids=["closed", "rate"])
def test_a_host_with_a_slower_server_is_a_straggler(run, asked, usage):
    for host, slow in (("a", 1), ("b", 1.25), ("c", 1)):
        run.under_load("w", asked, Server(slowness=slow, usage=usage), n=5, host=host)
    (found,) = answers(run).stragglers
    assert found.host.name == "b"
    assert found.slower.ratio == pytest.approx(1.25, abs=0.05)


def test_a_host_that_sheds_load_or_has_less_makes_no_straggler_of_another(run):
    run.under_load("w", load(rate=8), n=5, host="a")
    run.under_load("w", load(rate=8), Server(failing=0.5), n=5, host="b")
    run.under_load("w", load(rate=1), n=5, host="c")
    assert not answers(run).stragglers


def test_a_slow_trial_is_an_outlier_although_its_window_was_as_long(run):
    run.under_load("w", n=9)
    run.trial("w", 60, repetition=10, **window(load(), Server(slowness=2), random.Random(1)))
    signs = answers(run).series[0].irregularities
    assert {key.name: found[0].kind for key, found in signs.items()} == dict.fromkeys(
        ("tokens_per_second", "latency_mean_s", "energy_per_token_j"), "outliers"
    )


def power_sweep(run, asked, **lowest):
    servers = {
        100: Server(**{"slowness": 2.2, "watts": 60, **lowest}),
        150: Server(slowness=1.2, watts=150),
        250: Server(watts=250),
    }
    for limit, server in servers.items():
        run.under_load("w", asked, server, n=5, params={"gpu_power_limit": limit})
    found = answers(run)
    (said,) = (one.claim for one in sweeps.findings(found))
    best = found.sweeps[0].best.get(ENERGY)
    return best and best.series.params["gpu_power_limit"], said


def test_the_best_setting_has_the_least_energy_per_token_and_its_cost_is_told(run):
    best, said = power_sweep(run, load())
    assert best == 100
    assert "least energy per token" in said
    assert "lower throughput" in said
    assert "higher mean latency" in said


def test_the_least_power_is_not_the_least_energy_per_token(run):
    assert power_sweep(run, load(), watts=100)[0] == 150


@pytest.mark.parametrize(
    ("asked", "lowest", "why"),
    [
        (load(slo={"ttft": 0.4}), {}, r"[\d.]+% of the requests met the limits"),
        (load(rate=9), {}, "the server fell behind the rate"),
        (load(), {"failing": 0.2}, r"\d+ of \d+ requests failed"),
    ],
)
def test_a_setting_that_does_not_serve_the_load_is_not_best(run, asked, lowest, why):
    best, said = power_sweep(run, asked, **lowest)
    assert best == 150
    assert re.search(f"Left out: with gpu_power_limit=100, {why}", said)


def test_a_setting_under_which_the_server_died_is_not_best(run):
    died = {"status": "failed", "repetition": 6, "task": "infer"}
    run.trial("w", 1, params={"gpu_power_limit": 100}, **died)
    best, said = power_sweep(run, load())
    assert (best, "gpu_power_limit=100, 1 of 6 trials failed" in said) == (150, True)


def test_a_setting_that_served_nothing_is_named_and_not_ranked(run):
    nothing = {"metrics": {"requests_per_second": None}, "reported": {"tokens": None}}
    run.under_load("w", n=2, params={"gpu_power_limit": 50}, **nothing)
    run.trial("w", 1, params={"gpu_power_limit": 60}, status="failed", task="infer", load=load())
    best, said = power_sweep(run, load())
    assert (best, "energy per token" in said) == (100, True)
    assert "with gpu_power_limit=50, no token arrived in the window" in said
    assert "with gpu_power_limit=60, 1 of 1 trial failed" in said


@pytest.mark.parametrize("served", [0, 1])
def test_a_sweep_may_have_one_setting_left_or_none(run, served):
    for at, governor in enumerate(("powersave", "performance")):
        how = {"params": {"governor": governor}}
        if at < served:
            run.under_load("w", n=3, **how)
        else:
            run.trial("w", 1, status="failed", task="infer", load=load(), **how)
    found = answers(run)
    assert ["Left out" in said.claim for said in sweeps.findings(found)] == [True] * served
    assert markdown.render(contents.full_report(found))


def test_no_setting_is_best_if_the_limits_could_not_be_checked(run):
    for governor in ("powersave", "performance"):
        how = {"params": {"governor": governor}, "metrics": {"slo_met_percent": None}}
        how["metrics"] |= {"requests_per_second": 1, "latency_mean_s": 1}
        run.under_load("w", load(slo={"tpot": 1}), n=3, **how)
    assert re.match(
        "No setting is best.*could not be judged", sweeps.findings(answers(run))[0].claim
    )


def test_no_setting_is_best_if_all_miss_the_limits(run):
    best, said = power_sweep(run, load(slo={"ttft": 0.01}))
    assert (best, said.startswith("No setting is best")) == (None, True)


@pytest.mark.parametrize(
    ("loads", "slow", "basis"),
    [
        ((load(8), load(8)), 0.5, "tokens/s under the same load"),
        ((load(1), load(2)), 1, "tokens/s under a load that grows"),
        ((load(rate=0.1), load(rate=0.1)), 0.5, "mean latency under the same load"),
        ((load(rate=50), load(rate=50)), 0.5, "tokens/s under the same load"),
        ((load(rate=1), load(rate=2)), 1, None),
        ((load(1), load(64)), 1, None),
        ((load(rate=20), load(rate=20)), 0.5, None),
    ],
)
def test_scaling_is_told_only_where_the_workers_explain_it(run, loads, slow, basis):
    for gpus, asked, server in zip((1, 2), loads, (Server(), Server(slowness=slow))):
        run.under_load("w", asked, server, n=5, params={"gpus": gpus})
    found = answers(run)
    assert [basis in said.claim for said in scaling.findings(found)] == ([True] if basis else [])
    assert all(one.steps[1].speedup == pytest.approx(2, abs=0.1) for one in found.scalings)


def test_an_excess_of_failures_is_tested_exactly_and_bursts_count_for_less():
    generator = random.Random(3)
    for _ in range(20):
        before, after, tries = (generator.randint(1, most) for most in (30, 30, 900))
        exact = binomtest(after, 2 * before + after, tries / (tries + 200), "greater").pvalue
        assert excess_p([(before, 100)] * 2, [(after, tries)]) == pytest.approx(exact)
    new = [(12, 100)] * 3
    assert (
        excess_p([(4, 100)] * 3, new)
        < 0.001
        < 0.05
        < excess_p([(12, 100), (0, 100), (0, 100)], new)
    )
