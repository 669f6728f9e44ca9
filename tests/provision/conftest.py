import os

import pytest

from tests.support.apt_server import AptServer
from tests.support.vm_chroot import Chroot


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with AptServer(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    return tmp_path / "sys"


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Makes stand-ins from shell text. The code under test finds those programs and no others."""
    folder = tmp_path / "bin"
    folder.mkdir()

    def find(name):
        path = folder / name  # An absolute name stands for itself.
        return str(path) if path.exists() else None

    def make(name, script):
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >> {folder}/calls\n{script}\n')
        (folder / name).chmod(0o755)

    monkeypatch.setattr("rigbench.host.provision.programs.find", find)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    (folder / "calls").touch()
    make.calls = lambda: (folder / "calls").read_text().splitlines()
    return make


@pytest.fixture
def guest(tmp_path):
    with Chroot(tmp_path / "guest") as running:
        yield running
