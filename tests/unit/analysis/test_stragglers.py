"""A host's cases are judged together. benchmarks/stragglers.py measures the rates closely."""

from dataclasses import replace

import pytest

from tests.support.fleets import Simulation

GPU_CASES = tuple(range(0, 30, 3))
SMALL = Simulation(hosts=8, cases=10)


def test_a_host_that_is_5_percent_slower_in_30_cases_is_named_and_no_other():
    found, beside = Simulation(slow_hosts=1).rates(range(10))
    assert found >= 0.9
    assert beside == Simulation().rates(range(20))[1] == 0


@pytest.mark.parametrize(
    "fleet",
    [
        Simulation(hosts=2, cases=1),
        Simulation(hosts=2, cases=5, trials=1),
        Simulation(hosts=3, cases=3, trials=2),
        replace(SMALL, trials=1, outliers=0.02),
        replace(SMALL, outliers=0.02, unequal=4),
        replace(SMALL, outliers=0.08, trials=2),
        replace(SMALL, steady=0.01, noise=0.002),
        replace(SMALL, models=2, missing=0.3),
    ],
)
def test_healthy_hosts_are_seldom_named(fleet):
    assert fleet.rates(range(20))[1] <= 0.05


@pytest.mark.parametrize("hosts", [2, 3, 8])
def test_the_interval_holds_the_true_ratio(hosts):
    fleet = Simulation(hosts=hosts, cases=6, slow_hosts=1, slower=0.2)
    intervals = [fleet.judged(seed).stragglers[0].slower.ci95 for seed in range(30)]
    assert sum(low < 1.2 < high for low, high in intervals) >= 26
    assert max(high / low for low, high in intervals) < 1.12


def test_several_slow_hosts_do_not_hide_each_other():
    found = replace(SMALL, slow_hosts=3, slower=0.15).judged(0).stragglers
    assert {one.host.name for one in found} == {"0", "1", "2"}
    assert [one.slower.ratio for one in found] == pytest.approx([1.15] * 3, abs=0.03)


@pytest.mark.parametrize(
    ("cases", "trials", "family"),
    [
        ((4,), 3, ""),
        ((4, 8), 3, ""),
        (GPU_CASES, 3, "with device=cuda"),
        (GPU_CASES, 1, "with device=cuda"),
    ],
)
def test_a_host_that_is_slow_in_some_cases_is_named_with_them(cases, trials, family):
    fleet = Simulation(hosts=8, trials=trials, slow_hosts=1, slower=0.4, slow_cases=cases)
    (found,) = fleet.judged(0).stragglers
    assert {int(case.series.label) for case in found.slower.cases} == set(cases)
    assert (found.family, found.rest.ratio) == (family, pytest.approx(1, abs=0.03))


def test_a_sure_but_trivial_gap_names_nobody():
    assert not replace(SMALL, noise=0.001, slow_hosts=1, slower=0.025).judged(0).stragglers


def test_where_most_hosts_are_slow_the_fast_one_is_pointed_out():
    fleet = replace(SMALL, slow_hosts=7, slower=0.2).judged(0)
    assert (fleet.stragglers, [host.name for host in fleet.ahead]) == ([], ["7"])
