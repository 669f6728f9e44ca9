"""One new file in meters/sources is all that a meter needs."""

import re
import statistics

import pytest

import rigbench
from rigbench.agent.idle_power import UNTUNED, Baselines
from rigbench.measuring import doctor, facts
from rigbench.measuring.bench import Bench
from tests.support.docs import blocks
from tests.support.figures import Drawing, charts_of, first_view
from tests.support.lab import ROOT
from tests.support.meters import constant_meter
from tests.support.repository import copy_tree
from tests.support.trials import Runner

PAGE = ROOT / "docs/architecture.md"
[RECIPE] = blocks(PAGE, "python")
[PLACE] = re.findall(r"Save this as `(.*?)`", PAGE.read_text())
WORK = 'sleep 0.1; (echo begin work; sleep 0.4; echo end) > "$RIGBENCH_EVENTS"; sleep 0.1'
SLACK_S = 0.025  # What a loaded machine puts between the simulated RAPL counters and the clock.


class Uninterrupted:
    def check(self):
        pass


def add_cards(sysfs):
    for card, watts in (("card0", 100), ("card1", 200)):
        (sysfs / "class/fpga" / card).mkdir(parents=True)
        (sysfs / "class/fpga" / card / "power_uw").write_text(f"{watts * 10**6}\n")


def test_the_docs_file_is_shipped_to_a_host_and_its_energy_is_reported(lab):
    copy_tree(checkout := lab.folder / "checkout")
    (checkout / PLACE).write_text(RECIPE)
    lab.env["PYTHONPATH"] = str(checkout / "python")
    add_cards(lab.folder / "sys")
    lab.add_host("rig", env={"RIGBENCH_SYSFS": str(lab.folder / "sys")})
    lab.spec({"name": "w", "command": WORK}, idle=0.5)
    said = lab.rigbench("run", "spec.yml")

    [trial] = lab.trials()
    for metrics in (trial["metrics"], trial["phases"][0]["metrics"]):
        assert metrics["energy_j"] == metrics["fpga_energy_j"]
        assert metrics["energy_j"] == pytest.approx(300 * metrics["wall_s"])
    assert trial["idle"]["power_w"] == pytest.approx(300)
    assert lab.stored("hosts/rig/host.json")["idle"]["fpga_power_w"] == pytest.approx(300)
    results = rigbench.load(lab.latest)
    assert {row["fpga_power_w"] for row in results.samples()} == {300}
    assert results.trials[0]["work/net_energy_j"] == pytest.approx(0, abs=1e-3)
    [summary] = lab.stored("summary.json")
    assert summary["metrics"]["fpga_energy_j"]["mean"] == trial["metrics"]["fpga_energy_j"]
    assert "fpga" in said
    assert "(sysfs for the fpga)" in (lab.latest / "report.md").read_text()
    over_time = first_view(charts_of(results)["A typical trial"])
    assert "fpga" in Drawing(over_time).texts("legend-label")
    assert re.search("fpga energy.*card0, card1", lab.rigbench("doctor", "-i", "lab.yml"), re.I)


@pytest.mark.timing
@pytest.mark.parametrize(("part", "summed_w"), [("fpga", 410), ("node", 110)])
def test_its_energy_reaches_every_record(sysfs, new_sources, tmp_path, part, summed_w):
    add_cards(sysfs)
    new_sources(fpga=RECIPE.replace('part = "fpga"', f'part = "{part}"'))
    with Bench() as bench:
        baselines = Baselines(bench, 0.5, Uninterrupted())
        host_idle = baselines.measure(UNTUNED, None).of_host()
        run = Runner(bench, tmp_path)
        trial = run(WORK)
        trial_idle, _ = baselines.of(trial, UNTUNED, None)
        host, findings = facts.gather(bench), doctor.examine(bench)

    (phase,) = trial["phases"]
    for metrics in (trial["metrics"], phase["metrics"]):
        wall_s = metrics["wall_s"]
        assert metrics[f"{part}_energy_j"] == pytest.approx(300 * wall_s)
        assert metrics["energy_j"] == pytest.approx(summed_w * wall_s, abs=110 * SLACK_S)
    summed = ["cpu", "dram", "fpga"] if part == "fpga" else ["cpu", "dram"]
    assert trial["energy_parts"] == host["energy_parts"] == summed
    cards = [device for device in trial["devices"] if device["kind"] == part]
    assert [(card["id"], card["column"]) for card in cards] == [("card0", part), ("card1", part)]
    assert cards[1]["metrics"]["energy_j"] == pytest.approx(200 * trial["metrics"]["wall_s"])
    assert host_idle[f"{part}_power_w"] == pytest.approx(300)
    assert trial_idle["power_w"] == pytest.approx(summed_w, abs=110 * SLACK_S / 0.5)
    assert statistics.mean(float(row[f"{part}_power_w"]) for row in run.samples()) == 300
    (finding,) = (each for each in findings if each["topic"].lower() == f"{part} energy")
    assert (finding["state"], finding["detail"][:12]) == ("ok", "card0, card1")


def test_a_meter_replaces_in_the_sum_the_parts_that_it_covers(sysfs, new_sources, tmp_path):
    new_sources(superchip=constant_meter("module", 700, covers=("cpu", "gpu")))
    with Bench() as bench:
        trial = Runner(bench, tmp_path)("sleep 0.2")
    metrics = trial["metrics"]
    assert trial["energy_parts"] == ["dram", "module"]
    assert metrics["energy_j"] == metrics["dram_energy_j"] + metrics["module_energy_j"]
    assert metrics["cpu_energy_j"] > 0
    assert [device.get("covers") for device in trial["devices"]] == [None, None, ["cpu", "gpu"]]


def test_a_counter_needs_only_its_reading(sysfs, new_sources, tmp_path):
    new_sources(
        card="""
import time
from rigbench.meters.counter import CounterMeter

class Card(CounterMeter):
    part, id, most_watts, refresh_s, range_uj = "fpga", "card0", 1000, 0.001, 100 * 10**6

    def read_uj(self):
        return round(time.monotonic() * 300e6) % self.range_uj

def discover(machine):
    yield Card()
"""
    )
    with Bench() as bench:
        metrics = Runner(bench, tmp_path)("sleep 0.5")["metrics"]
    assert metrics["fpga_energy_j"] == pytest.approx(300 * metrics["wall_s"], abs=300 * SLACK_S)
