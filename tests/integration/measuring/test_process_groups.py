"""Trials of several processes."""

import os

import pytest

from tests.support.trials import MIB, python
from tests.support.waiting import is_alive

READY = "until [ -e ready ]; do sleep 0.01; done"


def process(name, command, **env):
    return {"name": name, "command": command, "env": env, "container": None}


def test_the_trial_ends_with_its_main_process_and_each_has_its_own_logs(run):
    server = process("Server 1", "echo $WHO; echo $$ > pid; touch ready; exec sleep 300", WHO="s")
    trial = run(f"{READY}; echo $WHO", env={"WHO": "c"}, others=[server])
    assert (trial["status"], trial["exit_code"], trial["error"]) == ("ok", 0, None)
    [logs] = (run.folder / "processes").iterdir()
    assert (run.text(), (logs / "stdout.log").read_text()) == ("c\n", "s\n")
    assert not is_alive(run.text("pid"))
    assert "left_processes" not in trial["flags"]


@pytest.mark.timing
def test_cpu_time_and_memory_are_those_of_all_but_not_of_their_ending(run):
    source = """
    import os, signal, sys, time
    held = b"x" * (60 * 2**20)
    def burn(seconds):
        while time.process_time() < seconds: pass
    signal.signal(signal.SIGTERM, lambda *_: (burn(1.5), sys.exit()))
    burn(0.3)
    open(sys.argv[1], "w").close()
    while not os.path.exists(sys.argv[2]): time.sleep(0.01)
    time.sleep(0.3 if sys.argv[1] == "main" else 300)
    """
    other = process("other", [*python(source), "other", "main"])
    trial = run([*python(source), "main", "other"], others=[other], interval_s=0.02)
    assert trial["status"] == "ok"
    assert 0.6 <= trial["metrics"]["cpu_s"] < 1.2
    assert 120 * MIB < trial["metrics"]["peak_memory_bytes"] < 170 * MIB


def test_any_process_reports_phases_and_metrics(run):
    source = """
    import rigbench, time
    with rigbench.phase("load"): rigbench.metric("tokens", 7)
    open("ready", "w").close()
    time.sleep(300)
    """
    trial = run(READY, others=[process("server", python(source))])
    assert trial["reported"] == {"tokens": 7}
    assert [phase["name"] for phase in trial["phases"]] == ["load"]


@pytest.mark.parametrize(
    ("command", "how"), [("exit 3", ": the command exited with code 3"), ("true", "")]
)
def test_a_process_that_ends_before_the_main_one_fails_the_trial_at_once(run, command, how):
    trial = run("sleep 300", others=[process("server", command)])
    assert trial["status"] == "failed"
    assert trial["error"] == f"the process 'server' ended before the main one{how}"
    assert run("true")["status"] == "ok"


def test_a_timeout_ends_them_all(run):
    trial = run("sleep 300", others=[process("s", "echo $$ > pid; exec sleep 300")], timeout_s=1)
    assert trial["status"] == "timeout"
    assert not is_alive(run.text("pid"))


def test_none_runs_if_one_cannot_be_launched(run):
    trial = run("touch ran", others=[process("server", "")])
    assert (trial["status"], trial["error"]) == ("failed", "the command is empty")
    assert not (run.folder / "ran").exists()
    assert run("true")["status"] == "ok"


def test_a_secret_is_masked_in_every_log(run):
    server = process("server", "echo $TOKEN; touch ready; exec sleep 300")
    run(READY, others=[server], secrets={"TOKEN": "correct horse"})
    assert run.text("processes/server/stdout.log") == "***\n"


def test_a_process_that_dies_just_before_the_main_one_is_not_missed(run):
    # The main one ends when the other's end of a pipe closes, and the other has been reaped.
    server = process("server", "echo $$ > pid; exec 3> pipe; exit 3")
    os.mkfifo(run.folder / "pipe")
    for _ in range(10):
        main = "cat pipe; while kill -0 $(cat pid); do :; done 2> /dev/null"
        assert "'server' ended before" in run(main, others=[server])["error"]


def test_a_process_whose_subreaper_is_killed_fails_the_trial_with_that_reason(run):
    server = process("server", "kill -9 $(cut -d ' ' -f 4 /proc/$$/stat); exec sleep 300")
    trial = run("sleep 300", others=[server])
    assert (trial["status"], trial["error"]) == (
        "failed",
        "the workload's parent process was killed",
    )
