"""One new file in gpu/ is all that a vendor needs."""

import pytest

from tests.support.nvml import SimulatedNvml
from tests.support.repository import copy_tree

SOURCE = """
from rigbench.gpu.base import Driver, Gpu
from rigbench.model.reason import Reason, Unavailable

class Card(Gpu):
    uuid, index, name, source = "GPU-acme", 0, "Acme 1", "libacme"
    memory_bytes, highest_limit_w = 2**30, 300

    def power_reader(self): return lambda: 250.0
    def utilization_percent(self): return 80, 20
    def modes(self): return {}

    def unsupported(self, *_):
        raise Unavailable(Reason("unsupported", "this card lacks it"))

    energy_mj = used_memory_bytes = temperature_c = clock_events = compute_pids = unsupported
    persistence = power_limit_mw = unsupported

class Acme(Driver):
    visibility_variable, is_open, gpus, problem, lost = "ACME_DEVICES", True, [Card()], None, {}

    def versions(self): return {"acme_driver": "7.1.4"}

def open_driver():
    return Acme()
"""


def test_its_gpu_is_selected_measured_and_reported(lab):
    copy_tree(checkout := lab.folder / "checkout")
    (checkout / "python/rigbench/gpu/acme.py").write_text(SOURCE)
    lab.env |= {"PYTHONPATH": str(checkout / "python"), "RIGBENCH_SYSFS": str(lab.folder / "sys")}
    lab.env |= SimulatedNvml(lab.folder / "no-gpus", watts=[]).env
    lab.spec({"name": "w", "command": "sleep 0.6; echo $ACME_DEVICES", "gpus": 1})
    lab.rigbench("run", "spec.yml")
    [trial] = lab.trials()
    metrics = trial["metrics"]
    assert lab.stdout(trial) == "GPU-acme\n"
    assert metrics["gpu_energy_j"] == pytest.approx(250 * metrics["wall_s"])
    assert metrics["gpu_utilization_percent"] == 80
    assert trial["missing_codes"]["gpu_peak_temperature_c"] == "unsupported"
    report = (lab.latest / "report.md").read_text()
    assert all(text in report for text in ("Acme 1", "7.1.4", "libacme for the GPU"))
