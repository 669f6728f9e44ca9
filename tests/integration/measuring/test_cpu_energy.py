import time
from contextlib import ExitStack

import pytest

from rigbench.measuring.bench import Bench
from tests.support.rapl import AMD, INTEL, SimulatedRapl, dies, laptop, server
from tests.support.trials import PAUSE, Runner, measure, paused, python

# What a loaded machine can put between a counter's update, its reading and the clock's.
SLACK_S = 0.025


@pytest.fixture
def rig(sysfs, tmp_path):
    with ExitStack() as stack:

        def build(zones=None, vendor=INTEL):
            rapl = stack.enter_context(SimulatedRapl(sysfs, zones, vendor))
            return rapl, Runner(stack.enter_context(Bench()), tmp_path)

        yield build


def drawn(watts, metrics):
    return pytest.approx(watts * metrics["wall_s"], abs=watts * SLACK_S)


@pytest.mark.parametrize(
    ("zones", "vendor", "cpu_w", "dram_w"),
    [
        (server(), INTEL, 200, 20),
        (laptop(), INTEL, 25, 2),
        (dies(2, 8, 140, repeated=True), AMD, 280, 0),
        (dies(2, 2, 90, repeated=False), INTEL, 360, 0),
    ],
    ids=["server", "laptop", "amd-dies", "intel-dies"],
)
def test_energy_is_the_known_power_times_the_time(rig, zones, vendor, cpu_w, dram_w):
    _, run = rig(zones, vendor)
    trial = run(["sleep", "0.6"])
    metrics = trial["metrics"]
    assert metrics["cpu_energy_j"] == drawn(cpu_w, metrics)
    assert metrics["dram_energy_j"] == (drawn(dram_w, metrics) if dram_w else None)
    assert metrics["energy_j"] == metrics["cpu_energy_j"] + (metrics["dram_energy_j"] or 0)
    assert trial["energy_parts"] == (["cpu", "dram"] if dram_w else ["cpu"])
    packages = [each["metrics"]["energy_j"] for each in trial["devices"] if each["kind"] == "cpu"]
    assert sum(packages) == pytest.approx(metrics["cpu_energy_j"])
    powers = sorted(float(row["cpu_power_w"]) for row in run.samples() if row["cpu_power_w"])
    assert powers[len(powers) // 2] == pytest.approx(cpu_w, rel=0.1)


@pytest.mark.slow
def test_five_seconds_are_within_half_a_percent(rig):
    _, run = rig()
    metrics = run(["sleep", "5"])["metrics"]
    assert metrics["cpu_energy_j"] == pytest.approx(200 * metrics["wall_s"], rel=0.005)
    assert metrics["dram_energy_j"] == pytest.approx(20 * metrics["wall_s"], rel=0.005)


def test_several_wraps_between_two_samples_are_all_counted(rig):
    _, run = rig(server(1, cpu_w=100, range_uj=40_000_000))
    metrics = run(["sleep", "1.3"], interval_s=3600)["metrics"]
    assert metrics["cpu_energy_j"] == drawn(100, metrics)
    assert len(run.samples()) == 1


def test_a_wrap_that_we_may_have_slept_through_is_null(sysfs, tmp_path):
    script = (
        "us=$(cut -d' ' -f4 /proc/$PPID/stat); sleep 0.2; kill -STOP $us; sleep 0.6; kill -CONT $us"
    )
    with SimulatedRapl(sysfs, server(1, cpu_w=100, range_uj=40_000_000)):
        trial = measure(tmp_path, {}, script)
    assert trial["metrics"]["cpu_energy_j"] is None
    assert "may have wrapped unseen" in trial["missing"]["cpu_energy_j"]
    assert trial["metrics"]["dram_energy_j"] == drawn(10, trial["metrics"])


@pytest.mark.parametrize("thaws", [False, True])
def test_a_counter_that_freezes_mid_trial_voids_its_totals(rig, thaws):
    rapl, run = rig()
    with paused(run.folder, run, f"sleep 0.2; {PAUSE}") as future:
        rapl.set_watts("intel-rapl:1", 0)
        time.sleep(1)
        rapl.set_watts("intel-rapl:1", 100 * thaws)
    trial = future.result()
    assert trial["metrics"]["cpu_energy_j"] is trial["metrics"]["energy_j"] is None
    assert "package-1 stood still" in trial["missing"]["energy_j"]
    assert trial["metrics"]["dram_energy_j"] == drawn(20, trial["metrics"])
    assert trial["energy_parts"] == ["cpu", "dram"]


def test_each_phase_gets_its_own_energy_whatever_the_interval(rig):
    rapl, run = rig(server(1, cpu_w=50))
    source = f"""
        import os, time
        from rigbench import metric, phase
        with phase("light"): time.sleep(0.4)
        os.system({PAUSE!r})
        with phase("heavy"):
            time.sleep(0.4); metric("samples", 100); metric("tokens", 0)
    """
    with paused(run.folder, run, python(source), interval_s=60) as future:
        rapl.set_watts("intel-rapl:0", 300)
    trial = future.result()
    light, heavy = (each["metrics"] for each in trial["phases"])
    assert light["cpu_energy_j"] == drawn(50, light)
    assert heavy["cpu_energy_j"] == drawn(300, heavy)
    for metrics in (heavy, trial["metrics"]):
        assert metrics["energy_per_sample_j"] == metrics["energy_j"] / 100
        assert metrics["energy_per_token_j"] is None
    assert "energy_per_sample_j" not in light


def test_idle_power(rig):
    _, run = rig()
    idle = run.bench.read_idle(0.5).of_host()
    assert idle["seconds"] >= 0.5
    assert (idle["cpu_power_w"], idle["dram_power_w"]) == pytest.approx(
        (200, 20), rel=SLACK_S / 0.5
    )


def test_idle_is_not_waited_for_without_a_meter_or_after_cancel(run, rig):
    assert run.bench.read_idle(3600).of_host()["seconds"] == 0
    _, metered = rig()
    metered.bench.cancel()
    assert (
        metered.bench.read_idle(3600).of_host()["missing"]["cpu_power_w"] == "the run was cancelled"
    )


def test_an_idle_reading_has_intervals_and_an_error(sysfs):
    with SimulatedRapl(sysfs, server(1)), Bench() as bench:
        idle = bench.read_idle(0.6).over(["cpu", "dram"])
    assert idle["power_w"] == pytest.approx(110, rel=0.05)
    assert 2 <= idle["readings"] <= 8
    assert 0 < idle["standard_error_w"] < 11
