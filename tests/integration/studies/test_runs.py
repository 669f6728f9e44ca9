"""The studies at their small size, with real frameworks, through the playbook."""

import json
import math
import shutil
from pathlib import Path

import pytest

from rigbench.model.work import work_phase
from rigbench.spec.experiment import load
from rigbench.spec.studies import find_spec
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

PUBLISHED = {
    "fcn5": 11_492_328,
    "fcn8": 24_081_384,
    "alexnet": 62_378_344,
    "resnet50": 25_557_032,
}
PUBLISHED_LSTM = {"pytorch": 6_182_672, "tensorflow": 6_180_624}


def timed_phase(trial):
    (phase,) = trial["phases"]
    assert phase["name"] == trial["task"] == work_phase([trial])
    assert phase["metrics"]["wall_s"] < trial["metrics"]["wall_s"]
    return phase["metrics"]


def test_both_frameworks_build_the_published_networks(run_study, tmp_path):
    study, inside = find_spec("frameworks"), Path(__file__).with_name("inside")
    pip = {case["params"]["framework"]: case["pip"] for case in load(study).plan({}, "h")["cases"]}
    workloads = [
        {
            "name": framework,
            "pip": pip[framework],
            "files": [str(inside / script), *map(str, study.parent.glob("workloads/[!_]*"))],
            "command": ["python", script],
        }
        for framework, script in (
            ("pytorch", "torch_sizes.py"),
            ("tensorflow", "tensorflow_sizes.py"),
        )
    ]
    (tmp_path / "sizes.json").write_text(json.dumps({"warmup": 0, "workloads": workloads}))

    sizes = {trial["workload"]: trial["reported"] for trial in run_study("sizes.json").succeeded()}

    for framework, lstm in PUBLISHED_LSTM.items():
        for model, count in {**PUBLISHED, "lstm32": lstm, "lstm64": lstm}.items():
            assert sizes[framework][f"{model}_parameters"] == count, (framework, model)
            work = f"{model}_multiplications"
            assert sizes["pytorch"][work] == sizes["tensorflow"][work], model
    assert sizes["pytorch"]["ncf_parameters"] == 31_832_577
    assert round(sizes["pytorch"]["gnmt_parameters"] / 1e6) == 161
    assert round(sizes["pytorch"]["transformer_xl_parameters"] / 1e6) == 192


def test_frameworks_trains_and_infers_in_both(run_study):
    trials = run_study("frameworks", "--set", "model=lstm32").succeeded()
    assert len(trials) == 4
    for trial in trials:
        reported, steps = trial["reported"], {"train": 3, "infer": 8}[trial["task"]]
        assert (reported["samples"], reported["tokens"]) == (16 * steps, 16 * 32 * steps)
        assert reported["device"] == "cpu"
        # Barely trained, it guesses evenly among 10,000 words.
        assert reported["loss"] == pytest.approx(math.log(10_000), abs=0.05)
        assert 0 < reported["seconds_per_batch"] * steps <= timed_phase(trial)["wall_s"]


def test_a_gpu_that_the_framework_cannot_use_fails_the_trial(run_study, tmp_path):
    # The host shows a GPU, but there is no CUDA behind it.
    run = run_study(
        "frameworks",
        *("-t", "infer", "--set", "model=fcn5", "--set", "small.device=gpu"),
        env={**SimulatedNvml(tmp_path / "gpu").env, "CUDA_VISIBLE_DEVICES": ""},
    )
    assert (run.exit_code, len(run.trials("failed")), run.trials("ok")) == (1, 2, [])
    assert "asked for a GPU, but PyTorch" in run.output
    assert "asked for a GPU, but TensorFlow" in run.output


def test_the_full_size_fails_on_a_host_without_a_gpu(run_study):
    run = run_study("scaling", "--set", "size=full")
    assert (run.exit_code, run.trials("ok")) == (1, [])
    assert ["GPU" in trial["error"] for trial in run.trials("failed")] == [True] * 5


def test_scaling_splits_the_batch_and_learns_the_same(run_study):
    run = run_study("scaling", "--set", "model=fcn5", "--set", "cpu_batch=64")
    node, one, two = sorted(run.succeeded(), key=lambda t: t["params"].get("processes", 0))
    assert (node["nodes"], node["reported"]["samples"]) == (1, 64 * 4)
    assert node["reported"]["loss"] == pytest.approx(one["reported"]["loss"], rel=1e-5)
    assert one["reported"]["samples"] == two["reported"]["samples"] == 64 * 4
    assert two["reported"]["loss"] == pytest.approx(one["reported"]["loss"], rel=1e-5)
    assert timed_phase(two)["wall_s"] >= two["reported"]["seconds_per_batch"] * 4
    skipped = [
        (trial["workload"], trial["params"].get("gpus") or trial["params"]["nodes"])
        for trial in run.trials("skipped")
    ]
    expected = [(name, count) for name in ("on-gpu-nodes", "on-gpus") for count in (1, 2, 4)]
    assert sorted(skipped) == [("on-cpu-nodes", 2), ("on-cpu-nodes", 4), *expected]
    assert "efficiency" in (run.folder / "report.md").read_text().lower()


def test_llm_gives_latency_speed_and_energy_by_token(run_study, tmp_path):
    with SimulatedRapl(tmp_path / "sys") as rapl:
        (trial,) = run_study("llm", "--set", "batch=2", env=rapl.env).succeeded()
    reported, phase = trial["reported"], timed_phase(trial)
    assert reported["tokens"] == 2 * 2 * 16
    reply_s = reported["time_to_first_token_s"] + 15 * reported["time_between_tokens_s"]
    assert 0 < reported["time_to_first_token_s"] < reply_s <= reported["seconds_per_batch"]
    assert phase["energy_per_token_j"] == pytest.approx(phase["energy_j"] / 64)


@pytest.mark.exhaustive
def test_serving_gives_latency_goodput_and_energy_by_token(run_study, tmp_path):
    with SimulatedRapl(tmp_path / "sys") as rapl:
        run = run_study("serving", "--set=users=2", "--set=small.duration=8s", env=rapl.env)
    (trial,) = run.succeeded()
    metrics = trial["metrics"]
    assert (metrics["failed_requests"], metrics["output_tokens_mean"]) == (0, 16)
    assert metrics["input_tokens_mean"] == pytest.approx(64, rel=0.1)
    assert 0 < metrics["ttft_mean_s"] < metrics["latency_mean_s"]
    assert metrics["goodput_per_second"] <= metrics["requests_per_second"]
    watts = rapl.watts("cpu") + rapl.watts("dram")
    assert metrics["energy_per_token_j"] * metrics["tokens_per_second"] == pytest.approx(
        watts, 0.02
    )


@pytest.mark.exhaustive
def test_time_to_accuracy_counts_only_a_training_that_got_there(run_study):
    one_case = ("--set", "optimiser=adam", "--set", "batch=32", "--set", "seed=1")
    (trial,) = run_study("time_to_accuracy", *one_case, "--set", "target=0.9").succeeded()
    assert trial["reported"]["accuracy"] >= 0.9
    assert trial["reported"]["time_to_accuracy_s"] <= timed_phase(trial)["wall_s"]

    run = run_study("time_to_accuracy", *one_case, "--set", "target=1", "--set", "max_epochs=1")
    (failed,) = run.trials("failed")
    assert "time_to_accuracy_s" not in failed["reported"]
    assert "after 1 epochs" in run.output


@pytest.mark.exhaustive
def test_power_sweep_tries_each_setting_and_puts_the_host_back(
    run_study, edited_study, cpufreq, tmp_path
):
    # A simulated GPU takes a power limit, but cannot do the arithmetic.
    study = edited_study("power_sweep", {"--device gpu": "--device cpu"})
    nvml, as_found = SimulatedNvml(tmp_path / "gpu"), cpufreq.files()
    settings = ["gpu_power_limit=100%,60%", "small.cooldown=0", "small.governors.steps=2"]
    settings += ["small.power_limits.batch=8", "small.power_limits.steps=8"]
    with SimulatedRapl(cpufreq.root) as rapl:
        run = run_study(study, *(f"--set={pair}" for pair in settings), env=rapl.env | nvml.env)

    trials = run.succeeded()
    assert [trial["tuning"]["governor"] for trial in trials[:2]] == ["performance", "powersave"]
    assert [trial["tuning"]["gpu_power_limit_w"] for trial in trials[2:]] == [300, 180]
    assert "Best setting for power-limits" in run.output
    assert all(timed_phase(trial)["energy_j"] > 0 for trial in trials)
    assert cpufreq.files() == as_found
    assert nvml.gpus[0].limit_mw == 300_000


def test_power_sweep_says_what_a_host_lacks(run_study, cpufreq):
    shutil.rmtree(cpufreq.folder)
    run = run_study("power_sweep", env=cpufreq.env)
    assert (run.exit_code, run.trials("ok")) == (1, [])
    assert {trial["workload"] for trial in run.trials("skipped")} == {"power-limits"}
    assert "no CPU frequency control" in run.output
