"""Each fault is caused for real, while a trial is held open."""

import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from tests.support.cpufreq import SimulatedCpufreq
from tests.support.marks import exhaustive
from tests.support.sshd import USER, needs_root
from tests.support.waiting import is_alive, wait_until

# Counts its runs, and holds the second until the test opens the gate.
GATED = """cd {{ host.marks }}; echo $$ >> {{ host.label }}.runs
if [ $(wc -l < {{ host.label }}.runs) = 2 ]; then
  echo $$ > {{ host.label }}.held; until [ -e gate ]; do sleep 0.1; done
fi"""


def gated(lab, **keys):
    lab.spec({"name": "w", "command": GATED, **keys}, repetitions=4)


def open_gate(lab):
    (lab.marks / "gate").touch()


def assert_complete(lab, host="a", runs=4):
    good = [trial["repetition"] for trial in lab.trials(host) if trial["status"] == "ok"]
    assert sorted(good) == [1, 2, 3, 4]
    assert len(lab.mark_lines(f"{host}.runs")) == runs
    assert lab.outcomes()[host] == "ok"


def tunable_host(lab, name, **options):
    cpufreq = SimulatedCpufreq(lab.folder / f"sys-{name}")
    lab.add_host(name, env=cpufreq.env, **options)
    return cpufreq


def test_a_dropped_connection_is_picked_up_again(lab):
    lab.add_host("a")
    gated(lab)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("a.held")
    lab.sshd.drop_connections()
    open_gate(lab)
    lab.finish(run)
    assert_complete(lab)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_host_that_stays_cut_off_finishes_alone(lab):
    lab.add_host("a", rigbench_reconnect=0)
    gated(lab)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("a.held")
    lab.sshd.stop()
    assert "--resume" in lab.finish(run, expect=1)
    assert lab.outcomes() == {"a": "unreachable"}
    open_gate(lab)
    wait_until(lambda: not lab.agents(), "the agent has finished")
    lab.sshd.start()
    lab.rigbench("run", "--resume", "latest")
    assert_complete(lab)


@pytest.mark.parametrize("way", ["rigbench", exhaustive("playbook")])
def test_a_killed_controller_is_resumed(lab, way):
    lab.add_host("a")
    gated(lab)
    command = lab.rigbench_command("run", "spec.yml")
    run = lab.start(command if way == "rigbench" else lab.playbook_command())
    lab.wait_for_mark("a.held")
    workers = psutil.Process(run.pid).children(recursive=True)
    run.kill()
    wait_until(lambda: not any(is_alive(worker.pid) for worker in workers), "its workers have left")
    resumed = lab.start(lab.playbook_command("-e", "resume=latest"))
    wait_until(
        lambda: "Run the trials" in resumed.output() or "go to" in resumed.output(), "resumed"
    )
    open_gate(lab)
    lab.finish(resumed)
    assert_complete(lab)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_resume_cleans_up_after_a_killed_agent_and_runs_only_what_is_missing(lab):
    cpufreq = tunable_host(lab, "a", ansible_become=False)
    found = cpufreq.files()
    gated(lab, governor="performance")
    assert "rigbench status" in lab.rigbench("run", "spec.yml", "--detach")
    orphan = lab.wait_for_mark("a.held")
    [agent] = lab.agents()
    for process in [agent, *agent.children()]:
        if process.pid != int(orphan):
            process.kill()
    assert cpufreq.files() != found

    lab.write("other.yml", "workloads: [{name: w, command: 'true'}]")
    elsewhere = ["-i", "lab.yml", "-e", f"rigbench_home={lab.folder}/other"]
    assert "settings changed" in lab.rigbench(
        "run", "other.yml", *elsewhere, "-o", "other", expect=1
    )
    assert "rigbench_home was" in lab.rigbench("run", "--resume", "latest", *elsewhere, expect=1)
    gated(lab, governor="powersave")
    refusal = lab.rigbench("run", "--resume", "latest", expect=2)
    assert 'governor: was "performance", is now "powersave"' in refusal
    gated(lab, governor="performance")
    lab.rigbench("run", "--resume", "latest")
    assert not is_alive(orphan)
    assert cpufreq.files() == found
    assert_complete(lab, runs=5)


def test_an_agent_killed_under_a_waiting_controller_is_reported(lab):
    lab.add_host("a")
    gated(lab)
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    orphan = lab.wait_for_mark("a.held")
    lab.agents()[0].kill()
    assert "the agent stopped" in lab.finish(run, expect=1)
    assert not is_alive(orphan)
    assert [trial["repetition"] for trial in lab.trials()] == [1]


@pytest.mark.parametrize(
    "way", ["rigbench", "site.yml", exhaustive("rigbench.lab.site"), "theirs.yml"]
)
def test_ctrl_c_stops_every_host_and_keeps_what_finished(lab, way):
    settings = {name: tunable_host(lab, name, ansible_become=False) for name in "ab"}
    found = settings["a"].files()
    gated(lab, governor="performance")
    command = lab.playbook_command()
    if way == "rigbench":
        command = lab.rigbench_command("run", "spec.yml")
    elif way != "site.yml":
        command[1] = way
    if way == "theirs.yml":
        role = "{role: rigbench.lab.experiment, tags: experiment}"
        lab.write(way, f"[{{hosts: all, gather_facts: false, roles: [{role}]}}]")
        lab.env["ANSIBLE_CALLBACKS_ENABLED"] = "rigbench.lab.interrupt"
    run = lab.start(command)
    workloads = [lab.wait_for_mark(f"{name}.held") for name in "ab"]
    os.killpg(run.pid, signal.SIGINT)
    assert "Mean time" in lab.finish(run, expect=130)
    assert not any(map(is_alive, workloads))
    assert [cpufreq.files() for cpufreq in settings.values()] == [found, found]
    assert [trial["status"] for trial in lab.trials()] == ["ok", "cancelled"] * 2
    assert lab.outcomes() == {"a": "cancelled", "b": "cancelled"}


def test_ctrl_c_removes_a_container(lab, docker_engine):
    lab.add_host("a", env=docker_engine.env)
    workload = {"name": "w", "image": docker_engine.image, "volumes": [f"{lab.marks}:/marks"]}
    command = "touch /marks/inside; sleep 300"
    lab.spec({**workload, "command": command, "container": {"network": "none"}})
    run = lab.start(lab.rigbench_command("run", "spec.yml"))
    lab.wait_for_mark("inside")
    run.send_signal(signal.SIGINT)
    lab.finish(run, expect=130)
    assert docker_engine.containers() == []


def test_detach_status_cancel_and_resume(lab):
    lab.add_host("a")
    gated(lab)
    lab.rigbench("run", "spec.yml", "--detach")
    workload = lab.wait_for_mark("a.held")
    status = json.loads(lab.rigbench("status", "--json").splitlines()[-1])
    assert status["hosts"]["a"]["status"] == "running"
    assert len(lab.trials()) == 1
    lab.rigbench("cancel")
    assert not is_alive(workload)
    assert "controller_contact" in lab.trials()[1]["flags"]
    lab.rigbench("run", "--resume", "latest")
    assert_complete(lab, runs=5)


@pytest.mark.slow
def test_only_failures_are_retried(lab):
    lab.add_host("a")
    count = "cd {{ host.marks }}; echo >> a.runs; [ $(wc -l < a.runs) != 3 ]"
    lab.spec({"name": "w", "command": count}, repetitions=4)
    lab.rigbench("run", "spec.yml", expect=1)
    lab.rigbench("run", "--resume", "latest", "--retry-failed")
    assert_complete(lab, runs=5)
    assert [(t["repetition"], t["attempt"]) for t in lab.trials()][2:] == [(3, 1), (4, 1), (3, 2)]


@needs_root
@pytest.mark.slow
def test_a_second_user_waits_and_is_told_for_whom(lab):
    lock = str(lab.marks / "lock")
    lab.add_host("a", unprivileged=True, rigbench_lock=lock)
    lab.add_host("b", rigbench_lock=lock)
    gated(lab)
    lab.rigbench("run", "spec.yml", "-l", "a", "--detach", "-o", "theirs")
    lab.wait_for_mark("a.held")
    second = lab.start(lab.rigbench_command("run", "spec.yml", "-l", "b"))
    wait_until(lambda: f"in use by {USER} (experiment x" in second.output(), "it is told")
    assert not (lab.marks / "b.runs").exists()
    open_gate(lab)
    lab.finish(second)
    assert_complete(lab, "b")


@pytest.mark.slow
def test_hosts_that_share_a_home_do_not_collide(lab):
    for name in "abc":
        lab.add_host(name, rigbench_home=str(lab.folder / "nfs"))
    lab.write("shared.txt", "shared ")
    setup = 'echo {{ host.label }} > "$RIGBENCH_DATA/mine"'
    command = 'cat shared.txt "$RIGBENCH_DATA/mine"'
    lab.spec(
        {"name": "w", "files": ["shared.txt"], "setup": setup, "command": command}, repetitions=3
    )
    lab.playbook()
    assert list(map(lab.stdout, lab.trials())) == [f"shared {name}\n" for name in "aaabbbccc"]


@pytest.mark.slow
@needs_root
def test_a_host_out_of_disk_loses_nothing_and_stops_nobody(lab):
    home = lab.add_host("a")
    lab.add_host("b")
    home.mkdir()
    lab.sshd.mount("-t", "tmpfs", "-o", "size=20m,mode=755", "none", home)
    fill = 'head -c 30000000 /dev/zero > "$RIGBENCH_DATA/big"; true'
    count = "cd {{ host.marks }}; echo >> {{ host.label }}.runs"
    command = count + "; if [ $(wc -l < {{ host.label }}.runs) = 2 ]; then " + fill + "; fi"
    lab.spec({"name": "w", "command": command}, repetitions=4)
    assert "disk is full" in lab.rigbench("run", "spec.yml", expect=1)
    assert [trial["status"] for trial in lab.trials("a")] == ["ok"]
    assert_complete(lab, "b")
    lab.sshd.mount("-o", "remount,size=100m", home)
    lab.rigbench("run", "--resume", "latest")
    assert_complete(lab, runs=5)


@needs_root
@pytest.mark.slow
def test_the_host_keeps_its_results_while_the_controllers_disk_is_full(lab):
    lab.add_host("a")
    results = lab.cwd / "results"
    results.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", results], check=True)
    try:
        command = "echo >> {{ host.marks }}/a.runs; head -c 2000000 /dev/zero"
        lab.spec({"name": "w", "command": command}, repetitions=4)
        assert "make room" in lab.rigbench("run", "spec.yml", expect=1)
        assert lab.trials() == []
        subprocess.run(["mount", "-o", "remount,size=50m", results], check=True)
        lab.rigbench("run", "--resume", "latest")
        assert_complete(lab)
    finally:
        subprocess.run(["umount", "--lazy", results], check=True)


def test_a_clock_that_jumps_changes_no_measurement(lab):
    libraries = list(
        filter(
            os.path.exists, [f"/usr/lib/{os.uname().machine}-linux-gnu/faketime/libfaketimeMT.so.1"]
        )
    )
    if not libraries or not shutil.which("faketime"):
        pytest.skip("needs faketime")
    clock = lab.marks / "clock"
    clock.write_text("+400d\n")
    env = {
        "LD_PRELOAD": libraries[0],
        "FAKETIME_TIMESTAMP_FILE": str(clock),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    lab.add_host("a", env=env)
    lab.spec({"name": "w", "command": f"echo -900d > {clock}; sleep 0.3"}, repetitions=2)
    lab.rigbench("run", "spec.yml")
    second, first = lab.trials()
    assert (first["repetition"], second["repetition"]) == (1, 2)
    assert int(first["started"][:4]) - int(second["started"][:4]) >= 3
    assert all(0.3 <= trial["metrics"]["wall_s"] < 60 for trial in (first, second))


@pytest.mark.slow
def test_collecting_a_finished_run_keeps_the_host_as_it_was_measured(lab):
    cpufreq = SimulatedCpufreq(lab.folder / "sys", ["performance"])
    lab.env.update(cpufreq.env)
    lab.spec({"name": "w", "command": "true"})
    lab.rigbench("run", "spec.yml", "--detach")
    wait_until(lambda: not lab.agents(), "the agent has finished")
    (cpufreq.folder / "policy0/scaling_governor").write_text("powersave\n")
    lab.rigbench("run", "--resume", "latest")
    assert lab.stored("hosts/localhost/host.json")["settings"]["governor"] == "performance"
