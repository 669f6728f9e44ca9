"""A run that the release 0de8c76 began is collected, cancelled and resumed by today's code.

That release wrote release-0de8c76/run, with `run spec.yml --detach` and, in trial 2, `cancel`.
Its paths are shortened to /lab.
"""

import hashlib
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from rigbench.controller.runs import RunFolder
from rigbench.errors import InputError
from tests.support.in_process import HOST

RELEASE = Path(__file__).with_name("release-0de8c76")
BEGUN = [(1, "ok"), (2, "cancelled")]


@pytest.fixture
def old(rig):
    shutil.copytree(RELEASE, rig.folder, dirs_exist_ok=True)
    rig.run = RunFolder(rig.folder / "run")
    (rig.marks / "runs").write_text("1\n2\n")
    return rig


def leave_on_host(rig, state):
    """As if nothing had been collected. The names in the journal are the release's."""
    journal = rig.journal.folder
    journal.mkdir(parents=True)
    (rig.run.host_folder(HOST) / "trials").rename(journal / "trials")
    progress = {"state": state, "message": None, "done": 1, "total": 3, "left_s": None}
    (journal / "progress.json").write_text(json.dumps(progress))
    rig.run.set_outcome(HOST, {"status": "running", "message": None})
    return journal


@pytest.mark.parametrize("collected", [True, False])
def test_a_resume_runs_only_what_is_missing(old, collected):
    if not collected:
        leave_on_host(old, "running")
    assert "processes" not in (old.run.host_folder(HOST) / "plan.json").read_text()
    old.open(resume=str(old.run.path))
    assert old.perform("finished")["status"] == "ok"
    assert (old.collected, old.times_run) == ([*BEGUN, (2, "ok"), (3, "ok")], 4)


def test_a_changed_plan_is_still_refused(old):
    plan = old.run.host_folder(HOST) / "plan.json"
    plan.write_text(plan.read_text().replace('"hi"', '"ho"'))
    with pytest.raises(InputError, match='GREETING: was "ho", is now "hi"'):
        old.open(resume=str(old.run.path))


@pytest.mark.parametrize("rig", ["detached"], indirect=True)
def test_its_live_agent_is_found_by_its_socket_and_cancelled_by_its_pid(old):
    journal = leave_on_host(old, "running")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(b"\0rigbench/" + hashlib.sha256(bytes(journal)).hexdigest().encode())
        listener.listen()
        program = [sys.executable, "-c", "input()"]
        agent = subprocess.Popen(program, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])
        with agent:
            (journal / "runner.pid").write_text(str(agent.pid))
            assert (old.perform("collected")["status"], old.collected) == ("running", BEGUN)
            with listener.accept()[0] as connection, connection.makefile() as lines:
                assert [set(json.loads(line)) for line in lines] == [
                    {"arrived", "patience_s"},
                    {"hold_s"},
                ]
            listener.close()
            progress = journal / "progress.json"
            progress.write_text(progress.read_text().replace("running", "cancelled"))
            assert old.perform("cancelled")["status"] == "cancelled"
    assert agent.returncode == -15
