"""A run that is killed or cancelled never passes for one that worked, and can be resumed."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from rigbench.controller.locking import announcing_start
from rigbench.linux.lock import HostLock
from tests.support.marks import exhaustive
from tests.support.waiting import is_alive, wait_until


def held_workload(lab, **keys):
    """Its second run lasts until the gate opens."""
    command = f"""cd {lab.marks}; echo >> runs
    if [ $(wc -l < runs) = 2 ]; then echo $$ > held; until [ -e gate ]; do sleep 0.1; done; fi"""
    lab.spec({"name": "w", "command": command, **keys}, repetitions=2)


def playbook_of(command):
    return wait_until(psutil.Process(command.pid).children, "Ansible has started")[0]


def held_sftp(lab):
    """An sftp that holds up the spec's files, whose archive is named by a digest alone."""
    script = f"""#!/bin/sh
    order=$(cat)
    if echo "$order" | grep -Eq '^put .*/[0-9a-f]{{32}} '; then
      touch {lab.marks}/shipping; until [ -e {lab.marks}/gate ]; do sleep 0.1; done
    fi
    echo "$order" | sftp "$@"
    """
    (path := lab.folder / "sftp").write_text(script)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("playbook", signal.SIGKILL),
        exhaustive("playbook", signal.SIGTERM),
        pytest.param("worker", signal.SIGKILL, marks=pytest.mark.slow),
        exhaustive("worker", signal.SIGINT),
    ],
)
def test_a_killed_ansible_is_a_failure_with_a_report(lab, victim, number):
    held_workload(lab)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("held")
    playbook = playbook_of(run)
    for process in [playbook] if victim == "playbook" else playbook.children():
        process.send_signal(number)
    output = lab.finish(run, expect=1)
    assert "before it had finished" in output and "rigbench run --resume" in output
    assert (lab.latest / "report.html").exists()

    (lab.marks / "gate").touch()
    (lab.latest / "report.md").unlink()
    (lab.latest / "report.md").mkdir()
    assert "the report cannot be written" in lab.rigbench("run", "--resume", "latest", expect=1)
    assert [trial["status"] for trial in lab.trials()] == ["ok", "ok"]


@pytest.mark.parametrize("command", [["doctor"], ["clean"], ["provision", "--check"]])
def test_no_command_takes_a_killed_ansible_for_success(lab, command):
    lab.write("none.yml", "all: {hosts: {}}")
    started = lab.start(lab.rigbench_command(*command, "-i", "none.yml"))
    playbook = playbook_of(started)
    wait_until(lambda: "ansible-playbook" in " ".join(playbook.cmdline()), "it is Ansible")
    playbook.kill()
    assert "ansible-playbook was killed" in lab.finish(started, expect=1)


@pytest.mark.slow
def test_cancel_stops_a_host_that_is_getting_files_and_one_that_is_not_yet_reached(lab):
    lab.add_host("a", ansible_sftp_executable=held_sftp(lab))
    lab.add_host("b")
    lab.write("data.txt", "x")
    lab.spec({"name": "w", "files": ["data.txt"], "command": f"touch {lab.marks}/ran"})
    lab.env["ANSIBLE_FORKS"] = "1"
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("shipping")
    del lab.env["ANSIBLE_FORKS"]
    lab.rigbench("cancel")
    (lab.marks / "gate").touch()
    lab.finish(run, expect=1)
    assert lab.outcomes() == {"a": "cancelled", "b": "cancelled"}
    assert not lab.agents() and not (lab.marks / "ran").exists()
    lab.rigbench("run", "--resume", "latest")
    assert lab.outcomes() == {"a": "ok", "b": "ok"}


@pytest.mark.slow
@pytest.mark.parametrize("moment", [exhaustive("lock"), "setup", "suspended agent"])
def test_cancel_stops_an_agent_wherever_it_waits(lab, moment):
    wait = f"echo $$ > {lab.marks}/waits; until [ -e {lab.marks}/gate ]; do sleep 0.1; done"
    lab.spec({"name": "w", "setup": wait, "command": "true"})
    lock = HostLock("a job", lab.folder / "lock")
    if moment == "lock":
        lock.acquire()
    # With no parent here, or it would be let through the lock.
    log, command = lab.folder / "log", lab.rigbench_command("run", "spec.yml")
    log.touch()
    lab.run(["sh", "-c", f'("$@"; echo "exit $?") > {log} 2>&1 &', "sh", *command])
    wait_until(lambda: "in use by" in log.read_text() or (lab.marks / "waits").exists(), "waits")
    [agent] = lab.agents()
    if moment == "suspended agent":
        agent.suspend()
    lab.rigbench("cancel")
    lock.release()
    assert not is_alive(agent.pid)
    wait_until(lambda: "exit 1" in log.read_text(), "the run has ended")
    assert (lab.trials(), lab.outcomes()) == ([], {"localhost": "cancelled"})
    (lab.marks / "gate").touch()
    lab.rigbench("run", "--resume", "latest")


def test_a_second_signal_does_not_break_off_the_agents_clearing_up():
    """`cancel` and the rigbench that follows the run each send one."""
    program = """
import signal
from rigbench.agent.interruption import Interruption
interruption = Interruption()
interruption.catch_signals()
with interruption.allowed():
    with interruption.deferred():
        signal.raise_signal(signal.SIGTERM)
    try:
        interruption.check()
    finally:
        signal.raise_signal(signal.SIGTERM)
        print("cleared up")
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert ended.stdout == "cleared up\n" and "Cancelled" in ended.stderr


@pytest.mark.slow
def test_run_takes_the_playbooks_variable_for_cancelling(lab):
    lab.spec({"name": "w", "command": "sleep 300"})
    lab.rigbench("run", "spec.yml", "--detach")
    lab.rigbench("run", "-e", "rigbench_cancel=latest")
    assert lab.outcomes() == {"localhost": "cancelled"}


@pytest.mark.slow
def test_ctrl_c_leaves_nothing_in_the_temporary_folder(lab):
    (temporary := lab.folder / "tmp").mkdir()
    lab.env["TMPDIR"] = str(temporary)
    held_workload(lab)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("held")
    os.killpg(run.pid, signal.SIGINT)
    lab.finish(run, expect=130)
    assert list(temporary.iterdir()) == []


@pytest.mark.slow
def test_cancel_waits_for_the_run_that_is_being_planned(lab):
    lab.spec({"name": "w", "command": "sleep 300"})
    with announcing_start(lab.cwd / "results"):
        cancel = lab.start(lab.rigbench_command("cancel"))
        wait_until(lambda: "being planned" in cancel.output(), "cancel waits")
        run = lab.start(lab.rigbench_command("run", "spec.yml"))
        playbook_of(run)
    lab.finish(cancel)
    lab.finish(run, expect=1)
    assert lab.outcomes() == {"localhost": "cancelled"}


@pytest.mark.slow
def test_cancel_names_the_hosts_that_it_could_not_stop(lab):
    lab.add_host("a")
    lab.add_host("b")
    lab.spec({"name": "w", "command": "sleep 300"})
    lab.rigbench("run", "spec.yml", "--detach")
    lab.write("lab.yml", json.dumps({"all": {"hosts": {"a": lab.hosts["a"]}}}))
    assert "the inventory lacks b" in lab.rigbench("cancel", expect=1)
    lab.rigbench("run", "spec.yml", "--detach", "-l", "a")
    lab.sshd.stop()
    assert "may still be running" in " ".join(lab.rigbench("cancel", expect=1).split())


@pytest.mark.slow
def test_a_detached_agent_that_cannot_begin_is_a_failure(lab):
    lab.env["RIGBENCH_LOCK"] = str(lab.marks)
    lab.spec({"name": "w", "command": "true"})
    assert "rigbench_lock" in lab.rigbench("run", "spec.yml", "--detach", expect=1)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGKILL])
def test_the_controllers_environment_is_never_on_disk(lab, number):
    temporary = lab.folder / "tmp"
    temporary.mkdir()
    lab.env |= {"TMPDIR": str(temporary), "HF_TOKEN": "hf_s3cr3t"}
    lab.write("none.yml", "all: {hosts: {}}")
    doctor = lab.start(lab.rigbench_command("doctor", "-i", "none.yml"))
    playbook = playbook_of(doctor)
    os.kill(doctor.pid, number)
    assert doctor.wait() != 0
    wait_until(lambda: not is_alive(playbook.pid), "Ansible has ended")
    assert subprocess.run(["grep", "-rq", "-D", "skip", "hf_s3cr3t", temporary]).returncode == 1
    if number == signal.SIGHUP:
        assert list(temporary.glob("rigbench-*")) == []
