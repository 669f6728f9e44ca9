import json
import os
import subprocess
import sys
import time

import pytest

from rigbench.linux.system import boot_id
from tests.support.nvml import (
    DRIVER_MISMATCH,
    GPU_IS_LOST,
    NO_PERMISSION,
    NOT_READY,
    NOT_SUPPORTED,
    STEP_S,
    UNKNOWN,
    SimulatedNvml,
)
from tests.support.rapl import SimulatedRapl
from tests.support.trials import PAUSE, measure, paused
from tests.support.waiting import wait_until

GIB = 2**30
MIG = "MIG-1c5c9a4e-0000-5000-8000-000000000001"


@pytest.fixture
def nvml(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return SimulatedNvml(tmp_path / "nvml", watts=[250, 100])


def drawn(watts, metrics):
    """Within a step of the counter, and what a loaded machine puts between it and the clock."""
    return pytest.approx(watts * metrics["wall_s"], abs=watts * (STEP_S + 0.025))


def methods(trial):
    return [device["energy_method"] for device in trial["devices"] if device["kind"] == "gpu"]


def gpu_flags(trial):
    return [flag for flag in trial["flags"] if flag.startswith("gpu_")]


def test_two_gpus_give_every_metric_and_their_counters_are_read_seldom(nvml, tmp_path):
    nvml.gpus[1].temperature, nvml.gpus[1].utilization = 71, 20
    trial = measure(tmp_path, nvml.env, "sleep 1.2", "--interval", "0.01")
    metrics = trial["metrics"]
    assert metrics["energy_j"] == metrics["gpu_energy_j"] == drawn(350, metrics)
    assert metrics["gpu_mean_power_w"] == metrics["gpu_energy_j"] / metrics["wall_s"]
    assert metrics["gpu_peak_memory_bytes"] == 4 * GIB
    assert (metrics["gpu_utilization_percent"], metrics["gpu_memory_utilization_percent"]) == (
        50,
        30,
    )
    assert metrics["gpu_peak_temperature_c"] == 71
    assert [device["id"] for device in trial["devices"]] == [gpu.uuid for gpu in nvml.gpus]
    assert (methods(trial), gpu_flags(trial)) == (["counter", "counter"], [])
    assert nvml.gpus[0].counter_reads <= 2 + metrics["wall_s"]


def test_at_steady_power_the_counters_step_leaves_no_error(nvml, tmp_path):
    metrics = measure(tmp_path, nvml.env, "sleep 0.55")["metrics"]
    assert metrics["gpu_energy_j"] == pytest.approx(350 * metrics["wall_s"], rel=0.001)


@pytest.mark.parametrize("code", [NOT_SUPPORTED, NOT_READY])
def test_without_a_counter_power_is_integrated_over_real_time(nvml, tmp_path, code):
    nvml.gpus[0].fail(code, "energy")
    trial = measure(tmp_path, nvml.env, "sleep 0.6", "--interval", "60")
    assert trial["devices"][0]["metrics"]["energy_j"] == pytest.approx(
        250 * trial["metrics"]["wall_s"]
    )
    assert methods(trial) == ["power", "counter"]
    assert f"error {code}" in trial["flag_details"]["gpu_energy_from_power"]


def test_one_unsupported_query_spoils_nothing_else(nvml, tmp_path):
    nvml.gpus[1].fail(NOT_SUPPORTED, "memory", "power", "processes", "events")
    trial = measure(tmp_path, nvml.env, "sleep 0.6")
    gpu_missing = {name: why for name, why in trial["missing"].items() if name.startswith("gpu_")}
    assert list(gpu_missing) == ["gpu_peak_memory_bytes"]
    assert "GPU 1 gave no memory reading" in gpu_missing["gpu_peak_memory_bytes"]
    assert trial["metrics"]["gpu_energy_j"] == drawn(350, trial["metrics"])


def test_gpus_with_no_meter_leave_the_cpus_energy(nvml, sysfs, tmp_path):
    for gpu in nvml.gpus:
        gpu.fail(NOT_SUPPORTED, "energy", "power")
    with SimulatedRapl(sysfs):
        trial = measure(tmp_path, nvml.env, "sleep 0.1")
    assert trial["energy_parts"] == ["cpu", "dram"]
    assert trial["metrics"]["energy_j"] > 0
    assert trial["metrics"]["gpu_energy_j"] is None


@pytest.mark.parametrize(
    ("visible", "measured"),
    [
        ("", []),
        ("1", [1]),
        ("1, 0", [1, 0]),
        ("{1:.12}", [1]),
        ("0,7,1", [0]),
        ("0,0", []),
        (MIG, [1]),
        ("MIG-{0}/1/0", [0]),
    ],
)
def test_cuda_visible_devices_decides_what_is_measured(nvml, tmp_path, visible, measured):
    nvml.gpus[1].divide({MIG: GIB})
    uuids = [gpu.uuid for gpu in nvml.gpus]
    env = {**nvml.env, "CUDA_VISIBLE_DEVICES": visible.format(*uuids)}
    trial = measure(tmp_path, env, 'printf %s "$CUDA_VISIBLE_DEVICES" > seen')
    assert [device["id"] for device in trial["devices"]] == [uuids[index] for index in measured]
    assert (tmp_path / "seen").read_text() == env["CUDA_VISIBLE_DEVICES"]
    assert trial["energy_parts"] == (["gpu"] if measured else [])
    assert (trial["metrics"]["gpu_energy_j"] is None) == (not measured)
    assert ("gpu_shared" in trial["flags"]) == (1 in measured or visible.startswith("MIG"))


def test_a_number_among_unlike_gpus_is_never_left_to_cudas_own_order(nvml, tmp_path):
    nvml.gpus[1].name = b"NVIDIA Faster GPU"
    env = {**nvml.env, "CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "FASTEST_FIRST"}
    measure(tmp_path, env, 'printf %s "$CUDA_VISIBLE_DEVICES" > seen')
    assert (tmp_path / "seen").read_text() == nvml.gpus[1].uuid

    source = "from rigbench.measuring.bench import Bench\n"
    source += "w = Bench().window(); w.open(); print(w.close())"
    in_process = subprocess.check_output([sys.executable, "-c", source], env={**os.environ, **env})
    assert b"'gpu_energy_j': None" in in_process
    assert b"set CUDA_DEVICE_ORDER=PCI_BUS_ID" in in_process


def test_a_frozen_counter_is_replaced_by_power(nvml, tmp_path):
    nvml.gpus[0].set_watts(250, counter_scale=0)
    trial = measure(tmp_path, nvml.env, "sleep 0.7")
    assert trial["metrics"]["gpu_energy_j"] == drawn(350, trial["metrics"])
    assert (methods(trial), gpu_flags(trial)) == (["power", "counter"], ["gpu_counter_frozen"])


def test_a_counter_that_goes_backwards_is_replaced_by_power(nvml, tmp_path):
    with paused(tmp_path, measure, tmp_path, nvml.env, f"sleep 0.6; {PAUSE}") as future:
        nvml.gpus[0].joules_when_changed = 0
    trial = future.result()
    assert trial["metrics"]["gpu_energy_j"] == drawn(350, trial["metrics"])
    assert gpu_flags(trial) == ["gpu_counter_backwards"]


def test_a_counter_that_disagrees_with_power_is_flagged_and_both_are_kept(nvml, tmp_path):
    nvml.gpus[0].set_watts(250, counter_scale=0.5)
    trial = measure(tmp_path, nvml.env, "sleep 1")
    kept = trial["devices"][0]["metrics"]
    assert kept["counter_energy_j"] == drawn(125, trial["metrics"])
    assert kept["integrated_energy_j"] == drawn(250, trial["metrics"])
    assert gpu_flags(trial) == ["gpu_energy_disagrees"]


@pytest.mark.parametrize(
    ("code", "has_counter"), [(GPU_IS_LOST, True), (UNKNOWN, True), (UNKNOWN, False)]
)
def test_a_lost_gpu_does_not_look_like_a_saving(nvml, sysfs, tmp_path, code, has_counter):
    nvml.gpus[1].fail(0 if has_counter else NOT_SUPPORTED, "energy")
    with (
        SimulatedRapl(sysfs),
        paused(tmp_path, measure, tmp_path, nvml.env, f"sleep 0.2; {PAUSE}") as future,
    ):
        nvml.gpus[1].fail(code)
    trial = future.result()
    for name in ("energy_j", "gpu_energy_j", "gpu_utilization_percent"):
        assert trial["metrics"][name] is None
        assert "GPU 1 was lost" in trial["missing"][name]
        assert trial["missing_codes"][name] == "device_lost"
    assert trial["energy_parts"] == ["cpu", "dram", "gpu"]
    assert "gpu_lost" in trial["flags"]


def test_the_counter_serves_alone_once_power_fails(nvml, tmp_path):
    with paused(tmp_path, measure, tmp_path, nvml.env, f"{PAUSE}; sleep 0.6") as future:
        nvml.gpus[0].fail(UNKNOWN, "power")
    trial = future.result()
    assert trial["metrics"]["gpu_energy_j"] == drawn(350, trial["metrics"])
    assert trial["devices"][0]["metrics"]["integrated_energy_j"] is None


@pytest.mark.timing
def test_the_time_that_counters_take_to_read_is_in_no_figure(tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", watts=[100] * 8)
    source = """
import json, time
from rigbench.measuring.bench import Bench
with Bench() as bench:
    window = bench.window(gpu_uuids=[gpu.uuid for gpu in bench.gpus])
    window.open()
    time.sleep(0.5)
    print(json.dumps([window.close(), bench.read_idle(0.5).of_host()]))
"""
    env = {**os.environ, **nvml.env, "SIMULATED_NVML_COUNTER_BUSY_S": "0.03"}
    trial, idle = json.loads(subprocess.check_output([sys.executable, "-c", source], env=env))
    joules = [device["metrics"]["counter_energy_j"] for device in trial["devices"]]
    assert joules == [drawn(100, trial["metrics"])] * 8
    idle_j = [watts * idle["seconds"] for watts in idle["gpu_power_w"].values()]
    assert idle_j == [drawn(100, {"wall_s": idle["seconds"]})] * 8
    assert trial["metrics"]["cpu_s"] < 8 * 0.03


def test_a_long_interval_still_sees_the_gpu_at_work(nvml, tmp_path):
    gpu = nvml.gpus[0]
    env = {**nvml.env, "CUDA_VISIBLE_DEVICES": "0"}
    with paused(tmp_path, measure, tmp_path, env, PAUSE, "--interval", "3600") as future:
        gpu.memory_used, reads = 9 * GIB, gpu.counter_reads
        wait_until(lambda: gpu.counter_reads >= reads + 3)
        gpu.memory_used = gpu.utilization = 0
    metrics = future.result()["metrics"]
    assert metrics["gpu_peak_memory_bytes"] == 9 * GIB
    assert metrics["gpu_utilization_percent"] > 0


def test_the_time_that_monitors_take_to_start_is_in_no_mean(nvml):
    source = """
import itertools, time, types
from rigbench.measuring.bench import Bench
from rigbench.gpu import state
started_s, ticks, readings = [], itertools.count(), iter([0])
state.time = types.SimpleNamespace(monotonic=lambda: sum(started_s) + next(ticks))
def rates(*_):
    return types.SimpleNamespace(gpu=next(readings, 100), memory=0)
with Bench() as bench:
    import pynvml
    pynvml.nvmlDeviceGetUtilizationRates = rates
    slow = types.SimpleNamespace(start=lambda *_: started_s.append(1000))
    window = bench.window(monitors=[slow], gpu_uuids=[bench.gpus[0].uuid])
    window.open()
    while readings.__length_hint__():
        time.sleep(0.01)
    print(window.close()["metrics"]["gpu_utilization_percent"])
"""
    mean = subprocess.check_output([sys.executable, "-c", source], env={**os.environ, **nvml.env})
    assert 50 <= float(mean) < 100  # Only the first of equally long readings was idle.


@pytest.mark.parametrize(("code", "is_whole"), [(GPU_IS_LOST, False), (NO_PERMISSION, True)])
def test_a_gpu_that_will_not_open_voids_the_total_unless_it_is_not_ours(
    nvml, tmp_path, code, is_whole
):
    nvml.gpus[0].fail(code)
    assert (measure(tmp_path, nvml.env, "true")["metrics"]["energy_j"] is not None) == is_whole


def test_a_driver_mismatch_says_to_reboot(tmp_path):
    nvml = SimulatedNvml(tmp_path / "nvml", init_error=DRIVER_MISMATCH)
    trial = measure(tmp_path, nvml.env, "true")
    assert "upgrade (NVML error 18); fix: `sudo reboot`" in trial["missing"]["gpu_energy_j"]
    assert trial["missing_codes"]["gpu_energy_j"] == "no_driver"


def test_a_window_shorter_than_the_counters_step_is_flagged_and_never_zero(nvml, tmp_path):
    trial = measure(tmp_path, nvml.env, "true")
    assert trial["metrics"]["gpu_energy_j"] > 0
    assert trial["metrics"]["gpu_energy_j"] == drawn(350, trial["metrics"])
    assert ("short_window" in trial["flags"]) == (trial["metrics"]["wall_s"] < 0.5)


def test_phases_get_their_own_gpu_energy(nvml, tmp_path):
    phase = '(echo begin work; sleep 0.6; echo end) > "$RIGBENCH_EVENTS"'
    script = f"{phase}; {PAUSE}; {phase}"
    with paused(tmp_path, measure, tmp_path, nvml.env, script) as future:
        time.sleep(STEP_S)
        nvml.gpus[0].set_watts(700)
        time.sleep(STEP_S)
    first, second = (each["metrics"] for each in future.result()["phases"])
    assert first["gpu_energy_j"] == drawn(350, first)
    assert second["gpu_energy_j"] == drawn(800, second)


@pytest.mark.parametrize(("events", "flags"), [(0x4, []), (0x20, ["gpu_throttled"])])
def test_heat_is_flagged_and_a_power_cap_only_recorded(nvml, tmp_path, events, flags):
    nvml.gpus[0].clock_events = events
    trial = measure(tmp_path, nvml.env, "true")
    assert gpu_flags(trial) == flags
    assert trial["devices"][0]["metrics"]["power_capped_percent"] == (0 if flags else 100)


@pytest.fixture
def provisioned(nvml, tmp_path):
    """The environment of a host whose first GPU was locked at 1200 MHz when it booted."""
    nvml.gpus[0].locked_min = nvml.gpus[0].locked_max = 1200
    (tmp_path / f"lock.clock-{nvml.gpus[0].uuid}").write_text(f"{boot_id()} 1200\n")
    return nvml.env | {"RIGBENCH_LOCK": str(tmp_path / "lock")}


def test_only_a_locked_clock_is_judged(nvml, provisioned, tmp_path):
    trial = measure(tmp_path, provisioned, "sleep 0.3")
    locked, free = (device["metrics"] for device in trial["devices"])
    assert (locked["locked_clock_mhz"], locked["mean_clock_mhz"]) == (1200, 1200)
    assert gpu_flags(trial) == []
    assert "locked_clock_mhz" not in free
    assert free["mean_clock_mhz"] == 1410


@pytest.mark.parametrize(
    ("locked", "events", "mean", "flags"),
    [
        (0, 0, 1410, ["gpu_clock_not_held"]),
        (900, 0, 900, ["gpu_clock_not_held"]),
        (900, 4, 900, []),
    ],
)
def test_a_provisioned_lock_is_checked(nvml, provisioned, tmp_path, locked, events, mean, flags):
    nvml.gpus[0].locked_max, nvml.gpus[0].clock_events = locked, events
    trial = measure(tmp_path, provisioned, "sleep 0.6")
    assert gpu_flags(trial) == flags
    assert trial["devices"][0]["metrics"]["mean_clock_mhz"] == mean


@pytest.mark.parametrize(("error", "why"), [(NOT_SUPPORTED, "not support"), (0, "impossible")])
def test_a_clock_that_cannot_be_read_is_not_taken_as_held(nvml, provisioned, tmp_path, error, why):
    nvml.gpus[0].clock_mhz = 2**32 - 1
    nvml.gpus[0].fail(error, "clock")
    trial = measure(tmp_path, provisioned, "true")
    assert gpu_flags(trial) == ["gpu_clock_unread"]
    assert why in trial["devices"][0]["missing"]["mean_clock_mhz"]


def test_another_process_on_the_gpu_is_flagged_and_the_workloads_own_is_not(nvml, tmp_path):
    with paused(tmp_path, measure, tmp_path, nvml.env, f"echo $$ > pid; {PAUSE}; sleep 0.5") as own:
        nvml.gpus[0].process = int((tmp_path / "pid").read_text())
    assert gpu_flags(own.result()) == []
    nvml.gpus[0].process = os.getpid()
    assert (
        f"process {os.getpid()}" in measure(tmp_path, nvml.env, "true")["flag_details"]["gpu_busy"]
    )


def test_the_specs_choice_of_gpus_idle_power_and_temperature(nvml):
    source = """
import json, sys
from rigbench.errors import RigbenchError
from rigbench.measuring.bench import Bench
def select(*arguments):
    try:
        return bench.select_gpus(*arguments)
    except RigbenchError as error:
        return str(error)
with Bench() as bench:
    chosen = [select(*arguments) for arguments in json.loads(sys.argv[1])]
    heat = [bench.temperature_c(uuids) for uuids in ([bench.gpus[0].uuid], None, [])]
    print(json.dumps([chosen, heat, bench.read_idle(0.1).of_host()["gpu_power_w"]]))
"""
    first, second = (gpu.uuid for gpu in nvml.gpus)
    nvml.gpus[1].temperature = 80
    cases = [
        ((None, None, {}), None),
        ((0, None, {}), []),
        ((1, None, {}), [first]),
        (("all", None, {}), [first, second]),
        ((1, None, {"CUDA_VISIBLE_DEVICES": "1"}), [second]),
        ((None, ["1", first], {}), [second, first]),
        ((3, None, {}), "the workload asks for `gpus: 3`, but this host offers 2"),
        ((None, ["2"], {}), "gpu_ids names GPU 2, which this host lacks: it has 0, 1"),
    ]
    command = [sys.executable, "-c", source, json.dumps([asked for asked, _ in cases])]
    chosen, heat, idle = json.loads(
        subprocess.check_output(command, env={**os.environ, **nvml.env})
    )
    assert chosen == [expected for _, expected in cases]
    assert heat == [60, 80, None]
    assert idle == pytest.approx({first: 250, second: 100}, rel=0.5)
