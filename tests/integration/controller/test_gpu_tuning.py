"""A GPU's locked clock and persistence mode, through real runs."""

import csv

import pytest

from tests.integration.controller.test_idle_power import following
from tests.support.nvml import SimulatedNvml


def run(lab, nvml):
    lab.env |= nvml.env
    lab.rigbench("run", "spec.yml", "-e", "ansible_become=false")


def test_a_sweep_says_where_its_lock_was_freed_during_a_trial(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    gpu, working = nvml.gpus[0], lab.marks / "working"

    def free():
        if working.exists() and gpu.locked_max == 900:
            gpu.locked_min = gpu.locked_max = 0

    command = f"touch {working}; sleep 0.6; rm {working}"
    lab.spec({"name": "w", "command": command, "matrix": {"gpu_clock": [900, 1200]}})
    with following(free):
        run(lab, nvml)

    trials = {trial["params"]["gpu_clock"]: trial for trial in lab.trials()}
    assert "at up to 1410 MHz" in trials[900]["flag_details"]["gpu_clock_not_held"]
    assert "gpu_clock_not_held" not in trials[1200]["flags"]
    assert trials[1200]["devices"][-1]["metrics"]["mean_clock_mhz"] == 1200
    folder = next(lab.folder.rglob(trials[1200]["id"]))
    rows = list(csv.DictReader((folder / "samples.csv").read_text().splitlines()))
    assert {row["gpu0_clock_mhz"] for row in rows} - {""} == {"1200"}
    report = (folder.parents[3] / "report.md").read_text()
    assert "not seen to hold its locked clock with gpu_clock=900." in report


@pytest.mark.slow
def test_a_gpu_whose_handle_ends_with_persistence_mode_is_still_measured(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    nvml.gpus[0].has_numa_memory = True
    work = {"command": "sleep 0.6"}
    lab.spec({"name": "plain", **work}, {"name": "capped", **work, "gpu_power_limit": 200}, idle=1)
    run(lab, nvml)

    assert nvml.gpus[0].generation == 2  # After the idle reading, and after the trial.
    assert len(lab.trials()) == 2
    for trial in lab.trials():
        assert trial["metrics"]["gpu_energy_j"] > 0
        assert trial["metrics"]["gpu_peak_temperature_c"] == 60
        assert trial["idle"]["power_w"] > 0


@pytest.mark.slow
def test_a_limit_that_the_card_does_not_take_is_skipped_unless_too_high_and_alone(lab):
    nvml = SimulatedNvml(lab.folder / "nvml")
    sweep = {"name": "w", "command": "true", "matrix": {"gpu_power_limit": ["10%", 200, 500]}}
    lab.spec(sweep, {"name": "alone", "command": "true", "gpu_power_limit": 2500})
    lab.env |= nvml.env
    lab.rigbench("run", "spec.yml", "-e", "ansible_become=false", expect=1)

    trials = {trial["params"].get("gpu_power_limit"): trial for trial in lab.trials()}
    statuses = {limit: trial["status"] for limit, trial in trials.items()}
    assert statuses == {"10%": "skipped", 200: "ok", 500: "skipped", None: "failed"}
    assert "from 100 to 400 W; not 30 W (10% of its default)" in trials["10%"]["error"]
