"""Whatever ends one rank ends them all, leaves nothing running, and is never recorded as ok."""

import signal
import socket
import subprocess
import time

import pytest

from rigbench.controller.output_view import OutputView
from rigbench.controller.watching import Watcher
from tests.support.nodes import HELD
from tests.support.waiting import is_alive, wait_until

IN_CLUSTER_LANE = [pytest.mark.slow, pytest.mark.cluster]
NO_THREAD = """
import threading
def start(thread, start=threading.Thread.start):
    if thread.name == "rigbench-rank":
        raise RuntimeError("can't start new thread")
    start(thread)
threading.Thread.start = start
"""


def statuses(outcomes):
    return [outcome["status"] for outcome in outcomes.values()]


def is_stored(key, nodes):
    files = (
        path for folder in (nodes.folder / "home", nodes.run.path) for path in folder.rglob("*")
    )
    return any(key.encode() in path.read_bytes() for path in files if path.is_file())


@pytest.mark.parametrize("rank", [pytest.param(0, marks=IN_CLUSTER_LANE), 1])
def test_a_failed_rank_ends_the_others_and_the_next_trial_pairs_the_same_case(nodes, rank):
    fails_once = f"""cd "$MARKS"; echo {{{{ size }}}}
    if [ ! -e failed ]; then
      if [ $RIGBENCH_NODE_RANK != {rank} ]; then echo $$ > other; exec sleep 60; fi
      until [ -s other ]; do sleep 0.02; done; touch failed; echo no memory >&2; exit 7
    fi"""
    nodes.write({"nodes": 2, "matrix": {"size": [1, 2]}, "command": fails_once}, repetitions=2)
    nodes.finish("failed")
    [failed] = [job for job in nodes.trials() if job["status"] != "ok"]
    assert (len(nodes.trials()), failed["status"], failed["exit_code"]) == (4, "failed", 7)
    assert failed["error"].startswith(f"on {'ab'[rank]}: the command exited with code 7")
    assert ("no memory" in failed["error"]) == bool(rank)  # The first rank's log is the job's.
    assert nodes.records_of(failed)[1 - rank]["status"] == "cancelled"
    assert not is_alive(int((nodes.marks / "other").read_text()))
    for job in nodes.trials():
        said = {log.read_text() for log in nodes.folder_of(job).rglob("stdout.log")}
        assert said == {f"{job['params']['size']}\n"}
    nodes.finish(retry_failed=True)
    assert [job["status"] for job in nodes.trials()].count("ok") == 4


def test_a_node_that_cannot_begin_keeps_the_others_from_it(nodes):
    nodes.env["b"]["IS_B"] = "1"
    job = {"nodes": 2, "command": 'touch "$MARKS/ran"'}
    only_on_a = '[ -z "$IS_B" ]'
    nodes.write(
        {**job, "setup": only_on_a},
        {**job, "before": only_on_a},
        {**job, "before": '[ -n "$IS_B" ]'},
        {**job, "command": "sleep 60", "timeout": 0.2},
    )
    nodes.finish("failed")
    assert [(job["status"], job["error"].split(": the")[0]) for job in nodes.trials()] == [
        ("failed", "on b: setup failed"),
        ("failed", "on b: before failed"),
        ("failed", "on a: before failed"),
        ("timeout", "the job was stopped at its timeout of 0.2 s"),
    ]
    assert not (nodes.marks / "ran").exists()


@pytest.mark.parametrize(
    ("host", "stop"),
    [
        ("a", signal.SIGTERM),
        ("b", signal.SIGKILL),
        pytest.param("a", signal.SIGKILL, marks=IN_CLUSTER_LANE),
        pytest.param("b", signal.SIGTERM, marks=IN_CLUSTER_LANE),
    ],
)
def test_a_lost_or_cancelled_node_ends_every_rank_and_a_resume_goes_on(nodes, host, stop):
    nodes.write({"nodes": 2, "command": HELD}, repetitions=2)
    ranks = nodes.detach_until_held()
    nodes.agent(host).send_signal(stop)
    nodes.wait_for_the_end()
    wait_until(lambda: not any(map(is_alive, ranks)), "the ranks have ended")
    outcomes = nodes.perform("collected")
    assert statuses(outcomes) == ["failed" if stop == signal.SIGKILL else "cancelled"] * 2
    if stop == signal.SIGKILL:
        assert f"the node {host} was lost" in outcomes["ab".replace(host, "")]["message"]
    else:  # As `cancel` finds it, once the controller that was following has collected it.
        assert statuses(nodes.perform("cancelled")) == ["cancelled"] * 2
    assert {job["status"] for job in nodes.trials()} <= {"cancelled"}
    nodes.let_go()
    assert statuses(nodes.perform()) == ["ok", "ok"]
    assert [job["repetition"] for job in nodes.trials() if job["status"] == "ok"] == [1, 2]


@pytest.mark.parametrize("host", "ab")
@pytest.mark.slow
@pytest.mark.cluster
def test_a_fault_of_ours_inside_the_window_leaves_no_node_waiting(nodes, host):
    (nodes.folder / "sitecustomize.py").write_text(NO_THREAD)
    nodes.env[host]["PYTHONPATH"] = str(nodes.folder)
    nodes.write({"nodes": 2, "command": HELD})
    for outcome in nodes.finish("failed").values():
        assert "can't start new thread" in outcome["message"]
    assert {job["status"] for job in nodes.trials()} <= {"cancelled"}


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize(("frozen", "other"), ["ab", "ba"])
def test_a_frozen_node_is_given_up_and_a_quiet_one_is_not(nodes, frozen, other):
    nodes.variables[other]["rigbench_node_timeout"] = "4s"
    nodes.write({"nodes": 2, "command": HELD})
    ranks = dict(zip("ab", nodes.detach_until_held()))
    time.sleep(6)
    assert all(map(is_alive, ranks.values()))
    nodes.agent(frozen).send_signal(signal.SIGSTOP)
    try:
        wait_until(lambda: not nodes.is_alive(other), "the other agent has ended")
        assert not is_alive(ranks[other])
    finally:
        nodes.agent(frozen).send_signal(signal.SIGCONT)
    nodes.wait_for_the_end()
    message = nodes.perform("collected")[other]["message"]
    assert f"the node {frozen} was lost: it has not answered for 4 s" in message
    assert not is_alive(ranks[frozen]) and {job["status"] for job in nodes.trials()} <= {
        "cancelled"
    }


@pytest.mark.parametrize("has_ended", [False, pytest.param(True, marks=IN_CLUSTER_LANE)])
def test_a_detached_job_keeps_no_key_on_disk_and_is_resumed_with_no_trial_twice(nodes, has_ended):
    nodes.write({"nodes": 2, "command": f"env; {HELD}; echo >> runs"}, repetitions=2)
    nodes.detach_until_held()
    key = nodes.transports["a"].requests[-1].start["rendezvous"]["key"]
    assert len(key) == 64 and not is_stored(key, nodes) and key not in str(nodes.agent("a").args)
    nodes.let_go()
    if has_ended:
        nodes.wait_for_the_end()
    for _ in range(2):
        assert statuses(nodes.perform()) == ["ok", "ok"]
    assert len(nodes.trials()) == 2 and (nodes.marks / "runs").read_text() == "\n" * 4
    assert not list(nodes.folder.glob("home/hosts/*/runs/*")) and not is_stored(key, nodes)


@pytest.mark.slow
@pytest.mark.cluster
def test_without_one_of_its_hosts_a_job_waits_for_a_resume_and_the_rest_runs(nodes):
    nodes.write({"nodes": 2, "command": HELD}, {"command": "true"})
    nodes.detach_until_held()
    nodes.perform("cancelled")
    nodes.let_go()
    outcome = nodes.finish("failed", limit="a")["a"]
    assert "jobs are left, since b is not among this play's hosts" in outcome["message"]
    assert [trial["host"] for trial in nodes.trials() if trial["status"] == "ok"][:1] == ["a"]
    assert statuses(nodes.perform()) == ["ok", "ok"]
    assert [t["host"] for t in nodes.trials() if t["status"] == "ok"] == ["a", "a+b", "b"]


@pytest.mark.slow
@pytest.mark.cluster
def test_amending_a_job_that_is_at_work_starts_it_afresh_on_every_node(nodes):
    nodes.write({"nodes": 2, "command": HELD})
    ranks = nodes.detach_until_held()
    nodes.write({"nodes": 2, "command": "echo new"})
    assert statuses(nodes.perform(amend=True)) == ["ok", "ok"]
    [job] = [job for job in nodes.trials() if job["status"] == "ok"]
    assert {log.read_text() for log in nodes.folder_of(job).rglob("stdout.log")} == {"new\n"}
    assert not any(map(is_alive, ranks))


@pytest.mark.slow
@pytest.mark.cluster
def test_amending_runs_a_job_again_that_changed_only_on_its_second_node(nodes):
    nodes.write({"nodes": 2, "command": "echo {{ host.size | default(1) }}"})
    nodes.finish()
    nodes.variables["b"]["size"] = 2
    nodes.finish(amend=True)
    assert [job.get("amendment") for job in nodes.trials()][:1] == [1]
    lines = []
    view = OutputView("b", False, lines.extend)
    Watcher(nodes.run.host_folder("b"), view, follow=False).finish_logs(lines.append)
    assert lines[-1] == "2"


@pytest.mark.slow
@pytest.mark.cluster
def test_two_runs_that_list_the_hosts_in_opposite_orders_do_not_deadlock(make_nodes):
    runs = make_nodes("ab", folder="one"), make_nodes("xy", folder="two")
    locks = [runs[0].env[name]["RIGBENCH_LOCK"] for name in "ab"]
    runs[1].env["x"]["RIGBENCH_LOCK"], runs[1].env["y"]["RIGBENCH_LOCK"] = reversed(locks)
    # Were each to take its own first, they would hold one each once this is let go.
    hold = ["flock", locks[1], "sh", "-c", "echo; cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for run, first in zip(runs, "ax"):
            run.write({"nodes": 2, "command": "true"})
            run.perform("started", detach=True)
            journal = run.journal(first)
            wait_until(lambda j=journal: "in use by" in str(j.progress()), "it waits for a lock")
        assert "waiting for y, which is in use" in runs[1].journal("x").progress()["message"]
    for run in runs:
        assert statuses(run.perform()) == ["ok", "ok"]


def test_two_names_of_one_machine_are_refused_rather_than_waited_for(nodes):
    nodes.env["b"]["RIGBENCH_LOCK"] = nodes.env["a"]["RIGBENCH_LOCK"]
    nodes.write({"nodes": 2, "command": "true"})
    for outcome in nodes.finish("failed").values():
        assert "a and b are one machine with one lock" in outcome["message"]


@pytest.mark.slow
@pytest.mark.cluster
def test_a_port_in_use_is_named_before_any_trial(nodes):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = nodes.variables["a"]["rigbench_port"] = taken.getsockname()[1]
        nodes.variables["b"]["rigbench_node_timeout"] = 0.1
        nodes.write({"nodes": 2, "command": "true"}, {"command": "true"})
        outcomes = nodes.finish("failed")
    assert f"a cannot use 127.0.0.1 port {port}" in outcomes["a"]["message"]
    assert f"b could not reach a at 127.0.0.1 port {port}" in outcomes["b"]["message"]
    assert not nodes.trials()


def test_launch_first_runs_one_command_and_ends_the_ranks_that_it_left_elsewhere(nodes):
    # As with mpirun, the remote rank is no descendant of ours, and has only the exported mark.
    nodes.write({"nodes": 2, "launch": "first", "command": f"env > $MARKS/env; {HELD}"})
    nodes.detach_until_held(ranks=1)
    env = dict(line.partition("=")[::2] for line in (nodes.marks / "env").read_text().split("\n"))
    mark = {name: value for name, value in env.items() if name.startswith("OMPI_MCA_")}
    with subprocess.Popen(["/bin/sleep", "60"], env=mark) as remote:
        nodes.let_go()
        nodes.finish()
        assert remote.poll() == -signal.SIGKILL
    [job] = nodes.trials()
    assert not (nodes.marks / "1").exists()
    assert job["metrics"]["cpu_s"] is job["metrics"]["peak_memory_bytes"] is None
    assert "launch: first" in job["missing"]["cpu_s"]
