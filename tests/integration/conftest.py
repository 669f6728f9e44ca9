import contextlib

import pytest

from rigbench.controller import agent_client, host_run
from rigbench.linux.lock import PATH_VARIABLE, TOKEN_VARIABLE
from rigbench.schedulers.detached import DetachedScheduler
from tests.support.in_process import ChildScheduler, Rig, ThreadScheduler

SCHEDULERS = {"thread": ThreadScheduler, "child": ChildScheduler, "detached": DetachedScheduler}


@pytest.fixture
def rig(request, tmp_path, monkeypatch, sysfs):
    monkeypatch.setenv(PATH_VARIABLE, str(tmp_path / "lock"))
    monkeypatch.setenv(TOKEN_VARIABLE, "")  # An agent in a thread sets it.
    monkeypatch.setenv("MARKS", str(tmp_path / "marks"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-engine")
    monkeypatch.setattr(agent_client, "_FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(host_run, "KILLED_HOLDER_S", 0.0)
    scheduler = SCHEDULERS[getattr(request, "param", "thread")]()
    with contextlib.closing(Rig(tmp_path, scheduler)) as opened:
        yield opened
