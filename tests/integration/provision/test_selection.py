"""Which roles a command line chooses. No role runs here: a local host only ever gets --check."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from plugins.filter.failure import failure
from tests.support.vm_guest import PROJECT

ALL = ["venv", "msr", "governor", "sysstat", "pcm", "docker", "nvidia_driver", "nvidia_runtime"]
RUNNERS = ["github_runner", "gitlab_runner"]


def playbook(tmp_path, file, *arguments):
    program = Path(sys.executable).with_name("ansible-playbook")
    env = os.environ | {"RIGBENCH_HOME": str(tmp_path), "RIGBENCH_LOCK": str(tmp_path / "lock")}
    done = subprocess.run(
        [program, "--check", file, *arguments],
        cwd=PROJECT,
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


@pytest.mark.parametrize("role", ALL)
def test_the_argument_spec_documents_every_default(role):
    folder = PROJECT / "roles" / role
    spec = yaml.safe_load((folder / "meta/argument_specs.yml").read_text())
    options = spec["argument_specs"]["main"]["options"]
    file = folder / "defaults/main.yml"
    defaults = yaml.safe_load(file.read_text()) if file.exists() else {}
    assert options.keys() == defaults.keys()
    assert all(option.get("default", defaults[x]) == defaults[x] for x, option in options.items())
    manual = (PROJECT / "docs/provisioning.md").read_text()
    assert [name for name in options if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("role", sorted((PROJECT / "roles").iterdir()), ids=lambda role: role.name)
def test_each_role_has_a_readme(role):
    assert (role / "README.md").read_text().startswith(f"# rigbench.lab.{role.name}\n")


def test_the_table_shows_a_programs_words_but_never_a_hidden_tasks():
    result = {"msg": "non-zero return code", "stderr": "token abc refused\n"}
    assert failure(result, {"name": "Register"}) == "Register: token abc refused"
    assert "abc" not in failure(result, {"name": "Register", "no_log": True})
