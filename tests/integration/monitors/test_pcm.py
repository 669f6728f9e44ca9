import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rigbench.paths import project_root

STAND_IN = project_root() / "tests/support/pcm_stand_in.py"


@pytest.fixture
def install_pcm(tmp_path, monkeypatch):
    def install(script=f'exec "{sys.executable}" "{STAND_IN}" "$@"'):
        (tmp_path / "bin").mkdir()
        (tmp_path / "bin/pcm").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/pcm").chmod(0o755)

    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("PCM_LOAD", str(tmp_path / "cwd/load"))
    monkeypatch.setenv("TZ", "XYZ-9")
    return install


def test_figures_are_the_windows_and_pcm_is_stopped_gently(run, install_pcm, timeline):
    install_pcm()
    trial = run("touch load; sleep 2", monitors=["pcm"])
    assert {name: value for name, value in trial["metrics"].items() if "pcm" in name} == {
        "pcm_instructions_per_cycle": pytest.approx(2.5),
        "pcm_l2_hit_percent": pytest.approx(50),
        "pcm_l3_hit_percent": pytest.approx(75),
        "pcm_memory_read_bytes_per_second": pytest.approx(8e9, rel=0.01),
        "pcm_memory_write_bytes_per_second": pytest.approx(2e9, rel=0.01),
    }
    times = [float(row["time_s"]) for row in timeline(trial, "pcm")]
    assert times[0] > -1 and times[-1] < trial["metrics"]["wall_s"] + 1
    assert "Cleaning up" in (trial["folder"] / "monitors/pcm.log").read_text()
    assert "Socket 0" in (trial["folder"] / "monitors/pcm-raw.csv").read_text()


@pytest.mark.parametrize("uncore", ["absent", "frozen"])
def test_a_counter_that_pcm_lacks_is_null(run, install_pcm, monkeypatch, uncore):
    install_pcm()
    monkeypatch.setenv("PCM_UNCORE", uncore)
    trial = run("touch load; sleep 1.5", monitors=["pcm"])
    assert trial["metrics"]["pcm_instructions_per_cycle"] == pytest.approx(2.5)
    assert trial["metrics"]["pcm_memory_read_bytes_per_second"] is None
    assert "no such counter" in trial["missing"]["pcm_memory_read_bytes_per_second"]


def test_impossible_values_reach_no_mean_and_no_cell(run, install_pcm, monkeypatch, timeline):
    install_pcm()
    monkeypatch.setenv("PCM_UNCORE", "absurd")
    trial = run("touch load; sleep 1.5", monitors=["pcm"])
    assert trial["metrics"]["pcm_instructions_per_cycle"] == pytest.approx(2.5)
    for name in ("l2_hit_percent", "l3_hit_percent", "memory_read_bytes_per_second"):
        assert trial["metrics"][f"pcm_{name}"] is None
        assert "impossible" in trial["missing"][f"pcm_{name}"]
        assert {row[name] for row in timeline(trial, "pcm")} <= {"", "10.0", "0.0"}


def test_a_busy_pmu_leaves_its_reason_and_the_trial_stands(run, install_pcm):
    install_pcm("echo 'Performance Monitoring Unit is occupied by other application' >&2; exit 1")
    trial = run("true", monitors=["pcm"])
    assert (trial["status"], trial["metrics"]["pcm_l3_hit_percent"]) == ("ok", None)
    assert "sudo pcm -r" in trial["missing"]["pcm_l3_hit_percent"]


def test_the_real_pcm_says_why_it_gives_no_figure(run):
    if not shutil.which("pcm", path="/usr/sbin"):
        pytest.skip("pcm is not installed")
    trial = run("true", monitors=["pcm"])
    assert (trial["status"], trial["metrics"]["pcm_instructions_per_cycle"]) == ("ok", None)
    if "GenuineIntel" not in Path("/proc/cpuinfo").read_text():
        assert "does not support the CPU" in trial["missing"]["pcm_instructions_per_cycle"]


def test_pcm_tidies_up_when_its_runner_is_killed(install_pcm, tmp_path):
    install_pcm()
    program = (
        "import os, pathlib, sys; from rigbench.monitors import create\n"
        "monitor = create('pcm'); monitor.start(pathlib.Path(sys.argv[1]), 0.1)\n"
        "os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -9
    deadline = time.monotonic() + 30
    while "Cleaning up" not in (tmp_path / "pcm.log").read_text():
        assert time.monotonic() < deadline
        time.sleep(0.02)
