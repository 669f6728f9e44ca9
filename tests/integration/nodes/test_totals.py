"""A job is one trial, whose figures are those of all its nodes over one window."""

import sys

import pytest
from pytest import approx

PROGRAM = """
import os, time, rigbench
rank = int(os.environ["RIGBENCH_NODE_RANK"])
with rigbench.phase("train"):
    time.sleep(0.3 + 0.9 * rank)
    rigbench.metric("samples", 100 + rank)
    rigbench.metric("loss", 2.0 + rank)
"""


@pytest.mark.timing
def test_energy_and_samples_are_sums_and_a_node_that_ends_early_is_measured_to_the_end(make_nodes):
    nodes = make_nodes(watts=(90, 190))
    nodes.write({"nodes": 2, "command": [sys.executable, "-c", PROGRAM]}, idle=0.3)
    nodes.finish()
    [job] = nodes.trials()
    metrics, (a, b) = job["metrics"], nodes.records_of(job)
    assert (job["host"], job["nodes"], job["members"]) == ("a+b", 2, ["a", "b"])
    assert [(n["host"], n["rank"], n["group"]) for n in (a, b)] == [
        ("a", 0, job["group"]),
        ("b", 1, job["group"]),
    ]
    assert metrics["energy_j"] == approx(300 * metrics["wall_s"], rel=0.01)
    assert metrics["energy_j"] == approx(a["metrics"]["energy_j"] + b["metrics"]["energy_j"])
    assert metrics["cpu_s"] == approx(a["metrics"]["cpu_s"] + b["metrics"]["cpu_s"])
    assert 0 < metrics["window_error_s"] < 0.01
    assert a["metrics"]["wall_s"] == approx(b["metrics"]["wall_s"], abs=0.02)
    assert a["metrics"]["command_s"] + 0.7 < b["metrics"]["command_s"] <= b["metrics"]["wall_s"]
    assert job["reported"] == {"samples": 201, "loss": 2.0}
    assert metrics["energy_per_sample_j"] == approx(metrics["energy_j"] / 201)
    assert job["idle"]["power_w"] == approx(300, rel=0.03)
    [train] = job["phases"]
    assert (
        train["metrics"]["wall_s"] == approx(1.2, abs=0.1) and train["reported"]["samples"] == 201
    )
    assert train["metrics"]["energy_j"] == approx(300 * train["metrics"]["wall_s"], rel=0.01)
    assert not {"partial_count", "same_machine"} & set(job["flags"])


@pytest.mark.timing
def test_a_phase_that_only_the_first_rank_prints_has_every_nodes_energy(make_nodes):
    nodes = make_nodes(watts=(90, 190))
    leap = nodes.rapl["b"].leap_command("intel-rapl:0", 20)
    # The second node uses 20 J more both before the phase and inside it.
    second = f"sleep 0.1; {leap}; sleep 0.8; {leap}"
    first = "sleep 0.4; echo begin; sleep 1.2; echo end; echo acc 0.9"
    workload = {
        "nodes": 2,
        "command": f"if [ $RIGBENCH_NODE_RANK = 0 ]; then {first}; else {second}; fi",
        "phases": {"train": {"begin": "^begin", "end": "^end"}},
        "samples": 600,
        "metrics": {"acc": {"pattern": r"acc (\S+)", "min": 0.5}},
    }
    nodes.write(workload)
    nodes.finish()
    [job] = nodes.trials()
    [train] = job["phases"]
    assert train["metrics"]["energy_j"] == approx(300 * train["metrics"]["wall_s"] + 20, rel=0.01)
    assert train["metrics"]["cpu_s"] is None and "on b" in train["missing"]["cpu_s"]
    assert train["reported"]["samples"] == job["reported"]["samples"] == 600
    assert job["reported"]["acc"] == 0.9 and "acc" not in job["missing"]
    assert "phase_not_timed" not in job["flags"]
    assert all("samples" not in node["reported"] for node in nodes.records_of(job))


def test_energy_is_null_if_a_nodes_is_and_limits_are_the_jobs(make_nodes):
    nodes = make_nodes(watts=(90,))
    limited = {"samples": {"pattern": r"n (\d+)", "reduce": "sum", "min": 10}}
    enough = {"nodes": 2, "command": "echo n 2; echo n 3; sleep 0.05", "metrics": limited}
    nodes.write(enough, {**enough, "command": "[ $RIGBENCH_NODE_RANK = 0 ] || echo n 9"})
    nodes.finish("failed")
    job, short = nodes.trials()
    assert (job["status"], job["reported"]["samples"]) == ("ok", 10)
    assert job["metrics"]["energy_j"] is job["metrics"]["cpu_energy_j"] is None
    assert job["missing"]["energy_j"].startswith("on b: ")
    assert nodes.records_of(job)[0]["metrics"]["energy_j"] > 0
    assert "samples is 9, below its minimum" in short["error"]
    assert "only b reported samples" in short["flag_details"]["partial_count"]


def test_each_rank_has_its_variables_and_keeps_its_files(make_nodes):
    nodes = make_nodes(watts=(90,))
    nodes.env["b"].update(nodes.rapl["a"].env)
    said = "$RIGBENCH_NODES $RIGBENCH_NODE_RANK $RIGBENCH_MASTER_ADDR $GLOO_SOCKET_IFNAME"
    command = f'echo {said} $(cat "$RIGBENCH_HOSTFILE"); echo $RIGBENCH_MASTER_PORT > port'
    matrix = {"matrix": {"nodes": [1, 2]}, "nodes": "{{ nodes }}"}
    nodes.write({**matrix, "command": command, "artifacts": ["port"]}, warmup=1)
    nodes.finish()
    alone, job, _ = nodes.trials()
    assert (alone["host"], alone["nodes"], "group" in alone) == ("a", 1, False)
    assert (nodes.folder_of(alone) / "stdout.log").read_text() == "1 0 127.0.0.1 lo 127.0.0.1\n"
    ranks = sorted(nodes.folder_of(job).glob("nodes/*"))
    assert [(rank / "stdout.log").read_text() for rank in ranks] == [
        f"2 {rank} 127.0.0.1 lo 127.0.0.1 127.0.0.2\n" for rank in (0, 1)
    ]
    [port] = {(rank / "artifacts/port").read_text() for rank in ranks}
    assert int(port) > 1024 and all((rank / "samples.csv").exists() for rank in ranks)
    assert "same machine as a" in job["flag_details"]["same_machine"]


@pytest.mark.slow
@pytest.mark.cluster
def test_jobs_of_several_sizes_share_hosts(make_nodes):
    nodes = make_nodes("abcde")
    matrix = {"matrix": {"nodes": [1, 2, 3, 8]}, "nodes": "{{ nodes }}"}
    nodes.write({**matrix, "command": "true"}, repetitions=2)
    assert nodes.plan().notes() == [
        "Jobs of 2 nodes run on a+b and c+d, and leave out e.",
        "Jobs of 3 nodes run on a+b+c, and leave out d and e.",
    ]
    assert {outcome["status"] for outcome in nodes.perform().values()} == {"ok"}
    ran = [trial["host"] for trial in nodes.trials() if trial["status"] == "ok"]
    assert ran == sorted(2 * ["a+b", "c+d", "a+b+c", *"abcde"])
    skipped = {trial["error"] for trial in nodes.trials() if trial["status"] != "ok"}
    assert skipped == {"requires 8 nodes, and there are fewer"}


@pytest.mark.slow
@pytest.mark.cluster
def test_a_jobs_profile_is_its_first_nodes(nodes):
    program = "import os; sum([]) if os.environ['RIGBENCH_NODE_RANK'] == '0' else sorted([])"
    (nodes.folder / "main.py").write_text(program)
    command = [sys.executable, "main.py"]
    nodes.write({"nodes": 2, "files": ["main.py"], "command": command, "profile": True})
    nodes.finish()
    [job] = [job for job in nodes.trials() if job.get("profiled")]
    first, second = nodes.records_of(job)
    assert job["profile"] == first["profile"] != second["profile"]
    assert len(list(nodes.folder_of(job).rglob("profile.pstats"))) == 3
