"""Totals of unequal work must not pass for speed or thrift."""

from rigbench.analysis.answers import analyse
from rigbench.report import dots, sweeps, tables
from rigbench.results.reader import read_run
from tests.support.runs import RunBuilder, noisy


def answers(*runs):
    return analyse([read_run(run.folder) for run in runs])


def test_time_gives_no_speedup_where_the_work_grows_with_the_gpus(tmp_path):
    run = RunBuilder(tmp_path)
    for gpus in (1, 4):
        run.series("w", noisy(10), params={"gpus": gpus}, reported={"samples": 100 * gpus})
    assert answers(run).scalings == []


def test_a_run_with_more_steps_makes_no_straggler(tmp_path):
    runs = [RunBuilder(tmp_path / str(steps), vars={"steps": steps}) for steps in (10, 20)]
    for run, wall in zip(runs, (10, 20)):
        run.series("w", noisy(wall))
    assert answers(*runs).stragglers == []


def test_a_sweep_of_fixed_duration_says_that_the_work_differed(tmp_path):
    run = RunBuilder(tmp_path)
    for limit in (100, 200):
        run.series(
            "w",
            noisy(10),
            params={"gpu_power_limit": limit},
            watts={"gpu": limit},
            each=lambda wall, limit=limit: {"reported": {"samples": wall * limit**2}},
        )
    assert "different numbers of samples" in sweeps.findings(answers(run))[0]


def test_one_name_in_two_units_is_neither_compared_nor_mixed(tmp_path):
    run = RunBuilder(tmp_path)
    for name, value, unit in (("a", 20, "ms"), ("b", 3, "s")):
        run.series(name, noisy(10), params={"framework": name}, reported={"latency": value})
        run.record["cases"][-1]["metrics"] = {"latency": {"unit": unit, "better": "lower"}}
    run.save()
    found = answers(run)
    assert {c.key.name for family in found.comparisons.values() for c in family} == {"wall_s"}
    assert tables.stated_table(found).rows == [("a", "20 ms"), ("b", "3 s")]
    assert {"latency (ms)", "latency (s)"} <= dots.every_trial(found).views.keys()
