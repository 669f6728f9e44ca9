"""The example pipelines' shell steps, run for real on a repository with a slow commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rigbench.paths import project_root
from tests.support.sshd import find_python

EXAMPLES = project_root() / "examples/ci"

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


GITHUB = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["benchmark"]["steps"]
GITLAB = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["benchmark"]


def github_steps():
    installing = ("Check Python", "Install rigbench")
    return [step["run"] for step in GITHUB if "run" in step and step["name"] not in installing]


def gitlab_steps():
    return GITLAB["script"]


@pytest.fixture
def old_python():
    return find_python("3.9") or pytest.skip("needs Python 3.9")


def on_a_runner(python, script, folder, **variables):
    env = {"PATH": f"{Path(python).parent}{os.pathsep}{os.defpath}", **variables}
    command = ["bash", "-e", "-c", script]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def test_github_fetches_a_python_only_where_the_runners_is_too_old(tmp_path, old_python):
    check, fetch, install = GITHUB[1:4]
    for python, output in ((old_python, "old"), (sys.executable, "new")):
        on_a_runner(python, check["run"], tmp_path, GITHUB_OUTPUT=output).check_returncode()
    assert not (tmp_path / "new").exists()
    name, value = (tmp_path / "old").read_text().strip().split("=")
    assert fetch["if"] == f"steps.{check['id']}.outputs.{name} == '{value}'"
    assert fetch["uses"].startswith("actions/setup-python@")
    assert install["name"] == "Install rigbench"


def test_gitlab_says_which_python_it_needs_and_takes_the_one_named(tmp_path, old_python):
    script = "\n".join(GITLAB["before_script"][:2])
    refused = on_a_runner(old_python, script, tmp_path)
    assert (refused.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "needs Python 3.11 or later" in refused.stderr

    on_a_runner(old_python, script, tmp_path, RIGBENCH_PYTHON=sys.executable).check_returncode()
    assert (tmp_path / ".rigbench/bin/python").samefile(sys.executable)


@pytest.mark.slow
@pytest.mark.parametrize("steps", [github_steps, gitlab_steps])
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
