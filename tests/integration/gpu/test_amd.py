"""Real trials on simulated AMD GPUs."""

import json

import pytest

from rigbench.gpu import amd_topology
from rigbench.measuring.bench import Bench
from tests.support.amdgpu import GIB, SimulatedAmdgpu, integrated, mi250, radeon
from tests.support.rapl import SimulatedRapl, Zone
from tests.support.trials import Runner, python

SHOW = "echo $ROCR_VISIBLE_DEVICES/${HIP_VISIBLE_DEVICES-no}/${CUDA_VISIBLE_DEVICES-no}"


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setattr(amd_topology, "DEVICE_FILES", tmp_path / "dev")
    for name in ("ROCR", "HIP", "CUDA"):
        monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
    return tmp_path / "sys"


def mean_w(span, metric="gpu_energy_j"):
    return span["metrics"][metric] / span["metrics"]["wall_s"]


def test_a_trial_and_its_phases_have_the_chosen_gpus_figures(sysfs, tmp_path, monkeypatch):
    SimulatedAmdgpu(sysfs, [radeon(9, 100), radeon(3, 250)])
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    source = f"""
        import os, time, rigbench
        os.system("{SHOW}")
        with rigbench.phase("long"): time.sleep(1)
        with rigbench.phase("short"): pass
    """
    with Bench() as bench:
        run = Runner(bench, tmp_path)
        trial = run(python(source), gpu_uuids=bench.select_gpus(None, ["1"], {}))
    assert run.text() == "GPU-0000000000abc003/no/no\n"
    long, short = trial["phases"]
    assert (mean_w(trial), mean_w(long)) == pytest.approx((250, 250), rel=0.02)
    if short["metrics"]["wall_s"] < 0.2:  # A loaded machine may hold it up.
        assert short["missing_codes"]["gpu_energy_j"] == "too_short"
    names = ("peak_memory_bytes", "utilization_percent", "peak_temperature_c")
    assert [trial["metrics"][f"gpu_{name}"] for name in names] == [GIB, 90, 61]
    assert not [flag for flag in trial["flags"] if flag.startswith("gpu_")]


def test_an_integrated_gpu_leaves_the_cpus_figures_as_they_were(sysfs, tmp_path):
    SimulatedAmdgpu(sysfs, [integrated(0x64, 23)])
    with SimulatedRapl(sysfs, [Zone("intel-rapl:0", "package-0", 25, "cpu")]), Bench() as bench:
        trial = Runner(bench, tmp_path)("sleep 0.6")
    assert trial["energy_parts"] == ["cpu"]
    assert trial["metrics"]["energy_j"] == trial["metrics"]["cpu_energy_j"]
    assert mean_w(trial, "module_energy_j") == pytest.approx(23, rel=0.02)
    assert "module_energy_j" in trial["missing"]["gpu_energy_j"]


@pytest.mark.slow
def test_a_run_on_an_mi250(lab):
    cards = mi250(0xC1, 500)
    cards[0].metrics_version = (1, 9)  # Nothing here would move a counter.
    lab.env |= SimulatedAmdgpu(lab.folder / "sys", cards).env | {"HIP_VISIBLE_DEVICES": "1,0"}
    command = f"sleep 0.6; {SHOW}"
    lab.spec(
        {"name": "both", "command": command, "gpus": 2, "requires": {"gpus": 2}},
        {"name": "second", "command": command, "gpu_ids": [1]},
        {"name": "none", "command": command, "gpus": 0},
        idle="1s",
    )
    lab.rigbench("run", "spec.yml")
    trials = {trial["workload"]: trial for trial in lab.trials()}
    first, second = "GPU-00000000002500c1", "GPU-00000000002510c1"
    shown = {name: lab.stdout(trial).strip() for name, trial in trials.items()}
    assert shown == {"both": f"{second},{first}/no/no", "second": f"{second}/no/no", "none": "//"}
    for name in ("both", "second"):
        assert mean_w(trials[name]) == pytest.approx(500, rel=0.02)
        assert trials[name]["idle"]["power_w"] == pytest.approx(500, rel=0.02)
        assert ("gpu_shared" in trials[name]["flags"]) == (name == "second")
    assert trials["both"]["metrics"]["gpu_utilization_percent"] == 70
    [host] = lab.latest.glob("hosts/*/host.json")
    assert json.loads(host.read_text())["idle"]["gpu_power_w"] == {first: pytest.approx(500, 0.02)}
    assert "AMD Instinct MI250X" in (lab.latest / "report.md").read_text()
