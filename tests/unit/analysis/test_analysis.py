"""Which series are compared, and what is concluded."""

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.comparisons import HOSTS, WORKLOADS, Factor
from rigbench.analysis.quantities import ENERGY, WALL
from rigbench.store.reader import read_run
from tests.support.runs import RunBuilder, noisy, phase


def answers(*runs):
    return Analysis([read_run(run.folder) for run in runs])


def compared(found, question):
    return {(c.base.label, c.new.label, str(c.key)): c for c in found.comparisons.get(question, [])}


def test_only_the_last_good_unprofiled_attempts_enter_a_mean(run):
    run.trial("w", 100, repetition=1)
    run.trial("w", 1, repetition=1, attempt=2)
    run.trial("w", 3, repetition=2)
    run.trial("w", 200, repetition=2, attempt=2, profiled=True)
    for repetition, status in enumerate(("failed", "timeout", "cancelled", "skipped"), 3):
        run.trial("w", 300, repetition=repetition, status=status)
    assert answers(run).series[0].values(WALL) == [1, 3]


def test_frameworks_compare_across_workloads_but_only_for_the_same_model(run):
    for model in ("fcn", "lstm"):
        for framework, centre in (("pt", 10), ("tf", 15)):
            params = {"model": model, "framework": framework}
            run.series(f"{model}-{framework}", noisy(centre), params=params)
    found = compared(answers(run), Factor("framework"))
    assert list(found) == [("fcn-pt", "fcn-tf", "wall_s"), ("lstm-pt", "lstm-tf", "wall_s")]
    for one in found.values():
        assert one.difference.ci95[0] < 1.5 < one.difference.ci95[1]
        assert one.p == pytest.approx(2 * one.difference.p, abs=0)


def test_sizes_are_never_compared(run):
    run.series("w", noisy(1), params={"size": "small", "batch": 1})
    run.series("w", noisy(90), params={"size": "full", "batch": 1})
    run.series("v", noisy(90), params={"size": "huge", "batch": 2})
    assert answers(run).comparisons == {}


def test_workloads_with_the_same_parameters_meet_only_at_equal_values(run):
    for workload in "xy":
        for batch in (1, 2):
            run.series(workload, noisy(batch), params={"batch": batch})
    found = answers(run)
    assert [pair[:2] for pair in compared(found, Factor("batch"))] == [
        ("x batch=1", "x batch=2"),
        ("y batch=1", "y batch=2"),
    ]
    assert [pair[:2] for pair in compared(found, WORKLOADS)] == [
        ("x batch=1", "y batch=1"),
        ("x batch=2", "y batch=2"),
    ]


def test_unequal_work_is_compared_by_rate_and_by_energy_per_sample(run):
    for batch in (1, 8):
        run.series(
            "w",
            noisy(batch),
            params={"batch": batch},
            watts={"cpu": 50},
            each=lambda wall, n=batch: {"reported": {"samples": n, "samples_per_second": n / wall}},
        )
    metrics = [key for *_, key in compared(answers(run), Factor("batch"))]
    assert metrics == ["reported.samples_per_second", "energy_per_sample_j"]


def test_hosts_with_unlike_energy_parts_compare_on_what_both_have(run):
    walls = noisy(10)
    run.series("w", walls, host="a", watts={"cpu": 50, "dram": 40})
    run.series("w", walls, host="b", watts={"cpu": 50})
    energy = compared(answers(run), HOSTS)["w", "w", "energy_j"]
    assert (energy.shared_parts, energy.difference.ratio) == (("cpu",), 1)


def test_hosts_with_no_part_in_common_compare_in_time_alone(run):
    run.series("w", noisy(10), host="a", watts={"gpu": 50})
    run.series("w", noisy(10), host="b", watts={"cpu": 50})
    assert [key for *_, key in compared(answers(run), HOSTS)] == ["wall_s"]


def test_a_counter_lost_on_resuming_is_no_saving(run):
    run.trial("w", 1, repetition=1, watts={"cpu": 50, "gpu": 200})
    run.trial("w", 1, repetition=2, watts={"cpu": 50})
    assert answers(run).series[0].values(ENERGY) == [250]


def test_a_straggler_is_named_with_what_differs(run):
    run.host("a").host("b").host("c", governor="powersave").host("old", cpu="Pentium")
    for seed, (host, centre) in enumerate({"a": 10, "b": 10, "c": 13, "old": 40}.items()):
        run.series("w", noisy(centre, seed=seed), host=host)
    (straggler,) = answers(run).stragglers
    assert straggler.host.name == "c"
    assert [vars(change) for change in straggler.differences] == [
        {"what": "governor", "before": "performance", "after": "powersave"}
    ]


def test_sixteen_equal_hosts_have_no_straggler(run):
    for seed in range(16):
        run.series("w", noisy(10, 5, seed=seed), host=f"h{seed}")
    assert answers(run).stragglers == []


@pytest.mark.parametrize("param", ["gpus", "processes"])
def test_scaling_goes_by_reported_throughput_not_by_start_up(run, param):
    for workers, rate in ((4, 300), (1, 100), (2, 180)):
        run.series("w", [9, 9], params={param: workers}, reported={"samples_per_second": rate})
    (scaling,) = answers(run).scalings
    assert [(s.workers, s.speedup, s.efficiency) for s in scaling.steps] == [
        (1, 1, 1),
        (2, 1.8, 0.9),
        (4, 3, 0.75),
    ]


def test_scaling_falls_back_on_wall_time_from_the_smallest_count(run):
    for gpus, wall in ((0, 90), (2, 10), (8, 5), ("all", 1)):
        run.series("w", [wall] * 2, params={"gpus": gpus})
    assert [(s.workers, s.efficiency) for s in answers(run).scalings[0].steps] == [(2, 1), (8, 0.5)]


def test_a_sweep_finds_the_best_settings_and_the_front(run):
    for limit, wall in ((100, 30), (150, 14), (200, 12), (250, 11.5)):
        run.series(
            "w", noisy(wall, noise=0.002), params={"gpu_power_limit": limit}, watts={"gpu": limit}
        )
    (sweep,) = answers(run).sweeps
    best = {key.name: found.series.params["gpu_power_limit"] for key, found in sweep.best.items()}
    assert best == {"energy_j": 150, "wall_s": 250, "energy_delay_js": 200}
    assert [one.params["gpu_power_limit"] for one in sweep.front] == [250, 200, 150]


def test_a_sweep_judges_the_phase_that_did_the_work_and_not_start_up(run):
    for governor, whole, working in (("powersave", 10, 5), ("performance", 12, 4)):
        phases = [phase("load", 0, 1), phase("train", 1, working, samples=100)]
        run.series("w", [whole] * 2, params={"governor": governor}, phases=phases)
    (sweep,) = answers(run).sweeps
    best = sweep.best[WALL].series
    assert (sweep.spans[best], best.params) == ("train", {"governor": "performance"})


def test_a_sweep_is_known_by_the_settings_read_back_and_admits_a_tie(run):
    for seed, mode in enumerate(("performance", "schedutil")):
        run.series("w", noisy(10, seed=seed), params={"mode": mode}, tuning={"governor": mode})
    (sweep,) = answers(run).sweeps
    assert (sweep.params, list(sweep.best), len(sweep.best[WALL].ties)) == (["mode"], [WALL], 1)


def test_several_runs_are_compared_and_never_pooled(run, tmp_path):
    later = RunBuilder(tmp_path / "later")
    run.series("w", [1, 1, 1])
    later.series("w", [2, 2])
    found = answers(run, later)
    assert [(s.host.label, s.values(WALL)) for s in found.series] == [
        ("a (run 1)", [1, 1, 1]),
        ("a (run 2)", [2, 2]),
    ]
    assert found.comparisons[HOSTS][0].difference.ratio == 2
