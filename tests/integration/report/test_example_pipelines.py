"""The example pipelines' shell steps, run for real on a repository with a slow commit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from rigbench.paths import project_root
from tests.support.docs import Recipe, follow
from tests.support.git import commit
from tests.support.sshd import find_python

EXAMPLES = project_root() / "examples/ci"

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


GITHUB = yaml.safe_load((EXAMPLES / "github-actions.yml").read_text())["jobs"]["benchmark"]["steps"]
GITLAB = yaml.safe_load((EXAMPLES / "gitlab-ci.yml").read_text())["benchmark"]


def github_steps():
    installing = ("Check Python", "Install rigbench")
    return [step["run"] for step in GITHUB if "run" in step and step["name"] not in installing]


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


def test_githubs_job_runs_the_recipes_spec_and_commands():
    recipe = Recipe("pull-request")
    spec = yaml.safe_load((EXAMPLES / "benchmark.yml").read_text())
    assert yaml.safe_load(recipe.files["benchmark.yml"]) == spec
    measure, judge = recipe.commands
    assert [step.splitlines()[-1] for step in github_steps()] == [
        f"{measure} || test $? -eq 1",
        judge,
    ]


@pytest.fixture
def repository(lab):
    """The lab's folder, whose last commit is slower than the one before."""
    lab.env["GIT_CONFIG_GLOBAL"] = os.devnull
    for seconds in (0, 0.6):
        commit(lab.cwd, {"train.py": f"import time; time.sleep({seconds})\n"})
    return lab.cwd


def assert_regressed(repository, output):
    assert (repository / "verdict.md").read_text().startswith("# Failed, with ")
    assert "| train | wall_s | 10 |" in (repository / "verdict.md").read_text()
    assert "REGRESSED" in output


@pytest.mark.slow
def test_a_slower_commit_fails_the_recipes_check(lab, repository):
    with follow("pull-request", lab) as recipe:
        recipe.run("rigbench run")
        output = recipe.run("rigbench compare", expect=1)
    recipe.shows(output, "Failed, with", "REGRESSED")
    assert_regressed(repository, output)


@pytest.mark.slow
def test_a_slower_commit_fails_gitlabs_pipeline(lab, repository):
    shutil.copy(EXAMPLES / "benchmark.yml", repository)
    lab.env["PATH"] = f"{lab.bin}{os.pathsep}{lab.env['PATH']}"
    lab.env["CI_MERGE_REQUEST_DIFF_BASE_SHA"] = "HEAD^"
    output = lab.run(["bash", "-e", "-c", "\n".join(GITLAB["script"])], expect=1)
    assert_regressed(repository, output)
