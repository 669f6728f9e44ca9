"""Totals of unequal work must not pass for speed or thrift."""

from rigbench.analysis.analysis import Analysis
from rigbench.report import sweeps, tables
from rigbench.report.charts import case_charts
from rigbench.report.findings.stragglers import straggler_findings
from rigbench.store.reader import read_run
from tests.support.runs import RunBuilder, noisy


def answers(*runs):
    return Analysis([read_run(run.folder) for run in runs])


def test_the_rate_and_not_time_gives_the_speedup_where_the_work_grows_with_the_gpus(tmp_path):
    run = RunBuilder(tmp_path)
    for gpus in (1, 4):
        run.series("w", noisy(10), params={"gpus": gpus}, reported={"samples": 100 * gpus})
    (scaling,) = answers(run).scalings
    assert (str(scaling.steps[1].key), scaling.steps[1].speedup) == ("samples_per_second", 4)


def test_a_run_with_more_steps_makes_no_straggler(tmp_path):
    runs = [RunBuilder(tmp_path / str(steps), vars={"steps": steps}) for steps in (10, 20)]
    for run, wall in zip(runs, (10, 20)):
        run.series("w", noisy(wall))
    assert answers(*runs).stragglers == []


def test_a_sweep_of_fixed_duration_goes_by_each_sample_and_says_so(tmp_path):
    run = RunBuilder(tmp_path)
    for limit in (100, 200):
        run.series(
            "w",
            noisy(10),
            params={"gpu_power_limit": limit},
            watts={"gpu": limit},
            each=lambda wall, limit=limit: {"reported": {"samples": wall * limit**2}},
        )
    (verdict,) = (one.claim for one in sweeps.findings(answers(run)))
    assert "gpu_power_limit=200 uses the least energy per sample in the whole process" in verdict
    assert "different numbers of samples" in verdict
    assert "Samples/s of the whole process" in str(sweeps.section(answers(run)).blocks[0].views)


def test_a_host_that_gets_less_done_in_a_fixed_time_is_a_straggler(tmp_path):
    run = RunBuilder(tmp_path)
    for host, rate in {"a": 100, "b": 100.5, "c": 50}.items():
        run.series(
            "w", noisy(10), host=host, each=lambda s, r=rate: {"reported": {"samples": r * s}}
        )
    (finding,) = straggler_findings(answers(run))
    assert "c is a straggler: in the whole process, w takes 2.00× as long per sample" in str(
        finding
    )


def test_one_name_in_two_units_is_neither_compared_nor_mixed(tmp_path):
    run = RunBuilder(tmp_path)
    for name, value, unit in (("a", 20, "ms"), ("b", 3, "s")):
        run.series(name, noisy(10), params={"framework": name}, reported={"latency": value})
        run.record["cases"][-1]["metrics"] = {"latency": {"unit": unit, "better": "lower"}}
    run.save()
    found = answers(run)
    assert {c.key.name for family in found.comparisons.values() for c in family} == {"wall_s"}
    assert tables.stated_table(found).rows == [("a", "20 ms"), ("b", "3 s")]
    assert {"latency (ms)", "latency (s)"} <= case_charts.every_trial(found).views.keys()
