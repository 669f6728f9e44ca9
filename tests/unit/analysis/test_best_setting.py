"""Which energy ranks a sweep, and what `max_slowdown` does to its best setting."""

import json

import pytest

from rigbench.analysis.analysis import Analysis
from rigbench.analysis.quantities import ENERGY
from rigbench.report import sweeps
from rigbench.report.findings import serving_findings
from rigbench.store.reader import read_run
from tests.support.load_trials import Server, load
from tests.support.node_runs import TOO_SHORT, meter, on_node
from tests.support.runs import RunBuilder

# By the GPU alone 100 W is best; with 300 W for the rest of the node, 150 W; within 5%, 200 W.
WALLS = {100: 15, 150: 11, 200: 10.3, 250: 10}


def swept(run, chips=True, of_limit=None, **common):
    for limit, wall in WALLS.items():
        own = {"node_w": 300 + limit, "watts": {"gpu": limit} if chips else {}}
        own |= (of_limit or {}).get(limit, {})
        on_node(run, wall, params={"gpu_power_limit": limit}, **own, **common)
    return verdict(run)


def verdict(run):
    analysis = Analysis([read_run(run.folder)])
    best = analysis.sweeps[0].best.get(ENERGY)
    return best and best.series.params["gpu_power_limit"], sweeps.findings(analysis)[0].claim


def test_the_whole_machine_decides(run):
    best, said = swept(run)
    assert best == 150
    assert "uses the least node energy in the train phase" in said
    assert "whole node by IPMI. That of the GPU alone is least with gpu_power_limit=100." in said


def test_unequal_work_goes_by_the_nodes_energy_per_item(run):
    best, said = swept(run, of_limit={n: {"samples": 200 if n == 250 else 100} for n in WALLS})
    assert (best, "least node energy per sample" in said) == (250, True)


@pytest.mark.parametrize(
    ("odd", "why"),
    [
        ({"short": 1}, f"it is lacking for gpu_power_limit=250: {TOO_SHORT}."),
        ({"node_w": None}, "it is lacking for gpu_power_limit=250: there is no node meter."),
        ({"source": "ACPI"}, "its meters differ (node by IPMI and node by ACPI)."),
    ],
)
def test_the_parts_decide_unless_every_setting_has_like_node_energy(run, odd, why):
    best, said = swept(run, of_limit={250: odd})
    assert best == 100
    assert f"The energy is that of the GPU. Node energy could not decide, as {why}" in said


def test_without_either_energy_the_reason_is_given(run):
    best, said = swept(run, chips=False, of_limit={250: {"short": 5}})
    assert (best, "energy could not be compared" in said, TOO_SHORT in said) == (None, True, True)


@pytest.mark.parametrize(
    ("most", "expected", "cost"),
    [
        (0.0, 250, "costs 11.1% more energy than gpu_power_limit=150, which is 10.0% slower"),
        (0.05, 200, "costs 4.0% more energy than gpu_power_limit=150, which is 10.0% slower"),
        (0.2, 150, "costs no energy."),
    ],
)
def test_max_slowdown_bounds_the_best_setting(tmp_path, most, expected, cost):
    run = RunBuilder(tmp_path, max_slowdown=most)
    for limit, wall in WALLS.items():
        metrics = {"node_energy_j": (300 + limit) * wall}
        run.series("w", [wall] * 3, params={"gpu_power_limit": limit}, metrics=metrics)
    best, said = verdict(run)
    assert best == expected
    assert f"within a slowdown of {most:.0%}" in said and f"The bound {cost}" in said
    assert "which side" not in said


def test_a_setting_at_the_bound_is_in_doubt(tmp_path):
    _, said = swept(RunBuilder(tmp_path, max_slowdown=0.1))
    assert "cannot tell on which side of 10% to put gpu_power_limit=150" in said


def served(run):
    for limit, wall in WALLS.items():
        server = Server(slowness=wall / 10, watts=limit, noise=0.001)
        common = {"params": {"gpu_power_limit": limit}, "devices": [meter("node", "IPMI")]}
        for folder in run.under_load("w", load(), server, n=3, **common):
            trial = json.loads((folder / "trial.json").read_text())
            trial["metrics"]["node_energy_j"] = 60.0 * (300 + limit)
            (folder / "trial.json").write_text(json.dumps(trial))
    claims = (one.claim for one in serving_findings.findings(Analysis([read_run(run.folder)])))
    return *verdict(run), next(claim for claim in claims if "the least" in claim)


@pytest.mark.parametrize(("most", "expected"), [(None, 150), (0.05, 200)])
def test_a_servers_sweep_and_its_finding_name_the_same_setting(tmp_path, most, expected):
    best, said, claim = served(RunBuilder(tmp_path, max_slowdown=most))
    assert (best, "least node energy per token" in said) == (expected, True)
    assert "least node energy per token" in claim and f"is gpu_power_limit={expected}:" in claim
    assert ("Too slow for that bound" in claim) == bool(most)
