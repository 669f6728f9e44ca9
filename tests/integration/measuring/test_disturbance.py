import subprocess
import time
from types import SimpleNamespace

import psutil
import pytest

from rigbench.linux import system
from rigbench.measuring.bench import Bench
from tests.support.trials import Runner, python


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def proc(tmp_path, monkeypatch):
    """The host's totals, which only the test moves: a real machine is never reliably quiet."""
    write(tmp_path / "proc/stat", "cpu  100 0 100 1000 0 0 0 0 0 0\n")
    write(tmp_path / "proc/meminfo", "MemTotal: 8000 kB\nMemFree: 1 kB\nMemAvailable: 5000 kB\n")
    write(tmp_path / "proc/vmstat", "pgpgin 1\npswpin 7\npswpout 9\n")
    monkeypatch.setattr(system, "PROC", str(tmp_path / "proc"))
    return tmp_path / "proc"


GOVERNOR = "sys/devices/system/cpu/cpufreq/policy1/scaling_governor"
THROTTLES = "sys/devices/system/cpu/cpu1/thermal_throttle/package_throttle_count"


@pytest.mark.parametrize(
    ("file", "text", "flags"),
    [
        ("proc/stat", "cpu  101 0 100 1099 0 0 0 0 0 0", []),
        ("proc/stat", "cpu  99100 0 100 1000 0 0 0 0 0 0", ["cpu_busy"]),
        ("proc/stat", "cpu  100 0 100 1000 0 0 0 99000 0 0", ["cpu_busy"]),
        ("proc/vmstat", "pgpgin 1\npswpin 7\npswpout 9000", ["swapping"]),
        (GOVERNOR, "powersave", ["governor_changed"]),
        (THROTTLES, "6", ["cpu_throttled"]),
    ],
    ids=["quiet", "busy", "stolen", "swap", "governor", "heat"],
)
def test_what_changed_under_the_trial_is_flagged(proc, tmp_path, file, text, flags):
    write(tmp_path / GOVERNOR, "performance\n")
    write(tmp_path / THROTTLES, "5\n")
    with Bench() as bench:
        trial = Runner(bench, tmp_path)(f"echo '{text}' > new; mv new {file}")
    assert trial["flags"] == list(trial["flag_details"]) == flags


def test_the_workloads_own_load_is_no_disturbance(proc, run):
    source = """
        import os, time
        while time.process_time() < 0.5: pass
        open("new", "w").write("cpu  150 0 100 1150 0 0 0 0 0 0"); os.rename("new", "proc/stat")
    """
    trial = run(python(source))
    assert trial["flags"] == []
    assert trial["metrics"]["host_cpu_percent"] == pytest.approx(25)
    assert trial["metrics"]["host_peak_memory_bytes"] == 3000 * 1024


def test_a_real_neighbour_is_flagged(run):
    burn = ["sh", "-c", "while :; do :; done"]
    neighbours = [subprocess.Popen(burn) for _ in range(1 + psutil.cpu_count() // 50)]
    try:
        assert "cpu_busy" in run(["sleep", "0.7"])["flags"]
    finally:
        for neighbour in neighbours:
            neighbour.kill()
            neighbour.wait()


def test_the_hottest_package_gives_the_temperature(sysfs):
    for number, (name, millidegrees) in enumerate(
        [("coretemp", 51000), ("coretemp", 64500), ("nvme", 90000)]
    ):
        write(sysfs / f"class/hwmon/hwmon{number}/name", f"{name}\n")
        write(sysfs / f"class/hwmon/hwmon{number}/temp1_input", f"{millidegrees}\n")
    with Bench() as bench:
        assert bench.temperature_c([]) == 64.5


def test_a_monitor_shares_the_window_and_a_broken_one_fails_nothing(run):
    class Clock:
        def start(self, folder, interval_s):
            self.started = time.monotonic()

        def stop(self, opened, closed):
            assert self.started < opened
            return SimpleNamespace(metrics={"span_s": closed - opened, "wall_s": -1}, missing={})

    class Broken(Clock):
        def stop(self, opened, closed):
            raise RuntimeError("no sensor")

    trial = run(["true"], monitors=[Clock(), Broken()])
    assert trial["status"] == "ok"
    assert trial["metrics"]["span_s"] == trial["metrics"]["wall_s"]
    assert trial["missing"]["monitor_Broken"] == "it failed: no sensor"
