import time
import tracemalloc

from rigbench.measuring.bench import Bench
from rigbench.model import reading
from tests.support.rapl import SimulatedRapl
from tests.support.trials import MIB, python


def test_rows_follow_the_interval_and_end_with_the_window(run):
    trial = run(python("import time; held = b'x' * 40 * 2**20; time.sleep(0.8)"), interval_s=0.05)
    rows, wall_s = run.samples(), trial["metrics"]["wall_s"]
    times = [float(row["time_s"]) for row in rows]
    assert times == sorted(set(times))
    assert times[-1] == round(wall_s, 6)
    assert 8 <= len(rows) <= wall_s / 0.05 + 2
    assert {row["cpu_power_w"] for row in rows} == {""}
    assert 40 * MIB < max(int(row["memory_bytes"] or 0) for row in rows) < 60 * MIB


def test_memory_does_not_grow_with_samples(sysfs, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "RECENT_READINGS", 16)  # So that these rings fill at once.
    with SimulatedRapl(sysfs), Bench() as bench:
        window = bench.window(interval_s=0.001, folder=tmp_path)
        table = tmp_path / "samples.csv"
        tracemalloc.start()
        try:
            window.open()
            held = []
            for size in (8_000, 32_000):  # Some 700 rows apart.
                while table.stat().st_size < size:
                    time.sleep(0.05)
                held.append(tracemalloc.get_traced_memory()[0])
            window.close()
        finally:
            tracemalloc.stop()
    assert held[1] - held[0] < 20_000
