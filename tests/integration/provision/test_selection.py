"""Which roles a command line chooses. No role runs here: a local host only ever gets --check."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rigbench.paths import project_root

ALL = ["venv", "msr", "governor", "sysstat", "pcm", "docker", "nvidia_driver", "nvidia_runtime"]
RUNNERS = ["github_runner", "gitlab_runner"]


def playbook(tmp_path, file, *arguments):
    program = Path(sys.executable).with_name("ansible-playbook")
    env = os.environ | {"RIGBENCH_HOME": str(tmp_path), "RIGBENCH_LOCK": str(tmp_path / "lock")}
    done = subprocess.run(
        [program, "--check", file, *arguments],
        cwd=project_root(),
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("arguments", "roles"),
    [
        ("", ALL),
        ("--tags nvidia,msr,experiment", ["msr", *ALL[-2:]]),
        ("--tags provision --skip-tags nvidia,pcm", [*ALL[:4], "docker"]),
        ("--tags nvidia --skip-tags nvidia_driver", ["nvidia_runtime"]),
        ("--skip-tags docker", [role for role in ALL if role != "docker"]),
        ("--tags ci_runner", RUNNERS),
        ("--tags experiment", []),
        ("--skip-tags provision", []),
        *((f"--tags {role}", [role]) for role in ALL),
    ],
)
def test_tags_choose_the_roles_and_with_them_the_lock_and_the_table(tmp_path, arguments, roles):
    listing = playbook(tmp_path, "site.yml", "--list-tasks", *arguments.split())
    listed = dict.fromkeys(re.findall(r"^ +rigbench\.lab\.(\w+) : ", listing, re.MULTILINE))
    assert [role for role in listed if role in ALL + RUNNERS] == roles
    assert listing.count("Take the host's lock\t") == listing.count("outcomes\t") == bool(roles)
    assert "always" not in listing  # Such a task would run before every experiment.


@pytest.mark.parametrize("hosts", [["-i", "127.0.0.1,", "-c", "local"], [], ["-t", "tagged"]])
def test_a_bare_play_leaves_a_local_host_alone(tmp_path, hosts):
    output = playbook(tmp_path, "playbooks/provision.yml", *hosts)
    assert "provisioned only by name" in output
    assert "lock" not in output


def test_list_tasks_shows_the_work_of_both_runner_roles(tmp_path):
    listing = playbook(tmp_path, "site.yml", "--list-tasks", "--tags", "ci_runner")
    tasks = ("Download the runner", "Write the unit", "Register the runner", "Prove that the s")
    assert [listing.count(task) for task in tasks] == [2] * 4
