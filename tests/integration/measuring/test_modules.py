"""GPUs that share a package, and so a meter, with their CPU."""

import json
import subprocess
import sys

import pytest

from rigbench.gpu import nvidia, nvidia_calls
from tests.support.nvml import BLACKWELL, NO_PERMISSION, NOT_SUPPORTED, SimulatedNvml
from tests.support.rapl import SimulatedRapl
from tests.support.trials import measure

NET = """
import json, time, types
from rigbench.agent.idle_power import UNTUNED, Baselines
from rigbench.measuring.bench import Bench
with Bench() as bench:
    baselines = Baselines(bench, 0.25, types.SimpleNamespace(check=lambda: None))
    baselines._tries = 1
    baselines.measure(UNTUNED, None)
    window = bench.window()
    window.open()
    time.sleep(0.3)
    trial = window.close()
    print(json.dumps([trial, baselines.of(trial, UNTUNED, None)[0]["power_w"]]))
"""


@pytest.fixture
def gpus(tmp_path, monkeypatch, sysfs):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def simulate(*watts):
        nvml = SimulatedNvml(tmp_path / "nvml", watts=watts)
        for name, value in nvml.env.items():
            monkeypatch.setenv(name, value)
        return nvml.gpus

    return simulate


def mean_watts(trial):
    metrics = trial["metrics"]
    joules = {name: j for name, j in metrics.items() if name.endswith("energy_j") and j is not None}
    return pytest.approx({name: j / metrics["wall_s"] for name, j in joules.items()}, rel=0.02)


def gpu_flags(trial):
    return [flag for flag in trial["flags"] if flag.startswith("gpu_")]


def test_grace_hoppers_counter_is_the_modules_whichever_gpu_is_used(gpus, tmp_path):
    for gpu, module_w in zip(gpus(400, 100), (500, 170), strict=True):
        gpu.put_in_module(module_w)
        gpu.pcie_width = 1
    trial = measure(tmp_path, {"CUDA_VISIBLE_DEVICES": "0"}, "sleep 0.6")
    assert mean_watts(trial) == {"module_energy_j": 670, "gpu_energy_j": 400, "energy_j": 670}
    assert (trial["energy_parts"], gpu_flags(trial)) == (["module"], [])
    assert [(d["kind"], d["energy_method"], d.get("covers")) for d in trial["devices"]] == [
        *[("module", "counter", ["cpu", "dram", "gpu"])] * 2,
        ("gpu", "power", None),
    ]


def test_beside_a_discrete_gpu_no_joule_is_dropped_or_counted_twice(gpus):
    gpus(400, 100)[0].put_in_module(500)
    trial, idle_w = json.loads(subprocess.check_output([sys.executable, "-c", NET]))
    assert mean_watts(trial) == {"module_energy_j": 500, "gpu_energy_j": 100, "energy_j": 600}
    assert idle_w == pytest.approx(600, rel=0.02)


def test_a_module_replaces_the_cpus_own_meter(gpus, sysfs, tmp_path):
    gpus(400)[0].put_in_module(700)
    with SimulatedRapl(sysfs):
        trial = measure(tmp_path, {}, "true")
    assert trial["metrics"]["energy_j"] == trial["metrics"]["module_energy_j"]
    assert trial["energy_parts"] == ["module"]


@pytest.mark.parametrize("nodes", [("0", "0", "1", "1"), ("-1",) * 4])
def test_grace_blackwells_two_gpus_report_one_module(gpus, sysfs, tmp_path, nodes):
    for index, gpu in enumerate(gpus(390, 200, 200, 200)):
        gpu.put_in_module(730 if index < 2 else 540, BLACKWELL)
        (device := sysfs / f"bus/pci/devices/{9 + index:04x}:01:00.0").mkdir(parents=True)
        (device / "numa_node").write_text(nodes[index] + "\n")
    trial = measure(tmp_path, {}, "true")
    if nodes[0] == "0":
        assert mean_watts(trial) == {"module_energy_j": 1270, "gpu_energy_j": 990, "energy_j": 1270}
    else:
        assert mean_watts(trial) == {"gpu_energy_j": 990, "energy_j": 990}
        assert "not known which GPUs share" in trial["missing"]["module_energy_j"]
    assert gpu_flags(trial) == []


def test_some_of_the_modules_are_not_passed_off_as_all(gpus, tmp_path):
    ours, hidden = gpus(400, 400)
    ours.put_in_module(500)
    hidden.fail(NO_PERMISSION)
    trial = measure(tmp_path, {}, "true")
    assert mean_watts(trial) == {"gpu_energy_j": 400, "energy_j": 400}
    assert "only 1 of the 2 GPUs" in trial["missing"]["module_energy_j"]


def test_a_module_needs_a_cpu_in_it(gpus):
    sxm, ignoring, gb10, old_driver, no_field = gpus(*[400] * 5)
    sxm.module_watts = 450
    ignoring.ignores_scope = 1
    gb10.c2c, gb10.architecture = 1, BLACKWELL
    old_driver.put_in_module(500)
    no_field.put_in_module(500)
    no_field.fail(NOT_SUPPORTED, "instant")
    for gpu in (ignoring, old_driver):
        gpu.fail(NOT_SUPPORTED, "c2c")
    source = (
        "from rigbench.gpu.nvidia import Nvml; print([len(g.module_parts) for g in Nvml().gpus])"
    )
    assert json.loads(subprocess.check_output([sys.executable, "-c", source])) == [0, 0, 0, 3, 3]


def test_a_gpu_whose_power_rises_between_two_readings_is_no_module(monkeypatch):
    def call(function, *_):
        if function == "nvmlDeviceGetUUID":
            return "GPU-0"
        raise nvidia_calls.NvmlError(NOT_SUPPORTED)

    watts = iter([60, 300, 300])  # From a driver that ignores the scope.
    monkeypatch.setattr(nvidia, "call", call)
    monkeypatch.setattr(nvidia, "instant_power_reader", lambda *_: watts.__next__)
    assert not nvidia.NvidiaGpu(0, None).module_parts


def test_power_is_the_instant_reading_where_the_driver_has_one(gpus, tmp_path):
    new, old = gpus(300, 300)
    new.mean_watts = old.mean_watts = 120
    old.fail(NOT_SUPPORTED, "instant")
    trial = measure(tmp_path, {}, "true")
    watts = [
        d["metrics"]["integrated_energy_j"] / trial["metrics"]["wall_s"] for d in trial["devices"]
    ]
    assert watts == pytest.approx([300, 120])
