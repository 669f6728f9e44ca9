import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.waiting import wait_until

_TAKE = "import json, sys; from rigbench.provision.lease import take; print(json.dumps(take({})))"


@pytest.fixture
def take(tmp_path):
    env = os.environ | {"RIGBENCH_LOCK": str(tmp_path / "lock"), "TMPDIR": str(tmp_path)}

    def run(seconds=600):
        command = [sys.executable, "-c", _TAKE.format(seconds)]
        taken = json.loads(subprocess.check_output(command, env=env))
        return Path(taken["folder"]), taken["waiting_for"]

    yield run
    for folder in tmp_path.glob("rigbench-lease-*"):
        shutil.rmtree(folder, ignore_errors=True)


def is_free(tmp_path):
    return subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 0


def test_the_second_taker_is_told_who_has_the_lock_and_gets_it_next(take, tmp_path):
    first, waiting_for = take()
    assert (waiting_for, is_free(tmp_path)) == ("", False)
    second, waiting_for = take()
    assert "provisioning" in waiting_for
    assert not (second / "held").exists()
    shutil.rmtree(first)
    subprocess.run(["flock", second / "acquiring", "test", "-e", second / "held"], check=True)
    assert not is_free(tmp_path)


def test_a_lease_that_is_not_renewed_runs_out(take, tmp_path):
    folder, _ = take(seconds=1)
    wait_until(lambda: not folder.exists(), "the holder has gone", timeout_s=200)
    assert is_free(tmp_path)
