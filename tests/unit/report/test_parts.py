"""The energy of a part that the package never names: one in the total, and one beside it."""

import csv
import json
import re

import pytest

from rigbench.report.measured import summary
from rigbench.report.writing import write_all
from rigbench.store.reader import read_run
from tests.support.figures import charts_of, first_view, rows
from tests.support.gate import compare
from tests.support.runs import phase

IDLE = {"seconds": 2, "cpu_power_w": 20.0, "dram_power_w": None, "gpu_power_w": {}, "missing": {}}
NOT_WALL = "power at the wall"


def device(kind, column, **more):
    return {"kind": kind, "id": column, "column": column, **more}


def store(run, *, npu_w=30, node_w=200, summed=True, nodes=1, **common):
    """Three trials of about 10 s: 50 W of CPU and `npu_w` in the total, and `node_w` beside it."""
    watts = {"cpu": 50, "npu": npu_w} if summed else {}
    devices = [device("cpu", "cpu"), device("npu", "npu0")] if summed else []
    devices += [device("node", "node", covers=["cpu", "npu"])] * nodes
    run.host("a", idle={**IDLE, "npu_power_w": 5.0, "node_power_w": 90.0})

    def each(wall):
        halves = [phase("train", start, 4, watts) for start in (1, 5)]
        for half in halves:
            half["metrics"]["node_energy_j"] = 4 * node_w
        return {"metrics": {"node_energy_j": wall * node_w}, "phases": halves}

    walls = [9.99, 10, 10.01]
    for folder in run.series("w", walls, watts=watts, devices=devices, each=each, **common):
        lines = [f"{time},50,{npu_w},{node_w}\n" for time in range(10)]
        header = "time_s,cpu_power_w,npu0_power_w,node_power_w\n"
        (folder / "samples.csv").write_text(header + "".join(lines))
    return run


def written(run):
    """The terminal's summary, report.md and report.html."""
    terminal = " ".join(write_all(run.folder).split())
    return terminal, *((run.folder / f"report.{form}").read_text() for form in ("md", "html"))


def first_row(markdown, title):
    head, _, row = markdown.partition(f"### {title}\n\n")[2].split("\n")[:3]
    cells = ([cell.strip() for cell in line.strip("|").split("|")] for line in (head, row))
    return {name: cell.split(" ±")[0] for name, cell in zip(*cells)}


def energy_pieces(run):
    """By name: whether it is stacked, and its start and end."""
    pieces = rows(first_view(charts_of(run)["Energy by part"])["layer"][-1])
    return {one["name"]: (one["stacked"], one["start"], one["end"]) for one in pieces}


def test_the_terminal_shows_both_and_adds_only_the_one(run):
    terminal, *_ = written(store(run))
    assert re.search(r"Time \(s\) Energy \(J\) Node energy \(J\) [- ]+ w 3 8 640 1,600 ", terminal)
    assert re.search(r"CPU \(J\) Npu \(J\) .* w whole process 500.0 ± 1.2 300.00 ± ", terminal)
    assert "Energy covers: CPU + npu. The total energy does not add the node energy." in terminal


def test_the_tables_and_the_methods_show_both(run):
    _, markdown, page = written(store(run))
    total = first_row(markdown, "Total energy")
    assert (total["Covers"], total["Mean (J)"]) == ("CPU + npu", "800.0")
    assert (total["Net of idle (J)"], total["Node energy (J)"]) == ("550.0", "2,000.0")
    parts = first_row(markdown, "Energy by part, and power")
    assert (parts["Npu energy (J)"], "Node energy (J)" in parts) == ("300.00", False)
    assert first_row(markdown, "Energy by phase")["Node energy (J)"] == "1,600"
    assert "Other metrics" not in markdown
    for text in (markdown, page):
        assert "Npu energy (J)" in text and "Node energy (J)" in text
        assert "640 J (CPU + npu), with a node energy of 1,600 J" in text
        assert "CPU 20.0 W, npu 5.00 W, node 90.0 W" in text
        assert "(RAPL for the CPU, a meter for the npu)" in text
        assert "node energy is read from a meter, and includes that of the CPU" in text


def test_the_charts_stack_the_parts_and_the_rest_up_to_the_node(run):
    *_, page = written(store(run))
    assert energy_pieces(run) == {
        "CPU": (True, 0, 500),
        "npu": (True, 500, 800),
        "rest of the node": (True, 800, 2000),
        "node meter": (False, 0, 2000),
    }
    assert f"none of this is {NOT_WALL}" not in page
    over_time = first_view(charts_of(run)["A typical trial"])
    lines = {row["name"]: set(row["v"]) for row in over_time["data"]["values"]}
    assert lines == {"CPU": {50}, "npu 0": {30}, "node": {200}}


def test_a_part_beside_the_total_is_shown_where_there_is_no_total(run):
    terminal, markdown, page = written(store(run, summed=False))
    assert "Node energy (J)" in terminal
    assert first_row(markdown, "Total energy")["Node energy (J)"] == "2,000.0"
    assert energy_pieces(run) == {"node meter": (False, 0, 2000)}
    assert NOT_WALL not in page


def test_the_files_for_programs_have_both(run):
    written(store(run))
    (record,) = json.loads((run.folder / "summary.json").read_text())
    with (run.folder / "trials.csv").open(newline="") as file:
        row = list(csv.DictReader(file))[1]
    for name, whole, work in (("npu", 300, 240), ("node", 2000, 1600)):
        name_j = f"{name}_energy_j"
        assert record["metrics"][name_j]["mean"] == pytest.approx(whole)
        assert record["phases"]["train"]["metrics"][name_j]["mean"] == work
        assert (float(row[name_j]), float(row[f"train/{name_j}"])) == (whole, work)
    assert record["energy_parts"] == ["cpu", "npu"]


def test_measure_lists_each_once(run):
    trials = [trial.record for trial in read_run(store(run).folder).trials]
    work, whole = summary("x", trials, "").split("The whole process")
    assert re.findall(r"(\w+) energy \(J\) +([\d,]+)", work) == [("node", "1,600")]
    found = re.findall(r"(\w+) energy \(J\) +([\d,]+)", whole)
    assert found == [("node", "2,000"), ("CPU", "500"), ("npu", "300")]


def test_cases_are_compared_by_the_part_beside_the_total(run):
    store(run, params={"fan": "low"})
    terminal, *_ = written(store(run, params={"fan": "high"}, node_w=300))
    assert "In the train phase, fan=high uses 1.50× the node energy of fan=low" in terminal


@pytest.mark.parametrize("name", ["npu_energy_j", "node_energy_j", "train/node_energy_j"])
def test_the_gate_judges_either(base, new, name):
    code, checks = compare(store(base), store(new, npu_w=36, node_w=240), "--metric", f"{name}=5")
    check = checks["w", name]
    assert (code, check["verdict"], check["change_percent"]) == (1, "regressed", pytest.approx(20))


def test_a_lost_meter_is_no_saving(base, new):
    code, checks = compare(store(base, nodes=2), store(new, node_w=100), "--metric=node_energy_j=5")
    assert code == 1
    assert "covers 1 node meters, the base's 2" in checks["w", "node_energy_j"]["message"]


@pytest.mark.parametrize("idle", [{}, {"npu_power_w": None}])
def test_net_energy_is_null_without_every_parts_idle_power(run, idle):
    store(run).host("a", idle=IDLE | idle)
    written(run)
    (record,) = json.loads((run.folder / "summary.json").read_text())
    assert "lacks the npu's power" in record["missing"]["net_energy_j"]
    assert record["missing_codes"]["net_energy_j"] == "no_idle"
