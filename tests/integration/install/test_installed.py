"""rigbench as a stranger gets it: installed, and used from an empty folder."""

import os
import pwd
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.apt_server import AptServer
from tests.support.lab import ROOT
from tests.support.sshd import find_python, needs_root
from tests.support.vm import requires_guest
from tests.support.vm_chroot import Chroot

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

MY_PLAYBOOK = """
- hosts: localhost
  gather_facts: false
  tasks:
    - rigbench.lab.measure: {cmd: sleep 0.1}
      register: measured
    - import_role: {name: rigbench.lab.experiment}
      vars: {rigbench_experiment: smoke, rigbench_repetitions: 1}
    - assert:
        that: [measured.metrics.wall_s >= 0.1, "(rigbench_run ~ '/report.html') is file"]
"""


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_source_archive_gives_the_same_wheel(repository, wheel, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    subprocess.run([*pip, "install", "-q", "--target", tmp_path / "tools", "hatchling"], check=True)
    build = [sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", tmp_path]
    env = os.environ | {"PYTHONPATH": str(tmp_path / "tools")}
    subprocess.run(build, cwd=repository, env=env, check=True)
    archive = next(tmp_path.glob("*.tar.gz"))
    subprocess.run([*pip, "wheel", "-q", "--no-deps", "-w", tmp_path, archive], check=True)
    with zipfile.ZipFile(wheel) as direct, zipfile.ZipFile(tmp_path / wheel.name) as rebuilt:
        assert sorted(rebuilt.namelist()) == sorted(direct.namelist())


def install(lab, python, *requirements):
    environment = lab.folder / "énv ironment"
    subprocess.run([python, "-m", "venv", environment], check=True)
    pip = [environment / "bin/python", "-m", "pip", "install", "-q"]
    installed = subprocess.run([*pip, *requirements], capture_output=True, text=True)
    assert installed.returncode == 0, installed.stderr
    lab.bin = environment / "bin"


def use_as_a_stranger(lab, prefix=()):
    def rigbench(*arguments):
        return lab.run([*prefix, lab.bin / "rigbench", *arguments])

    assert "line-train" in rigbench("run", "smoke", "-r", "2")
    assert "fcn5" in rigbench("run", "--dry-run")
    assert "Can measure" in rigbench("doctor")
    assert "frameworks" in rigbench("list")
    rigbench("init", "smoke")
    assert "line-infer" in rigbench("run", "smoke.yml", "--dry-run")

    playbook = [*prefix, lab.bin / "ansible-playbook"]
    site = [
        "rigbench.lab.site",
        "--tags",
        "experiment",
        "-e",
        "experiment=smoke",
        "-e",
        "repetitions=1",
    ]
    assert "line-train" in lab.run([*playbook, *site])
    lab.write("mine.yml", MY_PLAYBOOK)
    assert "failed=0" in lab.run([*playbook, "mine.yml"])
    lab.write("short.yml", "[{hosts: localhost, gather_facts: false, tasks: [rigbench_facts: {}]}]")
    short = 'eval "$("$0/rigbench" env)"; "$0/ansible-playbook" short.yml'
    assert "ok=1" in lab.run([*prefix, "sh", "-c", short, lab.bin])
    return rigbench


def test_the_wheel_carries_every_file(repository, wheel):
    carried = set(zipfile.ZipFile(wheel).namelist())
    places = {"python": ""}
    for folder in ("meta", "playbooks", "plugins", "roles"):
        places[folder] = f"ansible_collections/rigbench/lab/{folder}/"
    short_names = ("library", "module_utils", *(p.name for p in ROOT.glob("*_plugins")))
    for folder in ("experiments", "inventory", *short_names):
        places[folder] = f"rigbench/_project/{folder}/"
    expected = {
        place + str(file.relative_to(repository / folder))
        for folder, place in places.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    assert expected - carried == set()


def test_the_execution_environment_installs_the_wheel(lab, wheel):
    """As far as the build's context, since the base image comes from a registry."""
    shutil.copy(ROOT / "execution-environment.yml", lab.cwd)
    shutil.copytree(wheel.parent, lab.cwd / "dist")
    output = lab.run([lab.bin / "ansible-builder", "create", "--output-filename", "Containerfile"])
    assert "WARNING" not in output
    assert (lab.cwd / "context/_build/wheels" / wheel.name).exists()
    assert (
        "pip install --no-cache-dir /tmp/wheels/*.whl"
        in (lab.cwd / "context/Containerfile").read_text()
    )


@needs_root
def test_the_wheel_with_the_oldest_ansible_as_an_ordinary_user(lab, wheel):
    install(lab, "/usr/bin/python3", wheel, "ansible-core==2.19.0")
    uid = pwd.getpwnam("nobody").pw_uid
    shutil.rmtree(lab.env["RIGBENCH_HOME"])  # A new user has no cache, and this one is root's.
    for folder in (lab.folder, lab.cwd):
        os.chown(folder, uid, uid)
    nobody = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    lab.env |= {"HOME": str(lab.folder), "USER": "nobody", "PATH": os.defpath}
    use_as_a_stranger(lab, nobody)
    assert (lab.latest / "report.html").stat().st_uid == uid


@requires_guest
def test_a_git_url_with_the_newest_ansible(lab, repository, tmp_path):
    python = find_python("3.12") or find_python("3.13")
    if not python:
        pytest.skip("needs Python 3.12, as the newest ansible-core does")
    install(lab, python, f"git+{repository.as_uri()}", "ansible-core>=2.21")
    rigbench = use_as_a_stranger(lab)
    with AptServer(tmp_path / "server") as server, Chroot(tmp_path / "guest") as guest:
        guest.use_debian(server, ["docker.io", "apparmor", "sysstat", "pcm"])
        inventory = ["-i", guest.inventory()]
        assert re.search(r"docker +checked", rigbench("provision", "--check", *inventory))
        assert re.search(r"sysstat +ready", rigbench("provision", "--tags", "sysstat", *inventory))
        rigbench("run", "smoke", "-r", "1", *inventory)
    assert lab.outcomes() == {"guest": "ok"}
