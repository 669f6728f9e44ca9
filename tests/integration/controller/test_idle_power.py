"""Net energy subtracts an idle reading of the trial's own settings and invocation."""

import csv
import threading
from contextlib import contextmanager

import pytest

from tests.support.cpufreq import SimulatedCpufreq
from tests.support.nvml import SimulatedNvml
from tests.support.rapl import SimulatedRapl, server

CPU_W = {"schedutil": 60, "performance": 120, "powersave": 30}


@contextmanager
def following(function):
    """Keep the simulated hardware in step with its settings."""
    done = threading.Event()

    def follow():
        while not done.wait(0.01):
            function()

    thread = threading.Thread(target=follow)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
def test_each_tuning_has_its_own_idle_power_taken_before_any_work(lab):
    cpufreq = SimulatedCpufreq(lab.folder / "sys", ["schedutil"])
    nvml = SimulatedNvml(lab.folder / "nvml", watts=[75])
    gpu, worked = nvml.gpus[0], lab.marks / "worked"

    def draw():
        governor = cpufreq.files()["policy0/scaling_governor"]
        if governor in CPU_W:  # A host that has worked stays 50 W warmer.
            rapl.set_watts("intel-rapl:0", CPU_W[governor] + 50 * worked.exists())
        if gpu.watts != gpu.limit_mw / 4000:
            gpu.set_watts(gpu.limit_mw / 4000)

    work = {"command": f"touch {worked}; sleep 1"}
    lab.spec(
        {"name": "plain", **work},
        {"name": "fast", **work, "governor": "performance"},
        {"name": "frugal", **work, "governor": "powersave", "gpu_power_limit": 200},
        idle=1,
    )
    with SimulatedRapl(cpufreq.root, server(1, cpu_w=60)) as rapl, following(draw):
        lab.env |= rapl.env | nvml.env
        lab.rigbench("run", "spec.yml", "-e", "ansible_become=false")

    idle = {trial["workload"]: trial["idle"] for trial in lab.trials()}
    assert {name: each["power_w"] for name, each in idle.items()} == pytest.approx(
        {"plain": 60 + 10 + 75, "fast": 120 + 10 + 75, "frugal": 30 + 10 + 50}, rel=0.05
    )
    assert all(0 < each["standard_error_w"] < 20 for each in idle.values())
    assert lab.stored("hosts/localhost/host.json")["idle"]["cpu_power_w"] == pytest.approx(60, 0.05)
    with (lab.latest / "trials.csv").open() as table:
        net_w = [float(row["net_energy_j"]) / float(row["wall_s"]) for row in csv.DictReader(table)]
    assert net_w == pytest.approx([50] * 3, abs=20)
    assert cpufreq.files()["policy0/scaling_governor"] == "schedutil"
