"""`python -m rigbench.agent` needs no controller, scheduler or socket."""

import json
import subprocess
import sys

import pytest

from rigbench.agent.journal import Journal
from rigbench.agent.schedule import read_finished
from rigbench.linux.lock import PATH_VARIABLE
from tests.support.in_process import HOST
from tests.support.waiting import is_alive, wait_until

SECRET = "hf_s3cr3tT0ken"


@pytest.fixture
def start(rig):
    started = []

    def start(stdin=None, folder="journal"):
        job = stdin is None and {
            "run": folder,
            "host": HOST,
            "plan": rig.run.plan(HOST),
            "seed": 0,
            "finished": [],
            **dict.fromkeys(("user", "user_home")),
            "secrets": rig.variables,
            "home": str(rig.folder / "home"),
        }
        command = [sys.executable, "-m", "rigbench.agent", folder]
        pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
        started.append(agent := subprocess.Popen(command, cwd=rig.folder, text=True, **pipes))
        with agent.stdin:
            agent.stdin.write(json.dumps(job) if job else stdin)
        return agent

    yield start
    for agent in started:
        with agent:
            agent.terminate()


def test_it_runs_a_job_to_its_end_and_stores_no_secret(rig, start):
    rig.variables["TOKEN"] = SECRET
    rig.plan('echo "$TOKEN"; [ ${#TOKEN} = 14 ]', secrets=["TOKEN"])
    assert start().wait() == 0
    journal = Journal(rig.folder / "journal")
    assert [trial["status"] for trial in read_finished(journal.folder)] == ["ok"] * 3
    assert journal.progress()["state"] == "done"
    assert subprocess.run(["grep", "-rq", "-D", "skip", SECRET, rig.folder]).returncode == 1


def test_sigterm_stops_it_and_one_that_waited_for_the_host_runs_only_the_rest(rig, start):
    rig.plan()
    journal = Journal(rig.folder / "journal")
    (rig.marks / "runs").write_text("0\n")  # So that the first trial is held.
    first = start()
    rig.wait_until_held()
    second = start()
    wait_until(lambda: journal.progress()["state"] == "waiting", "the second agent waits")
    first.terminate()
    assert (first.wait(), second.wait()) == (130, 0)
    stored = [(trial["repetition"], trial["status"]) for trial in read_finished(journal.folder)]
    assert stored == [(1, "cancelled"), (1, "ok"), (2, "ok"), (3, "ok")]


@pytest.mark.parametrize("killed", [False, True])
def test_another_run_cleans_up_after_it_only_once_it_is_dead(rig, start, monkeypatch, killed):
    rig.plan()
    first = start()
    workload = rig.wait_until_held()
    if killed:
        first.kill()  # It is not waited for, so it stays as a zombie.
    monkeypatch.setenv(PATH_VARIABLE, str(rig.folder / "another-lock"))
    assert start(folder="other").wait() == 0
    assert is_alive(workload) == Journal(rig.folder / "journal").undo_file.exists() == (not killed)


@pytest.mark.parametrize(("stdin", "said"), [("", "as JSON"), ("[]", "lacks"), ("{}", "plan")])
def test_a_bad_job_is_refused(start, stdin, said):
    agent = start(stdin)
    error = agent.stderr.read()
    assert agent.wait() == 2 and said in error and "Traceback" not in error
