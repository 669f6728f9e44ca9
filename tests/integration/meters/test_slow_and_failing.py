"""A meter that is slow, hangs or raises costs only its own figure."""

import threading
import time

import pytest

from rigbench.measuring import doctor
from rigbench.measuring.bench import Bench
from tests.support.meters import constant_meter
from tests.support.trials import Runner


def slow_node(watts):
    return constant_meter("node", watts, base="SlowPowerMeter", refresh_s=0.2)


def in_phase(name, seconds):
    return f'(echo begin {name}; sleep {seconds}; echo end) > "$RIGBENCH_EVENTS"'


def chips_are_measured(span):
    metrics = span["metrics"]
    return metrics["energy_j"] == pytest.approx(110 * metrics["wall_s"], abs=110 * 0.025)


def test_a_slow_meter_measures_the_spans_that_are_long_enough(sysfs, new_sources, tmp_path):
    new_sources(bmc=slow_node("time.sleep(0.15) or 500"))
    with Bench() as bench:
        run = Runner(bench, tmp_path)
        trial = run(f"{in_phase('long', 1.1)}; {in_phase('short', 0.2)}", interval_s=0.02)
    long, short = trial["phases"]
    for metrics in (trial["metrics"], long["metrics"]):
        assert metrics["node_energy_j"] == pytest.approx(500 * metrics["wall_s"])
    assert short["metrics"]["node_energy_j"] is None
    assert short["missing_codes"]["node_energy_j"] == "too_short"
    assert {row["node_power_w"] for row in run.samples()} == {"", "500.000"}


def test_readings_that_stop_void_only_the_spans_after_them(sysfs, new_sources, tmp_path):
    new_sources(bmc=slow_node(f"time.sleep(3 * os.path.exists('{tmp_path}/hang')) or 500"))
    with Bench() as bench:
        script = f"{in_phase('before', 1.1)}; sleep 0.4; touch hang; {in_phase('after', 1.1)}"
        trial = Runner(bench, tmp_path)(script)
    before, after = trial["phases"]
    assert before["metrics"]["node_energy_j"] == pytest.approx(500 * before["metrics"]["wall_s"])
    for span in (trial, after):
        assert span["metrics"]["node_energy_j"] is None
        assert "did not answer" in span["missing"]["node_energy_j"]
        assert chips_are_measured(span)


@pytest.mark.timing
def test_a_meter_that_hangs_delays_nothing_and_keeps_one_thread(sysfs, new_sources, tmp_path):
    new_sources(bmc=slow_node("time.sleep(5) or 500"))
    began, threads = time.monotonic(), threading.active_count()
    with Bench() as bench:
        run = Runner(bench, tmp_path)
        trials = [run("sleep 0.3", interval_s=0.02) for _ in range(3)]
    assert time.monotonic() - began < 3
    assert len(run.samples()) >= 10
    for trial in trials:
        assert trial["metrics"]["wall_s"] < 0.5
        assert "did not answer" in trial["missing"]["node_energy_j"]
        assert chips_are_measured(trial)
    time.sleep(0.3)
    assert threading.active_count() <= threads + 1


def test_a_source_or_a_reading_that_raises_leaves_the_rest(sysfs, new_sources, tmp_path):
    new_sources(
        broken="import no_such_library",
        denied=constant_meter("fpga", "open('/')"),
        failing=constant_meter("node", f"500 / (not os.path.exists('{tmp_path}/fail'))"),
    )
    with Bench() as bench:
        trial = Runner(bench, tmp_path)(f"{in_phase('before', 0.2)}; sleep 0.2; touch fail")
        findings = doctor.examine(bench)
    assert trial["status"] == "ok"
    assert chips_are_measured(trial)
    assert trial["phases"][0]["metrics"]["node_energy_j"] > 0
    assert trial["metrics"]["node_energy_j"] is trial["metrics"]["fpga_energy_j"] is None
    assert "ZeroDivisionError" in trial["missing"]["node_energy_j"]
    assert "no_such_library" in trial["missing"]["meter_broken"]
    assert trial["missing_codes"].keys() == trial["missing"].keys()
    lacking = " ".join(each["detail"] for each in findings if each["state"] == "missing")
    assert "no_such_library" in lacking
    assert "fpga meter only gave no power reading: Is a directory" in lacking


def test_a_meter_may_be_a_dataclass(sysfs, new_sources, tmp_path):
    unhashable = "import dataclasses\n@dataclasses.dataclass\nclass Constant"
    new_sources(card=constant_meter("fpga", 40).replace("class Constant", unhashable))
    with Bench() as bench:
        metrics = Runner(bench, tmp_path)("sleep 0.1")["metrics"]
    assert metrics["fpga_energy_j"] == pytest.approx(40 * metrics["wall_s"], rel=0.05)
