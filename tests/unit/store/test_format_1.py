"""Runs that the first release really stored must open whole, for ever. Never regenerate them.

Paths and names of hosts and programs were replaced, and binary profiles removed. The run with
energy is of simulated counters: 200 W of CPU, 20 W of DRAM, GPUs of 250 W and 100 W, idle or not.
"""

import json
import re
from pathlib import Path
from typing import get_args

import pytest
from click.testing import CliRunner

import rigbench
from rigbench.cli.main import main
from rigbench.model.reason import Code
from rigbench.paths import project_root

STORED = Path(__file__).with_name("format1")
WITH_ENERGY = STORED.with_name("format1-energy")


def stored_walls(width):
    paths = STORED.glob(f"hosts/localhost/trials/work-*-{width}-*-r00?/trial.json")
    return [json.loads(path.read_text())["metrics"]["wall_s"] for path in paths]


def test_it_loads_whole():
    results = rigbench.load(STORED)
    assert (results.damaged, list(results.hosts), len(results.trials)) == ([], ["localhost"], 10)
    counted = [trial for trial in results.trials if trial["counted"]]
    assert sorted(t["wall_s"] for t in counted) == sorted(stored_walls(4000) + stored_walls(8000))
    assert {(t["epoch/reported.samples"], t["reported.loss"]) for t in counted} == {(400, 0.5)}
    assert {trial["id"] for trial in counted} <= {sample["id"] for sample in results.samples()}


def test_it_is_reported_whole(tmp_path):
    result = CliRunner().invoke(main, ["report", str(STORED), "-o", str(tmp_path)])
    assert result.exit_code == 0
    for expected in ("| no data", "big: requires 8 GPUs", "no RAPL counters"):
        assert expected in result.output
    first = json.loads((tmp_path / "summary.json").read_text())[0]
    assert first["metrics"]["wall_s"]["mean"] == pytest.approx(sum(stored_walls(4000)) / 2)
    page = (tmp_path / "report.html").read_text()
    for heading in ("Every trial", "Wall time by phase", "A typical trial", "Call graph"):
        assert f">{heading}<" in page


def test_it_can_be_a_gates_base():
    result = CliRunner().invoke(main, ["compare", str(STORED), str(STORED), "--json", "-"])
    same_run, *checks = json.loads(result.stdout)["checks"]
    assert "the same run" in same_run["message"]
    verdicts = [check["verdict"] for check in checks]
    assert sorted(verdicts) == ["broken", "skipped", *["unchanged"] * 4]


def test_energy_loads_for_each_part_phase_and_sample():
    results = rigbench.load(WITH_ENERGY)
    assert (results.damaged, len(results.trials)) == ([], 6)
    watts = {"cpu_energy_j": 200, "dram_energy_j": 20, "gpu_energy_j": 350, "energy_j": 570}
    for trial in results.trials:
        for span in ("", "load/", "train/", "train/epoch/"):
            found = {name: trial[span + name] / trial[f"{span}wall_s"] for name in watts}
            assert found == pytest.approx(watts, rel=0.06)
            assert abs(trial[f"{span}net_energy_j"]) < 0.05 * trial[f"{span}energy_j"]
    assert {row["gpu1_power_w"] for row in results.samples()} == {100}
    assert {row["id"] for row in results.samples("top")} == {row["id"] for row in results.trials}


def test_energy_is_reported_with_its_parts_idle_power_and_timeline(tmp_path):
    result = CliRunner().invoke(main, ["report", str(WITH_ENERGY), "-o", str(tmp_path)])
    assert result.exit_code == 0
    assert "Energy covers: CPU + DRAM + GPU" in result.output
    summary = json.loads((tmp_path / "summary.json").read_text())
    means = [case["phases"]["train"]["metrics"]["energy_j"]["mean"] for case in summary]
    assert means == pytest.approx([569.9, 1140.0], abs=0.05)
    page = (tmp_path / "report.html").read_text()
    assert [text for text in ("Idle power", "GPU 1", "DRAM") if text not in page] == []


def test_the_docs_explain_every_reason_code():
    page = (project_root() / "docs/results.md").read_text()
    table = page.partition("## Reason codes")[2].partition("\n## ")[0]
    listed = {code for cell in re.findall(r"^\| (`.*?) \|", table, re.M) for code in cell.split()}
    assert {code.strip("`,") for code in listed} == set(get_args(Code))
