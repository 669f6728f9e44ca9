import csv
import itertools
import os

import pytest

from rigbench.measuring.bench import Bench
from rigbench.model.plan import main_process
from rigbench.runtimes.request import TrialRequest


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a trial in `tmp_path / "cwd"`; give its measurement, with its folder added."""
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path / "no-sensors"))
    (tmp_path / "cwd").mkdir()
    numbers = itertools.count()

    def run(command, env=None, **fields):
        number = next(numbers)
        folder, out = tmp_path / f"trial{number}", tmp_path / f"out{number}"
        folder.mkdir()
        out.mkdir()
        request = TrialRequest(
            [main_process(command, env)],
            folder,
            tmp_path / "cwd",
            out,
            host_env=os.environ,
            **fields,
        )
        with Bench() as bench:
            return {**bench.run(request), "folder": folder}

    return run


@pytest.fixture
def timeline():
    def read(trial, name):
        with (trial["folder"] / "monitors" / f"{name}.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    return read
