import time
import tracemalloc

from rigbench.measuring import Bench
from rigbench.measuring.token_bucket import Ration
from rigbench.model import reading
from rigbench.store.samples import SampleWriter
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


def test_a_row_taken_after_the_end_is_dropped(tmp_path):
    table = SampleWriter(tmp_path / "samples.csv", ["time_s", "cpu_power_w"])
    for time_s in (0.1, 0.2):
        table.write(time_s, {"cpu_power_w": 5.0})
    table.write_last(0.19, {})
    table.close()
    assert (tmp_path / "samples.csv").read_text().split()[1:] == ["0.100000,5.000", "0.190000,"]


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


def test_a_ration_allows_a_burst_and_then_its_rate():
    ration = Ration(burst=3, per_second=1)
    assert [ration.take(10) for _ in range(4)] == [True, True, True, False]
    assert [ration.take(now) for now in (10.5, 11, 11.5, 12)] == [False, True, False, True]
