"""The nightly example's shell steps, run for real against a repository on disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rigbench.paths import project_root

EXAMPLES = project_root() / "examples/ci"
JOB = yaml.safe_load((EXAMPLES / "github-nightly.yml").read_text())["jobs"]["benchmark"]
STEPS = {step["name"]: step["run"] for step in JOB["steps"] if "run" in step}


def copy_to_an_earlier_night(run, day, speed):
    copy = shutil.copytree(run, run.with_name(f"2020010{day}"))
    record = json.loads((run / "run.json").read_text())
    record |= {"id": copy.name, "started": f"2020-01-0{day}T00:00:00.000Z"}
    (copy / "run.json").write_text(json.dumps(record))
    (result,) = json.loads((run / "summary.json").read_text())
    result["run"] = copy.name
    result["metrics"]["wall_s"]["mean"] /= speed
    (copy / "summary.json").write_text(json.dumps([result]))


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_runs_are_kept_from_night_to_night_and_a_slowdown_fails_the_job(tmp_path):
    checkout, temporary = tmp_path / "checkout", tmp_path / "temporary"
    env = {
        **os.environ,
        **JOB["env"],
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RIGBENCH_HOME": str(tmp_path / "home"),
        "RIGBENCH_LOCK": str(tmp_path / "lock"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "RUNNER_TEMP": str(temporary),
        "GITHUB_RUN_ID": "7",
    }

    def shell(script, expected=0):
        command = ["bash", "-e", "-c", script]
        result = subprocess.run(command, cwd=checkout, env=env, capture_output=True, text=True)
        assert result.returncode == expected, result.stdout + result.stderr
        return result.stdout

    def begin_a_night():
        shutil.rmtree(temporary, ignore_errors=True)  # The runner keeps only its checkout.
        shell(STEPS["Fetch the earlier runs"])

    checkout.mkdir()
    shutil.copy(EXAMPLES / "nightly.yml", checkout)
    (checkout / "train.py").write_text("")
    shell("git init -q --bare ../origin && git init -q && git add . && git commit -qm first")
    shell("git remote add origin $PWD/../origin")

    begin_a_night()
    shell(STEPS["Measure"])
    shell(STEPS["Keep this run"])

    begin_a_night()
    (run,) = (temporary / "history/nightly").iterdir()
    kept = {path.name for path in run.rglob("*") if path.is_file()}
    assert kept == {"run.json", "summary.json", "host.json"}
    for day, speed in enumerate([2, 2, 2, 2, 2, 1, 1], 1):
        copy_to_an_earlier_night(run, day, speed)
    shell(STEPS["Keep this run"])

    begin_a_night()
    assert "New regression. On 2020-01-06, train got worse" in shell(STEPS["Judge"], expected=1)
    assert "New regression" in (checkout / "page/index.html").read_text()
