"""An agent that is stopped while it pulls, or killed in a trial."""

import psutil
import pytest

from rigbench.runtimes.runtime import RUNTIME_VARIABLE
from tests.support.waiting import is_alive, wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.cluster,
    pytest.mark.parametrize("rig", ["child"], indirect=True),
]


@pytest.fixture(autouse=True)
def _under_apptainer(monkeypatch, tmp_path):
    monkeypatch.setenv(RUNTIME_VARIABLE, "apptainer")
    monkeypatch.setenv("HOME", str(tmp_path))


def test_a_cancelled_pull_leaves_no_half_image(rig, registry):
    registry.is_open.clear()
    rig.plan("true", image=registry.name)
    rig.perform("started", detach=True)
    wait_until(lambda: any("/blobs/" in path for path in registry.asked), "the pull has begun")
    started = psutil.Process().children(recursive=True)
    rig.scheduler.cancel(rig.journal)
    wait_until(lambda: not any(is_alive(each.pid) for each in started), "the pull has ended")
    assert [path.name for path in rig.transport.home.glob("images/*/*")] == ["lock"]


def test_a_killed_agent_takes_its_container_with_it(rig, images):
    command = "setsid sleep 300 & echo $! > /marks/held; wait"
    rig.plan(command, image=str(images / "python"), volumes=[f"{rig.marks}:/marks"])
    workload = rig.detach_until_held()
    started = psutil.Process().children(recursive=True)
    assert workload in [each.pid for each in started]
    rig.scheduler.kill(rig.journal)
    wait_until(lambda: not any(is_alive(each.pid) for each in started), "all have ended")
