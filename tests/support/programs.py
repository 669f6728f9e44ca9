"""Shell scripts that stand in for a host's programs."""

import os

import pytest


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Makes stand-ins from shell text. The code under test finds those programs and no others."""
    folder = tmp_path / "bin"
    folder.mkdir()

    def find(name, *folders, path=None):
        file = folder / name  # An absolute name stands for itself.
        return str(file) if file.exists() else None

    def make(name, script):
        (folder / name).write_text(f'#!/bin/sh\necho "{name} $*" >> {folder}/calls\n{script}\n')
        (folder / name).chmod(0o755)

    monkeypatch.setattr("rigbench.linux.programs.find", find)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    (folder / "calls").touch()
    make.calls = lambda: (folder / "calls").read_text().splitlines()
    return make
