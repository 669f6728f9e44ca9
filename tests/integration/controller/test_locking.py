"""Results on a network disk, where a folder cannot be locked."""

import errno
import fcntl
import multiprocessing
import os
import shutil

import pytest

from rigbench.controller import locking
from rigbench.controller.locking import LOCK_FILE, Busy, locked
from rigbench.controller.runs import RunFolder
from rigbench.errors import RigbenchError
from tests.support.lab import ROOT

FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True, params=[errno.ENOSYS, errno.ENOLCK])
def no_flock(request, monkeypatch):
    def refuse(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(fcntl, "flock", refuse)


def test_no_hosts_outcome_is_lost(tmp_path):
    shutil.copy(ROOT / "tests/unit/store/format1/run.json", tmp_path)
    run = RunFolder(tmp_path)

    def record(worker):
        for number in range(5):
            run.set_outcome(f"host-{worker}-{number}", {"status": "ok", "message": None})

    workers = [FORK.Process(target=record, args=[number]) for number in range(6)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(run.record()["hosts"]) == 1 + 6 * 5
    assert os.listdir(tmp_path) == ["run.json"]


def test_a_host_has_one_collector_until_that_one_is_killed(tmp_path):
    holding = FORK.Event()

    def hold():
        with locked(tmp_path, 0):
            holding.set()
            FORK.Event().wait()

    holder = FORK.Process(target=hold, daemon=True)
    holder.start()
    assert holding.wait(60)
    with pytest.raises(Busy), locked(tmp_path, 0):
        pass
    holder.kill()
    holder.join()
    with locked(tmp_path, 10):
        pass


@pytest.mark.filterwarnings("error")
def test_a_disk_whose_clock_is_behind_does_not_open_the_lock(tmp_path, monkeypatch):
    monkeypatch.setattr(locking, "_BRIEF_S", 0.2)

    def contend():
        with pytest.raises(RigbenchError, match="delete it"), locked(tmp_path):
            pass

    with locked(tmp_path):
        os.utime(tmp_path / LOCK_FILE, (0, 0))
        (contender := FORK.Process(target=contend)).start()
        contender.join()
    assert contender.exitcode == 0
