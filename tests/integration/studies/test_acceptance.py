"""`rigbench accept` on real runs over SSH, and the acceptance study with a real PyTorch."""

import json
from pathlib import Path

import pytest

from tests.support.docs import follow
from tests.support.fleet import Verdicts
from tests.support.nvml import UNCORRECTED, SimulatedNvml

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]

# It reports a set rate, since hosts that share one machine cannot keep a time to within 1%.
WORK = """
touch {{ host.marks }}/{{ host.label }}
until [ -e {{ host.marks }}/go ]; do sleep 0.05; done
sleep 0.3
echo "rate {{ host.rate }}"
"""


def test_the_recipe_rejects_a_slow_host_and_a_new_ecc_error_and_accepts_the_rest(lab):
    rates = {"sound1": 100, "sound2": 101, "slow": 94, "faulty": 100}
    gpus = {name: SimulatedNvml(lab.folder / name, watts=[250, 250]) for name in rates}
    for name, rate in rates.items():
        lab.add_host(name, env=gpus[name].env, rate=rate)
    metrics = {"samples_per_second": r"rate (\d+)"}
    lab.spec(
        {"name": "work", "command": WORK, "metrics": metrics}, name="acceptance", repetitions=2
    )

    # The study's full size needs real GPUs, so it is only planned.
    ours = {"acceptance -i lab.yml --set size=full\n": "spec.yml -i lab.yml\n"}
    with follow("new-nodes", lab, ours) as recipe:
        plan = recipe.run("rigbench run acceptance")
        assert all(word in plan for word in (*rates, "matmul", "all-reduce", "sustained"))
        running = recipe.start("rigbench run")
        lab.wait_for_mark("faulty")
        gpus["faulty"].gpus[1].ecc_errors[UNCORRECTED] += 1
        (lab.marks / "go").touch()
        lab.finish(running)
        verdicts = recipe.run("rigbench accept", expect=1)
    recipe.shows(verdicts, "2 rejected, 2 accepted", "REJECTED slow", "worse than the median")

    found = Verdicts(lab.latest)
    assert found.unsound == {"slow": "slow", "faulty": "gpu_ecc_error"}
    assert found.codes("not_judged") == {}
    assert "faulty: GPU 1 had 1 new uncorrected ECC error" in found.text
    assert "slow: work: samples_per_second is 94, 6.0% worse" in found.text


QUICK = ["small.seconds=0.1", "small.sustained_seconds=0.3", "small.mib=4", "small.matrix=128"]


@pytest.mark.exhaustive
def test_the_study_gives_each_device_its_figures(run_study):
    run = run_study("acceptance", *(f"--set={pair}" for pair in (*QUICK, "cpu_processes=3")))
    trials = {trial["workload"]: trial for trial in run.succeeded()}
    figures = {
        "matmul": ["fp32_tflops"],
        "memory": ["memory_bandwidth_gb_s"],
        "transfer": ["to_device_bandwidth_gb_s", "to_host_bandwidth_gb_s"],
        "all-reduce": ["pair_bandwidth_gb_s"],
        "sustained": ["sustained_tflops"],
    }
    for name, rates in figures.items():
        phases = sorted(trials[name]["phases"], key=lambda phase: phase["name"])
        assert [phase["name"] for phase in phases] == ["cpu0", "cpu1", "cpu2"]
        for phase in phases:
            assert phase["reported"].pop("wrong_values") == 0
            assert list(phase["reported"]) == rates and min(phase["reported"].values()) > 0
        first_end = phases[0]["start_s"] + phases[0]["metrics"]["wall_s"]
        assert (phases[1]["start_s"] < first_end) == (name in ("all-reduce", "sustained"))
    assert Verdicts(run.folder).unsound == {"localhost": "no_peers?"}


@pytest.mark.exhaustive
def test_the_studys_units_are_right_and_it_finds_a_wrong_value(run_study, edited_study, tmp_path):
    edited_study("acceptance", {})
    script = Path(__file__).with_name("inside") / "acceptance_checks.py"
    workload = {
        "name": "checks",
        "files": [str(script), "workloads"],
        "command": "python " + script.name,
    }
    workload["env"] = {"GLOO_SOCKET_IFNAME": "lo"}
    spec = {"warmup": 0, "pip": ["torch==2.13.0"], "workloads": [workload]}
    (tmp_path / "checks.json").write_text(json.dumps(spec))
    (trial,) = run_study("checks.json").succeeded()
    assert trial["reported"] == pytest.approx(
        {
            "matmul.fp32_tflops": 10 * 2 * 128**3 / 1e12,
            "memory.memory_bandwidth_gb_s": 10 * 2 * 2**20 / 1e9,
            "transfer.to_device_bandwidth_gb_s": 10 * 2**20 / 1e9,
            "transfer.to_host_bandwidth_gb_s": 10 * 2**20 / 1e9,
            "sustained.sustained_tflops": 10 * 2 * 128**3 / 1e12,
            "matmul.wrong_values": 1,
            "memory.wrong_values": 1,
            "transfer.wrong_values": 1,
            "sustained.wrong_values": 1,
            "sound_fp16.wrong_values": 0,
            "stays_near": 1,
        }
    )
