import json
import time
from pathlib import Path

import pytest

from rigbench import measure, metric, phase
from rigbench.errors import RigbenchError
from tests.support.rapl import SimulatedRapl


def test_a_block_has_its_time_energy_and_phases_and_writes_nothing(tmp_path):
    with SimulatedRapl(tmp_path / "sys") as rapl, measure() as m:
        began = time.monotonic()
        with phase("infer"):
            time.sleep(0.5)
            metric("tokens", 50)
        with pytest.raises(RigbenchError, match="once the `with measure"):
            _ = m.metrics
        truth_s = time.monotonic() - began

    assert m.metrics["wall_s"] >= truth_s
    watts = rapl.watts("cpu") + rapl.watts("dram")
    assert m.metrics["energy_j"] == pytest.approx(watts * m.metrics["wall_s"], rel=0.1)
    assert m.metrics["energy_per_token_j"] == pytest.approx(m.metrics["energy_j"] / 50)
    assert [each["name"] for each in m.phases] == ["infer"]
    assert m.metrics["gpu_energy_j"] is None and m.missing["gpu_energy_j"]
    assert not list(Path().iterdir())


def test_a_block_that_raises_is_recorded_as_failed():
    with pytest.raises(KeyError), measure("load data", writers="json") as m:
        raise KeyError("x")
    (path,) = Path().glob("benchmark_load_data_*.json")
    assert json.loads(path.read_text()) == m.record
    assert (m.record["status"], m.record["error"]) == ("failed", "the block raised KeyError")


def test_blocks_nest():
    with measure() as outer:
        metric("samples", 1)
        with measure() as inner:
            metric("samples", 2)
    assert (outer.reported, inner.reported) == ({"samples": 3}, {"samples": 2})
    assert inner.metrics["wall_s"] < outer.metrics["wall_s"]
