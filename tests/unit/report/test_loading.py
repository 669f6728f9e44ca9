"""What `rigbench.load` and trials.csv hold, with answers worked out by hand."""

import json

import pandas
import pytest

import rigbench
from rigbench.errors import InputError
from rigbench.report.writing import write_all
from tests.support.runs import RunBuilder, phase, write_samples

WATTS = {"cpu": 100.0, "gpu": 260.0}


def row(run):
    (only,) = rigbench.load(run.folder).trials
    return only


def test_derived_energy_figures(tmp_path):
    run = RunBuilder(tmp_path, electricity={"carbon_g_per_kwh": 400, "price_per_kwh": 0.25})
    run.trial("w", 100, watts=WATTS, reported={"samples": 1_000})
    expected = {
        "energy_j": 36_000,
        # Less 20 W of CPU and 30 W of its own GPU; not the DRAM, nor the GPU it did not use.
        "net_energy_j": 31_000,
        "mean_power_w": 360,
        "energy_per_sample_j": 36,
        "energy_delay_js": 3_600_000,
        "carbon_g": 4,
        "cost": 0.0025,
    }
    assert {name: row(run)[name] for name in expected} == pytest.approx(expected)


def test_nothing_is_derived_from_what_was_not_measured_or_given(run):
    idle = {"cpu_power_w": 20.0, "dram_power_w": None, "gpu_power_w": {"GPU-a": None}}
    run.host("a", idle=idle).trial("w", 100, watts=WATTS)
    assert row(run).keys().isdisjoint({"net_energy_j", "carbon_g", "cost", "energy_per_sample_j"})


def test_a_recurring_phase_is_summed_and_its_energy_per_sample_taken_from_the_sums(run):
    epochs = [
        phase("epoch", 0, 1, WATTS, samples=10, loss=3),
        phase("epoch", 1, 3, WATTS, samples=80, loss=2),
    ]
    for epoch, each in zip(epochs, (36, 13.5)):
        epoch["metrics"]["energy_per_sample_j"] = each
    run.trial("w", 5, watts=WATTS, phases=epochs)
    found = row(run)
    names = ["wall_s", "energy_j", "energy_per_sample_j", "reported.samples", "reported.loss"]
    assert [found[f"epoch/{name}"] for name in names] == [4, 1440, 16, 90, 2]


def test_a_phase_with_one_unmeasured_occurrence_has_no_total(run):
    run.trial("w", 5, watts=WATTS, phases=[phase("epoch", 0, 1, WATTS), phase("epoch", 1, 3)])
    assert row(run)["epoch/energy_j"] is None


def test_a_workload_cannot_overwrite_a_measurement(run):
    run.trial("w", 5, reported={"wall_s": 1, "loss": [3, 2], "device": "cuda"})
    names = ["wall_s", "reported.wall_s", "reported.loss", "reported.device"]
    assert [row(run)[name] for name in names] == [5, 1, 2, "cuda"]


def test_trials_and_samples_go_straight_into_pandas(run):
    for folder in run.series("w", [1, 3], params={"batch": 8}):
        write_samples(folder, 1, rows=5)
    run.trial("w", 90, params={"batch": 8}, repetition=3, status="failed")
    results = rigbench.load(run.folder)
    trials = pandas.DataFrame(results.trials)
    assert trials.query("counted").groupby("params.batch")["wall_s"].mean().to_dict() == {8: 2}
    assert trials["energy_j"].isna().all()
    joined = pandas.DataFrame(results.samples()).merge(trials, on=["host", "id"])
    assert joined.groupby("repetition")["time_s"].count().to_dict() == {1: 5, 2: 5}


def test_a_monitors_table_keeps_text_and_gaps_and_drops_a_cut_off_row(run):
    monitors = run.trial("w", 1) / "monitors"
    monitors.mkdir()
    (monitors / "top.csv").write_text("time_s,name,cpu_percent\n0.5,python,\n1.0,pyt")
    assert rigbench.load(run.folder).samples("top") == [
        {"host": "a", "id": "t00001", "time_s": 0.5, "name": "python", "cpu_percent": None}
    ]


def test_a_notebook_is_warned_of_a_damaged_trial(run):
    (run.trial("w", 1) / "trial.json").write_text("")
    with pytest.warns(UserWarning, match="t00001/trial.json is damaged"):
        assert rigbench.load(run.folder).trials == []


def test_the_summary_is_that_of_the_report_even_where_none_was_written(run):
    run.series("w", [1, 2, 3])
    run.series("v", [4, 6, 8])
    summary = rigbench.load(run.folder).summary
    assert [record["metrics"]["wall_s"]["mean"] for record in summary] == [2, 6]
    write_all(run.folder)
    assert summary == json.loads((run.folder / "summary.json").read_text())


def test_several_runs_are_joined_and_never_pooled(base, new):
    for each, walls, params in (base, [1, 3], {}), (new, [5, 7], {"batch": 8}):
        for folder in each.series("w", walls, params=params):
            write_samples(folder, 1, rows=5)
    again = new.folder / "run.json"
    for results in (
        rigbench.load(base.folder, new.folder),
        rigbench.load([base.folder, new.folder, again]),
    ):
        assert [each.folder for each in results.runs] == [base.folder, new.folder]
        assert [row["params.batch"] for row in results.trials] == [None, None, 8, 8]
        means = {record["run"]: record["metrics"]["wall_s"]["mean"] for record in results.summary}
        assert means == {base.record["id"]: 2, new.record["id"]: 6}
        trials = pandas.DataFrame(results.trials)
        assert (
            len(pandas.DataFrame(results.samples()).merge(trials, on=["run", "host", "id"])) == 20
        )


def test_a_list_of_runs_may_hold_one_but_not_none(run):
    (run.trial("w", 1) / "trial.json").write_text("")
    with pytest.warns(UserWarning, match=f"{run.folder}: .*trial.json is damaged"):
        assert len(rigbench.load(iter([run.folder])).runs) == 1
    with pytest.raises(InputError, match="the list of runs is empty"):
        rigbench.load([])
