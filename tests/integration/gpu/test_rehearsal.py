"""`make test-gpu`, rehearsed on a simulated GPU."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pynvml
import pytest

from rigbench.measuring.bench import Bench
from tests.gpu import cases, studies
from tests.gpu.session import Session
from tests.gpu.table import FAIL, LEFT_OUT, PASS, SKIP
from tests.support.gpu_stand_ins import IDLE_W, LOAD_W, stand_ins
from tests.support.lab import ROOT
from tests.support.nvml import SimulatedNvml

SCALE = 0.08


@pytest.fixture
def rehearse(tmp_path, sysfs):
    """With a Python that has only nvidia-ml-py and a stand-in for PyTorch."""

    def run(options, watts=(IDLE_W,)):
        nvml = SimulatedNvml(tmp_path / "nvml", watts)
        with stand_ins(tmp_path, nvml, averaging_s=SCALE) as env:
            Path(env["PYTHONPATH"], "pynvml.py").symlink_to(pynvml.__file__)
            arguments = f"ARGS={options} --scale {SCALE} --out {tmp_path}/out"
            return subprocess.run(
                ["make", "-s", "test-gpu", f"PYTHON={sys.executable} -S", arguments],
                cwd=ROOT,
                env={**os.environ, **env, "TZ": "EAST-9"},
                capture_output=True,
                text=True,
            )

    return run


@pytest.mark.timing
def test_it_prints_every_part_although_a_study_fails(rehearse, tmp_path):
    done = rehearse("--only idle,load,health,counter,power_sweep,serving")

    rows = {
        check: (result, outcome)
        for check, result, outcome in re.findall(r"(?m)^\| (.*) \| (.*) \| (.*) \|$", done.stdout)
    }
    assert "NVIDIA Simulated GPU (1 of 1), driver 550.54.15" in done.stdout, done.stderr
    assert "from the stored plan" in done.stdout
    # Spans this short cannot be held to the real tolerance.
    for check, watts in (("Idle, phase", IDLE_W), ("Load, steady phase", LOAD_W)):
        joules = [float(each) for each in re.findall(r"([\d.]+) J", rows[check][0])]
        assert joules == pytest.approx([watts * 10 * SCALE] * 2, rel=0.25)
    for check in ("Idle, trial", "Load, trial", "Load, phase from rest to rest"):
        assert abs(float(re.search(r"([-+][\d.]+)%", rows[check][0])[1])) < 25
    for check in ("The load is on the measured GPU", "Flags under load", "The counter's step"):
        assert rows[check][1] == PASS
    assert "new_ecc_uncorrected_errors 0" in rows["Health and state under load"][0]
    assert "±" in rows["The counter, read at 50 Hz"][0]
    # The stand-in can build no network.
    assert (rows["power_sweep: power-limits"][1], rows["serving"][1]) == (FAIL, SKIP)
    assert "ImportError" in done.stdout
    assert done.returncode
    assert (tmp_path / "out/table.md").read_text() == done.stdout


def test_it_fails_without_a_gpu(rehearse):
    done = rehearse("", watts=())
    assert (done.returncode, done.stdout) == (2, "")
    assert "there is no GPU to test" in done.stderr


def test_each_case_is_run_skipped_or_named_as_left_out(tmp_path, sysfs):
    like = next(case for case in cases.stored() if case["study"] == "default")
    smoke = "python workloads/smoke.py --model line --task train --batch 9 --steps 900 --device gpu"
    lacking = {"command": "python -c 'import absent'", "packages": ["absent"]}
    given = {
        "runs": {"command": smoke},
        "lacks": lacking,
        "breaks": {**lacking, "packages": ["pytest"]},
        "wide": {"gpus": 99},
    }
    chosen = [{**like, "study": name, "name": "x", **keys} for name, keys in given.items()]
    chosen += [{**like, "study": "late", "name": name} for name in "ab"]
    rows = {}
    with Bench() as bench:
        session = Session(bench, tmp_path, tmp_path, time.monotonic() + 200, device="cpu")
        for row in studies.run(session, chosen):
            rows[row.check] = row
            if row.outcome == FAIL:
                session.deadline = 0

    assert {check: row.outcome for check, row in rows.items()} == {
        "runs: x": PASS,
        "lacks: x": SKIP,
        "breaks: x": FAIL,
        "wide: x": SKIP,
        "late: a, b": LEFT_OUT,
    }
    assert "samples/s" in rows["runs: x"].result
    assert rows["lacks: x"].result == "needs absent"
    assert "needs 99 GPUs" in rows["wide: x"].result
    assert "No module named 'absent'" in rows["breaks: x"].details


def test_a_case_for_the_gpu_fails_if_it_ran_elsewhere_or_has_no_energy(tmp_path, sysfs):
    like = next(case for case in cases.stored() if case["study"] == "default")
    smoke = "python workloads/smoke.py --model line --task infer --batch 9 --steps 9 --device cpu"
    with Bench() as bench:
        session = Session(bench, tmp_path, tmp_path, time.monotonic() + 200)
        session.env["CUDA_VISIBLE_DEVICES"] = ""
        (row,) = studies.run(session, [{**like, "command": smoke}])
    assert row.outcome == FAIL
    assert re.search("samples/s.*it ran on the cpu; no energy: .", row.result)
