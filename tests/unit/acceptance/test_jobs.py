"""Jobs on several nodes, Slurm's compute nodes, and the first release's runs."""

from pathlib import Path

from rigbench.model import health
from tests.support.fleet import Verdicts, facts
from tests.support.runs import noisy

STORED = Path(__file__).parents[1] / "store"


def jobs(fleet, members, wall, **more):
    fleet.jobs("ring", noisy(wall, 3, 0.003, members), {name: {} for name in members}, **more)


def test_a_slow_job_rejects_its_nodes_and_a_fault_only_its_own(fleet):
    fault = {"flags": [health.ECC_ERROR]}
    jobs(fleet, "ab", 10, of_node={"a": {"flags": []}}, **fault)
    jobs(fleet, "cd", 10)
    jobs(fleet, "ef", 11)
    found = Verdicts(fleet)
    assert found.unsound == {"b": health.ECC_ERROR, "e": "slow", "f": "slow"}
    assert "e and f: ring (a job on e+f)" in found.text and "or the network" in found.text


def test_a_single_job_is_not_judged_and_a_host_left_over_is_untested(fleet):
    jobs(fleet, "ab", 10)
    fleet.place("ring", ["a", "b"], left_over=["c"])
    found = Verdicts(fleet)
    assert found.unsound == {"a": "no_peers?", "b": "no_peers?", "c": "missing_test"}
    assert "left over" in found.text


def test_under_slurm_each_compute_node_gets_its_own_verdict(fleet):
    walls = {"n1": 10, "n2": 10, "n3": 11, "n4": 10}
    nodes = {name: facts(name, gpus=0, gib=960 if name == "n4" else 1024) for name in walls}
    fleet.host("login", **nodes["n1"], nodes=nodes)
    for at in range(12):
        node = list(walls)[at % 4]
        fleet.trial("job", walls[node] + at / 1000, host="login", node=node, repetition=at + 1)
    found = Verdicts(fleet)
    assert list(found.hosts) == list(walls)
    assert found.unsound == {"n3": "slow", "n4": "lacks_hardware"}
    assert "n3 (via login): job" in found.text


def test_a_compute_node_that_only_joined_a_job_is_not_accepted_for_the_first_ones_trials(fleet):
    nodes = {name: facts(name, gpus=0) for name in ("n1", "n2")}
    fleet.host("login", **nodes["n1"], nodes=nodes).timed({"login": 10}, node="n1")
    jobs(fleet, ("n1", "n2"), 10, login="login")
    found = Verdicts(fleet.timed({"login": 0}, "larger", node="n1", nodes=3, status="skipped"))
    assert [reason["case"] for reason in found.hosts["n2"]["reasons"]] == ["job"]
    assert found.unsound == {"n1": "no_peers?", "n2": "missing_test"}
    assert "job never ran here: Slurm gave it to another node" in found.text


def test_the_first_releases_runs_are_judged():
    assert Verdicts(STORED / "format1").unsound == {"localhost": "failed"}
    run = STORED / "format1-energy"
    assert Verdicts(run).unsound == {"localhost": "no_peers?"}
    assert Verdicts(run, "--baseline", run).having("accepted") == ["localhost"]
