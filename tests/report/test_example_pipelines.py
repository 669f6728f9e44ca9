"""The example pipelines' shell steps, run for real on a repository with a slow commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

EXAMPLES = Path(__file__).parents[2] / "examples/ci"

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def github_steps():
    steps = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["benchmark"][
        "steps"
    ]
    return [step["run"] for step in steps if "run" in step and step["name"] != "Install rigbench"]


def gitlab_steps():
    return yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["benchmark"]["script"]


@pytest.mark.parametrize(
    "steps", [github_steps, pytest.param(gitlab_steps, marks=pytest.mark.slow)]
)
def test_a_slower_commit_fails_the_pipeline(tmp_path, steps):
    repository = tmp_path / "repository"
    repository.mkdir()
    env = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RIGBENCH_HOME": str(tmp_path / "home"),
        "RIGBENCH_LOCK": str(tmp_path / "lock"),
        "CI_MERGE_REQUEST_DIFF_BASE_SHA": "HEAD^",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }

    def shell(script):
        command = ["bash", "-e", "-c", script]
        return subprocess.run(command, cwd=repository, env=env, capture_output=True, text=True)

    shutil.copy(EXAMPLES / "benchmark.yml", repository)
    for seconds in (0, 0.6):
        (repository / "train.py").write_text(f"import time; time.sleep({seconds})\n")
        commit = "git -c user.name=test -c user.email=test@localhost commit -qm change"
        shell(f"git init -q && git add . && {commit}").check_returncode()

    result = shell("\n".join(steps()))
    assert result.returncode == 1, result.stdout + result.stderr
    assert (repository / "verdict.md").read_text().startswith("# Failed, with ")
    assert "| train | wall_s | 10 |" in (repository / "verdict.md").read_text()
    assert "REGRESSED" in result.stdout
