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
    assert "meter_period_assumed" in trial["flags"]


LAGGING = """
import time
from pathlib import Path
from rigbench.meters.slow import SlowPowerMeter

class Lagging(SlowPowerMeter):
    part, id, most_watts, refresh_s, poll_s = "node", "only", 5000, 0.1, 0.04

    def read_watts(self):
        # The mean of the last whole quarter of a second: 600 W between the two files, else 200 W.
        end = time.time() // 0.25 * 0.25
        on, off = (f.stat().st_mtime if f.exists() else end for f in map(Path, FILES))
        return 200 + 400 * max(min(off, end) - max(on, end - 0.25), 0) / 0.25 + end * 4 % 2

def discover(machine):
    yield Lagging()
"""


@pytest.mark.timing
def test_a_lagging_meter_is_within_2_percent_over_ten_of_its_periods(sysfs, new_sources, tmp_path):
    on, off = tmp_path / "on", tmp_path / "off"
    new_sources(bmc=LAGGING.replace("FILES", repr([str(on), str(off)])))
    script = "(echo begin work; : > on; sleep 2.6; : > off; echo end) > $RIGBENCH_EVENTS"
    with Bench() as bench:
        run = Runner(bench, tmp_path)
        trial, short = run(script), run("sleep 0.8")
    busy_s = off.stat().st_mtime - on.stat().st_mtime
    for metrics in (trial["metrics"], trial["phases"][0]["metrics"]):
        truth_j = 200.5 * metrics["wall_s"] + 400 * busy_s
        assert metrics["node_energy_j"] == pytest.approx(truth_j, rel=0.02)
    (device,) = (device for device in trial["devices"] if device["kind"] == "node")
    assert device["metrics"]["refresh_period_s"] == pytest.approx(0.25, rel=0.1)
    # Eight of the periods that it declares, but only three of those that it has.
    assert short["missing_codes"]["node_energy_j"] == "too_short"
    assert not {"short_window", "meter_period_assumed"} & {*trial["flags"], *short["flags"]}


def test_a_reading_that_stands_is_watched_before_a_declared_period_is_believed(
    sysfs, new_sources, tmp_path
):
    late = f"500 if time.time() > os.path.getmtime('{tmp_path}/end') + 0.6 else 200"
    watts = f"({late}) if os.path.exists('{tmp_path}/end') else 200"
    meter = constant_meter("node", watts, base="SlowPowerMeter", refresh_s=0.05)
    new_sources(bmc=meter + "\nConstant.watch_s = 30\n")
    with Bench() as bench:
        trial = Runner(bench, tmp_path)("sleep 0.3; touch end")
    assert trial["missing_codes"]["node_energy_j"] == "too_short"


def test_a_node_cannot_use_less_than_its_chips(sysfs, new_sources, tmp_path):
    new_sources(pdu=constant_meter("node", 60))
    with Bench() as bench:
        trial = Runner(bench, tmp_path)("sleep 0.2")
    (device,) = (device for device in trial["devices"] if device["kind"] == "node")
    assert trial["metrics"]["node_energy_j"] is device["metrics"]["energy_j"] is None
    assert "only part of the machine" in trial["missing"]["node_energy_j"]
    assert chips_are_measured(trial)


def test_a_cancellation_ends_the_wait_for_a_slow_meter(sysfs, new_sources, tmp_path):
    new_sources(bmc=slow_node(500))
    with Bench() as bench:
        window = bench.window()
        window.open()
        time.sleep(1.05)
        bench.cancel()
        assert not bench.pause(60)
        metrics = window.close()["metrics"]
    assert metrics["node_energy_j"] == pytest.approx(500 * metrics["wall_s"])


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
