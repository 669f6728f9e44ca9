from __future__ import annotations

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from rigbench.measuring.bench import Bench
from tests.support.trials import Runner


@pytest.fixture(autouse=True)
def sysfs(tmp_path, monkeypatch):
    """Empty until a test fills it, so that this machine's own counters play no part."""
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "sys"))
    return tmp_path / "sys"


@pytest.fixture
def run(tmp_path):
    with Bench() as bench:
        yield Runner(bench, tmp_path)


@pytest.fixture
def open_folder():
    """A folder that another user can reach."""
    if os.geteuid() != 0:
        pytest.skip("needs root to change user")
    folder = Path(tempfile.mkdtemp(prefix="rigbench-test-"))
    folder.chmod(0o777)
    yield folder
    shutil.rmtree(folder)
