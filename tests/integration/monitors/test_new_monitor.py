"""One new file in monitors/ is all that a monitor needs."""

import pytest

from tests.support.repository import copy_tree

SOURCE = """
from rigbench.monitors.gauge import Gauge

def create():
    return Gauge("fan_rpm", lambda: 1200)
"""


def test_a_spec_can_ask_for_it_by_its_files_name(lab):
    copy_tree(checkout := lab.folder / "checkout")
    (checkout / "python/rigbench/monitors/fan.py").write_text(SOURCE)
    lab.env["PYTHONPATH"] = str(checkout / "python")
    lab.spec({"name": "w", "command": "sleep 0.2", "monitors": ["fan"]})
    lab.rigbench("run", "spec.yml")
    [trial] = lab.trials()
    assert trial["metrics"]["fan_rpm"] == pytest.approx(1200)
    assert lab.stored("summary.json")[0]["metrics"]["fan_rpm"]["n"] == 1
