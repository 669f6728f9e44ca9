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


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed or not, as a git repository."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")[:-1]:
        if os.path.lexists(ROOT / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name, follow_symlinks=False)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "All"]):
        subprocess.run(["git", *arguments], cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, repository]
    subprocess.run(build, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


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
    return rigbench


def test_the_wheel_carries_every_file(repository, wheel):
    carried = set(zipfile.ZipFile(wheel).namelist())
    places = {"python/": "", "roles/": "rigbench/_project/playbooks/roles/"}
    for folder in (
        "library",
        "module_utils",
        "experiments",
        *(p.name for p in ROOT.glob("*_plugins")),
    ):
        places[f"{folder}/"] = f"rigbench/_project/{folder}/"
    expected = {
        place + str(file.relative_to(repository / folder))
        for folder, place in places.items()
        for file in (repository / folder).rglob("*")
        if file.is_file()
    }
    assert expected - carried == set()


@needs_root
def test_the_wheel_with_the_oldest_ansible_as_an_ordinary_user(lab, wheel):
    install(lab, "/usr/bin/python3", wheel, "ansible-core==2.19.0")
    uid = pwd.getpwnam("nobody").pw_uid
    for folder in (lab.folder, lab.cwd):
        os.chown(folder, uid, uid)
    nobody = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    lab.env |= {"HOME": str(lab.folder), "USER": "nobody", "PATH": os.defpath}
    lab.env["ANSIBLE_REMOTE_TMP"] = str(lab.folder / "tmp")  # That account has no home.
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
