"""The node's and a module's energy: the parts and the rest, and what is never compared."""

import csv
import json
import random
import re

import pytest
from pytest import approx

from rigbench.report.measured import summary
from rigbench.store.reader import read_run
from rigbench.store.values import Key, missing_reason, trial_values
from tests.support.gate import compare
from tests.support.node_runs import CHIPS, meter, metered, on_module, on_node
from tests.unit.report.test_parts import energy_pieces, written


def node_rows(markdown):
    """The means of the node's table, by span."""
    table = markdown.partition("### The node's energy by part\n\n")[2].partition("\n\n")[0]
    head, _, *rows = ([c.strip() for c in line.strip("|").split("|")] for line in table.split("\n"))
    return {
        row[1]: {
            name: float(cell.split(" ±")[0].replace(",", ""))
            for name, cell in zip(head[2:], row[2:])
        }
        for row in rows
    }


def records(run):
    return json.loads((run.folder / "summary.json").read_text())


def compared(run):
    return {c["metric"] for record in records(run) for c in record["comparisons"]}


def test_the_parts_and_the_rest_add_up_to_the_node_in_the_work_and_the_whole(run):
    terminal, markdown, _ = written(on_node(run))
    whole = {"CPU (J)": 1000, "GPU (J)": 2000, "Rest (J)": 2000, "Node (J)": 5000}
    work = {name: 0.8 * joules for name, joules in whole.items()}
    assert node_rows(markdown) == {
        "train": approx({**work, "Node power (W)": 500}, rel=0.002),
        "whole process": approx({**whole, "Node power (W)": 500}, rel=0.002),
    }
    assert "Rest (J)" in terminal and "any GPU that the case did not select" in terminal
    with (run.folder / "trials.csv").open(newline="") as file:
        row = next(csv.DictReader(file))
    assert float(row["train/node_remainder_j"]) == approx(200 * float(row["train/wall_s"]))


def test_a_module_replaces_its_cpu_and_gpu(run):
    terminal, markdown, _ = written(on_module(run))
    expected = {"Module (J)": 4000, "Rest (J)": 1000, "Node (J)": 5000, "Node power (W)": 500}
    assert node_rows(markdown)["whole process"] == approx(expected, rel=0.002)
    stacked = [name for name, (is_stacked, *_) in energy_pieces(run).items() if is_stacked]
    assert stacked == ["module", "rest of the node"]
    assert "Energy covers: module of CPU, DRAM and GPU." in terminal


@pytest.mark.parametrize("seed", range(5))
def test_the_rest_is_the_difference_or_null_and_never_negative(run, seed):
    chance = random.Random(seed)
    for _ in range(8):
        watts = chance.choice([CHIPS, {}])
        run.trial("w", 10, **metered(10, watts, {"node": chance.uniform(200, 400)}))
    stored, rest = read_run(run.folder), Key("node_remainder_j")
    for trial in (one.record for one in stored.trials):
        node, parts = trial["metrics"]["node_energy_j"], trial["metrics"]["energy_j"]
        expected = node - parts if parts and node >= parts else None
        assert trial_values(trial, stored)[rest] == expected
        assert bool(missing_reason(trial, stored, rest)) == (expected is None)


def test_a_rest_that_is_negative_in_some_trials_has_no_mean(run):
    for at, node_w in enumerate((295, 305, 310)):
        run.trial("w", 10, repetition=at, **metered(10, CHIPS, {"node": node_w}))
    terminal, *_ = written(run)
    assert "Rest (J)" not in terminal
    assert "the parts' energy, 3000.0 J, is more than the node's, 2950.0 J" in terminal
    (record,) = records(run)
    assert record["metrics"]["node_remainder_j"] is None
    assert record["missing_codes"]["node_remainder_j"] == "impossible_reading"


def test_a_host_with_only_a_node_meter_has_energy_everywhere(run, new):
    on_node(run, watts={}, samples=100, params={"gpu_clock": 1})
    terminal, markdown, _ = written(on_node(run, 12, 300, {}, samples=100, params={"gpu_clock": 2}))
    assert "gpu_clock=2 uses the least node energy in the train phase" in terminal
    assert "Node J/sample" in terminal and "could not be compared" not in terminal
    assert "Rest of the node: the parts have no total to subtract" in terminal
    assert "Node energy per sample (J)" in markdown and "total energy does not add" not in markdown


def test_the_gate_judges_the_node_by_default_where_there_is_nothing_else(base, new):
    code, checks = compare(on_node(base, watts={}), on_node(new, 10, 600, {}), "--fail-above=5")
    assert (code, checks["w", "train/node_energy_j"]["verdict"]) == (1, "regressed")


def test_the_methods_give_the_source_its_period_and_a_cross_check(run):
    devices = [meter("node", "IPMI", {"refresh_period_s": 1.02, "energy_j": 5000})]
    devices.append(meter("node", "Redfish", {"energy_j": 5500}, device_only=True))
    on_node(run, devices=devices)
    devices = [meter("node", "IPMI", {"refresh_period_s": None})]
    _, markdown, _ = written(
        on_node(run, host="b", devices=devices, flags=["meter_period_assumed"])
    )
    assert "node energy is read from IPMI, and includes" in markdown
    assert "IPMI was measured to refresh every 1.0 s" in markdown
    assert "In 5 of 10 trials, a meter's refresh period could not be measured" in markdown
    off = re.search(r"Redfish differs from the node energy by (\+[\d.]+)%", markdown)[1]
    assert float(off) == approx(10, abs=0.3)
    assert "node_energy_j" in compared(run)


def test_measure_shows_the_node_its_source_and_its_rest(run):
    trials = [trial.record for trial in read_run(on_node(run).folder).trials]
    text = " ".join(summary("x", trials, "").split())
    assert text.count("rest of the node (J)") == text.count("node mean power (W) 500.0") == 2
    assert "the whole node by IPMI" in text


def test_nodes_of_different_sources_are_not_compared(run):
    terminal, *_ = written(on_node(on_node(run), node_w=550, source="Redfish", host="b"))
    assert "train/energy_j" in compared(run)
    assert not any("node" in name for name in compared(run))
    assert "node by IPMI for w on a; node by Redfish for w on b. These are not alike" in terminal


def test_a_node_is_not_compared_with_chips(run):
    terminal, *_ = written(on_node(on_node(run, watts={}), node_w=None, host="b"))
    assert compared(run) == {"wall_s", "train/wall_s"}
    assert "only the node's energy for w on a, and only that of parts for w on b" in terminal


@pytest.mark.parametrize(
    "other",
    [lambda run: on_node(run, host="b"), lambda run: on_module(run, ("cpu", "gpu"), host="b")],
    ids=["chips", "a module without DRAM"],
)
def test_a_module_is_compared_only_with_its_like(run, other):
    terminal, *_ = written(other(on_module(run)))
    assert "train/node_energy_j" in compared(run)
    assert not {"energy_j", "train/energy_j", "train/module_energy_j"} & compared(run)
    assert "These totals are not alike" in terminal


@pytest.mark.parametrize("name", ["energy_j", "gpu_energy_j", "cpu_energy_j", "node_remainder_j"])
def test_the_gate_refuses_chips_against_a_module(base, new, name):
    code, checks = compare(on_node(base), on_module(new), f"--metric={name}=5")
    assert (code, checks["w", name]["verdict"]) == (1, "broken")
    assert "module" in checks["w", name]["message"]


def test_a_part_shared_with_a_module_host_does_not_pass_the_gate_alone(base, new):
    on_node(base, watts={**CHIPS, "dram": 10})
    devices = [meter("module", "ACPI", covers=["cpu", "gpu"])]
    trial = metered(10, {"module": 400, "dram": 10}, CHIPS)
    new.series("w", [10] * 5, devices=devices, **trial)
    code, checks = compare(base, new, "--fail-above=5")
    assert (code, checks["w", "energy_j"]["shared_energy_parts"]) == (1, ["dram"])
    assert "the new DRAM + module of CPU and GPU" in checks["w", "gpu_energy_j"]["message"]


def test_the_gate_refuses_another_source_and_ignores_a_cross_check(base, new, run):
    both = [meter("node", "IPMI"), meter("node", "Redfish", device_only=True)]
    on_node(base, devices=both)
    code, checks = compare(
        base, on_node(new, 10, 450, source="Redfish"), "--metric=node_energy_j=5"
    )
    assert code == 1
    assert "node by IPMI, the new node by Redfish" in checks["w", "node_energy_j"]["message"]
    assert compare(base, on_node(run), "--metric=node_energy_j=5")[0] == 0


def test_a_trial_of_another_source_is_left_out_of_the_mean(run):
    on_node(run)
    other = metered(10, CHIPS, {"node": 900})
    run.trial("w", 10, repetition=6, devices=[meter("node", "ACPI")], **other)
    terminal, *_ = written(run)
    metrics = records(run)[0]["metrics"]
    assert (metrics["node_energy_j"]["n"], metrics["energy_j"]["n"]) == (5, 6)
    assert "the node energy of 1 trial does not cover the node by IPMI" in terminal


def test_each_vendors_driver_is_named(run):
    run.host("a", software={"nvidia_driver": "580.1", "cuda_driver": "13.0"})
    run.host("b", software={"amdgpu_driver": "6.14"})
    _, markdown, _ = written(on_node(on_node(run), host="b"))
    assert (
        "| NVIDIA driver | CUDA |" in markdown and "AMD driver" in markdown and "6.14" in markdown
    )
