import csv
import time
from pathlib import Path

import pytest

from rigbench import benchmark, measure, metric, phase
from tests.support.rapl import SimulatedRapl


def test_the_csv_has_throughput_and_a_series_statistics():
    with measure(writers="csv") as m, phase("infer"):
        for value in (10, 10, 900, 1):
            metric("latency_ms", value)
        metric("loss", 0.5)
        metric("loss", float("nan"))
        metric("samples", 100)
    with Path(f"{m.path}.csv").open() as file:
        rows = {(row["scope"], row["metric"]): row for row in csv.DictReader(file)}
    for scope, part in (("total", m.record), ("phase infer", m.phases[0])):
        rate = float(rows[scope, "samples_per_second"]["value"])
        assert rate == pytest.approx(100 / part["metrics"]["wall_s"])
    assert float(rows["total", "reported.latency_ms"]["value"]) == 1
    assert float(rows["total", "reported.latency_ms.p50"]["value"]) == 10
    assert rows["phase infer", "reported.loss"]["value"] == ""
    assert "nan" in rows["phase infer", "reported.loss"]["missing"].lower()


def test_the_console_gives_a_short_summary_in_words(tmp_path, capfd):
    @benchmark(writers="console")
    def train():
        time.sleep(0.1)
        metric("samples", 100)

    with SimulatedRapl(tmp_path / "sys"):
        train()
    shown = capfd.readouterr().err
    assert shown.startswith("train") and "per sample" in shown and "function" in shown
    assert len(shown.partition("Not measured")[0].splitlines()) < 30
    assert not any(key in shown for key in ("wall_s", "_bytes", "energy_j"))
