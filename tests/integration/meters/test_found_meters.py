"""The meters that are files, in real trials on simulated trees."""

import json
import re

import pytest

from rigbench.measuring.bench import Bench
from rigbench.model.slurm import GRANT_VARIABLE
from tests.support import sysfs_meters as simulated
from tests.support.nvml import SimulatedNvml
from tests.support.sysfs_meters import SimulatedMeters
from tests.support.trials import python, rigbench

# A quarter of the load lies around the phase.
WORK = """
    import sys, time
    from rigbench import phase

    def set_load(load):
        print(time.monotonic(), load, file=loads, flush=True)

    loads, seconds = open(sys.argv[1], "a"), float(sys.argv[2])
    time.sleep(0.35 * seconds)
    with phase("work"):
        set_load(1)
        time.sleep(seconds)
        set_load(0.25)
    time.sleep(0.35 * seconds)
"""
# How it is built, its ten refresh periods, the parts' watts, and which of them energy_j sums.
HOSTS = {
    "cray": (
        lambda host: host.cray(accelerators=4),
        1.0,
        {"node": 1903, "cpu": 257, "dram": 113, "accelerator": 1400},
        ["cpu", "dram", "accelerator"],
    ),
    "grace": (
        lambda host: host.grace(sockets=2).acpi(1600, period_s=0.1),
        0.5,
        {"cpu": 420, "module": 1240},
        ["module"],
    ),
    "thor": (
        lambda host: host.jetson(simulated.THOR_W, input_w=112),
        1.0,
        {"module": 95, "node": 112},
        ["module"],
    ),
    "acpi": (lambda host: host.acpi(450, period_s=0.2), 2.0, {"node": 450}, []),
}


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    return SimulatedMeters(tmp_path / "sys")


def measure(host, *command, env=None):
    done = rigbench("measure", "--json", "-", "--", *command, cwd=host.root, env=env)
    assert done.returncode == 0, done.stderr
    [trial] = json.loads(done.stdout)
    return trial, done.stderr


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.parametrize("kind", HOSTS)
def test_a_trial_and_a_phase_of_ten_periods_are_within_2_percent(host, kind):
    build, seconds, watts, summed = HOSTS[kind]
    build(host).set_load(0, 0.25)
    with host:
        trial, table = measure(host, *python(WORK), str(host.load_file), str(seconds))
    whole, work = trial["metrics"], trial["phases"][0]["metrics"]
    for part, each_w in watts.items():
        work_j = each_w * work["wall_s"]
        rest_j = each_w * (whole["wall_s"] - work["wall_s"]) / 4
        assert work[f"{part}_energy_j"] == pytest.approx(work_j, rel=0.02), part
        assert whole[f"{part}_energy_j"] == pytest.approx(work_j + rest_j, rel=0.02), part
        assert re.search(f"{part} energy", table, re.IGNORECASE)
    assert trial["energy_parts"] == summed
    assert (whole["energy_j"] or 0) == pytest.approx(sum(whole[f"{p}_energy_j"] for p in summed))


@pytest.mark.slow
def test_a_short_trial_is_null_and_the_doctor_lists_the_meters(host):
    with host.grace().cray():
        trial, _ = measure(host, "true")
        said = rigbench("doctor", cwd=host.root).stdout
    codes = [trial["missing_codes"][f"{part}_energy_j"] for part in ("node", "cpu", "module")]
    assert codes == ["too_short"] * 3
    assert re.search("module energy.*Module Power Socket 0", said, re.IGNORECASE)
    assert re.search("node energy.*Cray pm_counters/energy; not in energy_j", said, re.IGNORECASE)


@pytest.mark.parametrize("has_nvml", [False, True])
def test_a_jetsons_gpu_is_counted_once_with_or_without_nvml(host, tmp_path, has_nvml):
    env = SimulatedNvml(tmp_path, watts=[9.0]).env if has_nvml else None
    with host.jetson():
        trial, _ = measure(host, "sleep", "0.6", env=env)
    assert trial["energy_parts"] == ["module"]
    assert trial["metrics"]["energy_j"] == pytest.approx(18 * trial["metrics"]["wall_s"])
    assert ("Jetson" in trial["missing"].get("gpu_energy_j", "")) != has_nvml


@pytest.mark.parametrize("kind", HOSTS)
def test_on_a_shared_node_they_are_null_with_the_reason(host, monkeypatch, kind):
    build, _, watts, _ = HOSTS[kind]
    build(host)
    monkeypatch.setenv(GRANT_VARIABLE, json.dumps({"shared": "others", "whole_gpus": True}))
    with Bench() as bench:
        assert {bench.missing[f"{part}_energy_j"].code for part in watts} == {"shared_node"}
        assert bench.meters(bench.all_gpus) == []
