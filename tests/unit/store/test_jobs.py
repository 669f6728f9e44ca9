"""A job on several nodes, as it is stored and as rows."""

import shutil

import pytest

import rigbench
from rigbench.store.reader import read_run
from tests.support.runs import RunBuilder, write_samples

WATTS = {"b": {"cpu": 50.0}, "a": {"cpu": 70.0}}


def test_a_job_is_one_counted_row_and_its_nodes_follow_it(tmp_path):
    run = RunBuilder(tmp_path)
    first, _ = run.jobs("ddp", [2, 4], WATTS)
    write_samples(first / "nodes/1", 2, rows=3)

    results = rigbench.load(tmp_path)

    names = "host", "counted", "nodes", "group", "rank", "energy_j"
    assert [tuple(row[name] for name in names) for row in results.trials] == [
        ("a+b", True, 2, "g0", None, 240),
        ("b", False, None, "g0", 0, 100),
        ("a", False, None, "g0", 1, 140),
        ("a+b", True, 2, "g1", None, 480),
        ("b", False, None, "g1", 0, 200),
        ("a", False, None, "g1", 1, 280),
    ]
    assert "node" not in results.trials[0]
    [summary] = results.summary
    assert (summary["host"], summary["n"], summary["statuses"]) == ("a+b", 2, {"ok": 2})
    assert {(row["host"], row["id"]) for row in results.samples()} == {("a", "t00001-node1")}


def test_only_a_run_that_has_them_gets_the_columns(tmp_path):
    RunBuilder(tmp_path / "plain").trial("w", 1)
    RunBuilder(tmp_path / "slurm").trial("w", 1, node="n1")

    [plain], [slurm] = (rigbench.load(tmp_path / name).trials for name in ("plain", "slurm"))

    assert {name: slurm[name] for name in slurm.keys() - plain.keys()} == {"node": "n1"}


@pytest.mark.parametrize(
    "damage",
    [
        lambda nodes: (nodes / "1/trial.json").write_text("{"),
        lambda nodes: shutil.rmtree(nodes / "1"),
        lambda nodes: shutil.copy(nodes / "0/trial.json", nodes / "1"),
    ],
)
def test_a_damaged_node_is_named_and_the_job_still_counts(tmp_path, damage):
    damage(RunBuilder(tmp_path).job("ddp", 2, WATTS) / "nodes")

    run = read_run(tmp_path)

    assert list(run.damage) == ["hosts/b/trials/t00001/nodes/1/trial.json"]
    [job] = run.trials
    assert job.counted
    assert [node.record["host"] for node in job.nodes] == ["b"]


def test_a_node_that_was_lost_is_no_damage(tmp_path):
    shutil.rmtree(RunBuilder(tmp_path).job("ddp", 2, WATTS, status="cancelled") / "nodes/1")

    assert read_run(tmp_path).damage == {}
