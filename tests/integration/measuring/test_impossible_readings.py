"""A value that no device can give reaches no figure, through the real sampler."""

import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from rigbench.api import Gauge, MonitorResult
from rigbench.linux import system
from rigbench.measuring.bench import Bench
from rigbench.model.reason import Reason
from tests.support.nvml import NOT_SUPPORTED, STEP_S, SimulatedNvml
from tests.support.rapl import SimulatedRapl, Zone, laptop
from tests.support.trials import PAUSE, Runner, measure, paused

SENTINEL = 0xFFFFFFFF


def in_phase(name, command):
    return f'echo begin {name} > "$RIGBENCH_EVENTS"; {command}; echo end > "$RIGBENCH_EVENTS"'


def drawn(watts, metrics, slack_s=STEP_S + 0.025):
    return pytest.approx(watts * metrics["wall_s"], abs=watts * slack_s)


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return SimulatedNvml(tmp_path / "nvml", watts=[250] * 4)


def test_a_leap_reaches_no_total_device_phase_or_sample(sysfs, tmp_path):
    with SimulatedRapl(sysfs, laptop()) as rapl, Bench() as bench:
        run = Runner(bench, tmp_path)
        leaps = "; ".join(rapl.leap_command(f"intel-rapl:{zone}", 1000) for zone in (0, 1))
        phases = {"a": "sleep 0.3", "b": f"sleep 0.2; {leaps}; sleep 0.3", "c": "sleep 0.3"}
        trial = run("; ".join(in_phase(*each) for each in phases.items()))
    before, during, after = trial["phases"]
    for span in (trial, during):
        assert span["metrics"]["energy_j"] is span["metrics"]["cpu_energy_j"] is None
        assert "package-0 leapt" in span["missing"]["energy_j"]
        assert span["metrics"]["dram_energy_j"] == drawn(2, span["metrics"])
    for span in (before, after):
        assert span["metrics"]["energy_j"] == drawn(27, span["metrics"])
    null = [device["id"] for device in trial["devices"] if device["metrics"]["energy_j"] is None]
    assert null == ["package-0", "psys"]
    assert 20 < max(float(row["cpu_power_w"] or 0) for row in run.samples()) < 200
    assert "impossible_reading" in trial["flags"]


def test_a_leap_is_seen_in_the_record_that_sums_many_repeats_of_a_phase(sysfs, tmp_path):
    with SimulatedRapl(sysfs, [Zone("intel-rapl:0", "package-0", 15, "cpu")]) as rapl:
        leap = in_phase("step", f"{rapl.leap_command('intel-rapl:0', 1e5)}; sleep 0.1")
        many = f"for _ in $(seq 1000); do {in_phase('step', ':')}; done"
        trial = measure(tmp_path, {}, f"{many}; {leap}; sleep 0.4; {in_phase('step', 'sleep .1')}")
    assert "leapt" in trial["phases"][-1]["missing"]["energy_j"]


def test_a_gpus_counter_and_power_stand_in_for_each_other(nvml, tmp_path):
    leaping, absurd, zero, uncounted = nvml.gpus
    uncounted.fail(NOT_SUPPORTED, "energy")
    with paused(tmp_path, measure, tmp_path, nvml.env, f"sleep 0.3; {PAUSE}") as future:
        leaping.joules_when_changed += 2000
        absurd.power_mw, zero.power_mw, uncounted.power_mw = SENTINEL, 0, 9_000_000
        time.sleep(0.6)
    trial = future.result()
    *sound, unknown = trial["devices"]
    assert [device["energy_method"] for device in sound] == ["power", "counter", "counter"]
    for device in sound:
        assert device["metrics"]["energy_j"] == drawn(250, trial["metrics"])
    assert [device["metrics"]["counter_energy_j"] is None for device in sound] == [1, 0, 0]
    assert [device["metrics"]["integrated_energy_j"] is None for device in sound] == [0, 1, 1]
    assert unknown["metrics"]["energy_j"] is trial["metrics"]["gpu_mean_power_w"] is None
    assert "read 9,000 W, which is impossible" in trial["missing"]["energy_j"]
    assert {"gpu_counter_leapt", "impossible_reading"} <= set(trial["flags"])


def test_the_largest_gpus_and_spikes_over_the_limit_are_believed(tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[1400, 800])
    nvml.gpus[0].limit_mw = nvml.gpus[0].most_limit_mw = 1_400_000
    trial = measure(tmp_path, nvml.env, "sleep 0.6")
    assert trial["metrics"]["gpu_energy_j"] == drawn(2200, trial["metrics"])
    assert [device["energy_method"] for device in trial["devices"]] == ["counter"] * 2
    assert "impossible_reading" not in trial["flags"]


def test_a_gpus_impossible_state_reaches_no_figure_sample_fact_or_cool_down(nvml, tmp_path):
    gpu = nvml.gpus[0]
    gpu.utilization, gpu.temperature, gpu.memory_used = 250, 511, 17 * 2**30
    gpu.clock_events, gpu.limit_mw, gpu.power_mw = 2**64 - 1, SENTINEL, SENTINEL
    nvml.gpus[1].memory_total = 2**64 - 1
    source = """
import json, pathlib, time
from rigbench.measuring import facts
from rigbench.measuring.bench import Bench
with Bench() as bench:
    window = bench.window(folder=pathlib.Path(), gpu_uuids=[bench.gpus[0].uuid])
    window.open()
    time.sleep(0.3)
    left_out = []
    heat = bench.temperature_c(None, left_out)
    print(json.dumps([window.close(), facts.gather(bench), heat, left_out]))
"""
    env = {**os.environ, **nvml.env, "DOCKER_HOST": f"unix://{tmp_path}/none"}
    output = subprocess.check_output([sys.executable, "-c", source], env=env, cwd=tmp_path)
    trial, facts, heat, left_out = json.loads(output)
    for name in ("gpu_utilization_percent", "gpu_peak_temperature_c", "gpu_peak_memory_bytes"):
        assert trial["metrics"][name] is None
        assert "impossible" in trial["missing"][name]
    assert trial["metrics"]["gpu_memory_utilization_percent"] == 30
    assert "gpu_throttled" not in trial["flags"]
    rows = Runner(None, tmp_path).samples()
    filled = {name for row in rows for name, cell in row.items() if cell and "gpu" in name}
    assert filled == {"gpu0_memory_utilization_percent"}
    assert facts["settings"]["gpus"][gpu.uuid]["power_limit_w"] is None
    assert facts["hardware"]["gpus"][1]["memory_bytes"] is None
    assert (heat, left_out) == (60, ["GPU 0's temperature read 511 °C, which is impossible"])


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("wall_power_w", 300, 300),
        ("clock_offset_s", -2.5, -2.5),
        ("wall_power_w", -3, None),
        ("wall_power_w", SENTINEL, None),
        ("wall_energy_j", -1, None),
        ("inlet_c", -300, None),
        ("score", float("nan"), None),
        ("score", float("inf"), None),
        ("score", "high", None),
        ("score", None, None),
    ],
)
def test_a_users_monitor_is_held_to_its_unit(name, value, kept):
    result = MonitorResult({f"own_{name}": value})
    own = SimpleNamespace(start=lambda *_: None, stop=lambda *_: result)
    with Bench() as bench:
        window = bench.window(monitors=[own, Gauge(name, lambda: value)])
        window.open()
        time.sleep(0.01)
        trial = window.close()
    for metric in (name, f"own_{name}"):
        assert trial["metrics"][metric] == pytest.approx(kept)
        assert (metric in trial["missing"]) == (kept is None)


@pytest.mark.parametrize(("total", "busy"), [(1, -5), (1e9, 1e9), (1, 3)])
def test_cpu_times_that_leap_or_go_back_give_no_load(total, busy):
    before = system.CpuTimes(100, 50, 50, moment=0)
    assert system.CpuTimes(101, 50.5, 50, moment=1).busy_since(before) == 50
    assert isinstance(system.CpuTimes(100 + total, 50 + busy, 50, 1).busy_since(before), Reason)


def test_more_memory_available_than_there_is_gives_no_figure(tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 100 kB\nMemAvailable: 900 kB\n")
    monkeypatch.setattr(system, "PROC", str(tmp_path))
    assert system.used_memory_bytes() is None
