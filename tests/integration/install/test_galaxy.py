"""The repository in the hands of ansible-galaxy."""

import json
import os
import subprocess
import tarfile

import pytest
import yaml

from rigbench import __version__
from tests.support.lab import BIN, ROOT

PLAYBOOK = "[{hosts: localhost, gather_facts: false, tasks: [rigbench.lab.facts: {}]}]"


@pytest.fixture(scope="module")
def archive(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    build = [BIN / "ansible-galaxy", "collection", "build", "--output-path", folder, repository]
    env = os.environ | {"ANSIBLE_HOME": str(folder), "LC_ALL": "C.UTF-8"}
    subprocess.run(build, env=env, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    return folder / f"rigbench-lab-{__version__}.tar.gz"


@pytest.fixture
def installed(lab, archive):
    lab.env["ANSIBLE_COLLECTIONS_SCAN_SYS_PATH"] = "false"  # Hides the package's own copy.
    lab.run([BIN / "ansible-galaxy", "collection", "install", "--offline", archive])
    lab.write("mine.yml", PLAYBOOK)
    return lab.folder / "ansible/collections/ansible_collections/rigbench/lab"


def test_the_archive_holds_the_collection_and_its_manual(archive):
    with tarfile.open(archive) as tar:
        assert {name.split("/")[0] for name in tar.getnames()} == {
            *("MANIFEST.json", "FILES.json", "LICENSE", "README.md", "execution-environment.yml"),
            *("CHANGELOG.md", "docs", "examples", "meta", "playbooks", "plugins", "roles"),
        }


def test_the_installed_archive_runs_an_experiment(lab, installed):
    lab.spec({"name": "w", "command": "true"})
    site = ["rigbench.lab.site", "--tags", "experiment", "-e", "experiment=spec.yml", "-vv"]
    output = lab.run([BIN / "ansible-playbook", *site])
    assert f"task path: {installed}/roles/experiment" in output
    assert "Ctrl-C" not in output
    assert lab.outcomes() == {"localhost": "ok"}


@pytest.mark.parametrize("playbook", ["mine.yml", "rigbench.lab.site"])
def test_without_the_python_package_it_says_how_to_get_it(lab, installed, playbook):
    lab.write("absent/sitecustomize.py", "import sys; sys.modules['rigbench'] = None")
    lab.env["PYTHONPATH"] = str(lab.cwd / "absent")
    output = " ".join(lab.run([BIN / "ansible-playbook", playbook], expect=1).split())
    assert "needs the Python package rigbench" in output
    assert "-m pip install" in output


def test_a_collection_of_another_version_than_the_package_is_refused(lab, installed):
    manifest = json.loads((installed / "MANIFEST.json").read_text())
    manifest["collection_info"]["version"] = "0.0.1"
    (installed / "MANIFEST.json").write_text(json.dumps(manifest))
    output = " ".join(lab.run([BIN / "ansible-playbook", "mine.yml"], expect=1).split())
    assert f"is version 0.0.1, but the Python package is {__version__}" in output


def test_the_repository_is_not_taken_for_one_of_its_roles(lab, repository):
    install = ["role", "install", "--roles-path", "roles", f"git+{repository.as_uri()}"]
    assert "NOT installed" in lab.run([BIN / "ansible-galaxy", *install], expect=1)
    assert list(lab.cwd.glob("roles/*")) == []


def test_the_execution_environment_asks_for_the_ansible_that_the_package_does():
    wanted = yaml.safe_load((ROOT / "execution-environment.yml").read_text())["dependencies"]
    for name in ("ansible_core", "ansible_runner"):
        assert f'"{wanted[name]["package_pip"]}"' in (ROOT / "pyproject.toml").read_text()
