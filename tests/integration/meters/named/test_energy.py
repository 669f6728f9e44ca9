"""Each type of meter through a Bench, on a machine whose power follows the workload."""

import contextlib
import sys
import threading
import time

import pytest

from rigbench.measuring import doctor
from rigbench.measuring.bench import Bench
from tests.support.bmc import IpmiBmc
from tests.support.named_meters import children_named
from tests.support.redfish import RedfishBmc
from tests.support.trials import Runner

IDLE_W, LOAD_W, PERIOD_S = 200, 600, 0.5


@contextlib.contextmanager
def sensor(folder):
    """Twice a second it takes the power, which is high while the file `load` exists."""
    done, file = threading.Event(), folder / "watts"

    def refresh(ripple=1):
        (new := folder / "new").write_text(
            str((LOAD_W if (folder / "load").exists() else IDLE_W) + ripple)
        )
        new.rename(file)

    def run():
        began, count = time.monotonic(), 1
        while not done.wait(began + count * PERIOD_S - time.monotonic()):
            refresh((-1) ** count)
            count += 1

    refresh()
    (thread := threading.Thread(target=run)).start()
    try:
        yield file
    finally:
        done.set()
        thread.join()


@pytest.mark.slow
@pytest.mark.timing
def test_each_is_within_two_percent_over_ten_periods(sysfs, tmp_path, ipmitool):
    with sensor(tmp_path) as file, contextlib.ExitStack() as stack:
        bmcs = [kind(lambda: int(file.read_text())) for kind in (IpmiBmc, RedfishBmc)]
        entries = [stack.enter_context(bmc).entry for bmc in bmcs]
        entries.append({"type": "command", "command": f"cat {file}"})
        with Bench([entry | {"refresh_s": PERIOD_S} for entry in entries]) as bench:
            doctor.examine(bench)
            phase = '(echo begin short; sleep 0.3; echo end) > "$RIGBENCH_EVENTS"'
            trial = Runner(bench, tmp_path)(f"touch load; {phase}; sleep 4.8; rm load")
        assert not children_named("ipmitool")
    truth_j = LOAD_W * trial["metrics"]["wall_s"]
    assert trial["metrics"]["node_energy_j"] == pytest.approx(truth_j, rel=0.02)
    measured = {device["id"]: device["metrics"]["energy_j"] for device in trial["devices"]}
    for name in ("ipmi", "redfish-2", "command-3"):
        assert measured[name] == pytest.approx(truth_j, rel=0.02)
    assert trial["phases"][0]["missing_codes"]["node_energy_j"] == "too_short"


def test_a_commands_cpu_time_is_ours_and_not_the_workloads(sysfs, tmp_path):
    spin = f"{sys.executable} -S -c 'while True: pass'"
    with Bench([{"type": "command", "command": spin}]) as bench:
        [meter] = (each for each in bench.meters(bench.all_gpus) if each.part == "node")
        recording = meter.start()
        trial = Runner(bench, tmp_path)("sleep 0.3")
        assert trial["metrics"]["cpu_s"] < 0.05 < recording.programs_cpu_s()
    assert trial["status"] == "ok"
    assert trial["metrics"]["node_energy_j"] is None


def test_the_doctor_takes_a_reading_of_each(sysfs):
    texts = ("echo 321", "exit 4", "echo 0")
    with Bench([{"type": "command", "command": text} for text in texts]) as bench:
        findings = [each for each in doctor.examine(bench) if each["topic"].startswith("node")]
    assert [each["state"] for each in findings] == ["ok", "missing", "missing"]
    assert findings[0]["detail"] == "a command reads 321 W; not in energy_j"
    assert "command-2 gave no power reading: its command exited with 4" in findings[1]["detail"]
    assert "read 0 W, which is impossible" in findings[2]["detail"]
