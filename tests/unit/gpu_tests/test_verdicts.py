"""`make test-gpu` finds the faults that it is there for, on fixed logs and a simulated clock."""

import io
import random
from datetime import datetime, timezone

import pytest

from tests.gpu import counter, energy
from tests.gpu.nvidia_smi import PowerLog
from tests.gpu.table import FAIL, PASS, CheckError, Row, Table

START = 1_800_000_000


def power_log(tmp_path, watts_at, seconds=20, extra=""):
    lines = []
    for tenth in range(10 * seconds + 1):
        moment = datetime.fromtimestamp(START + tenth / 10, timezone.utc)
        lines.append(f"{moment:%Y/%m/%d %H:%M:%S.%f}"[:-3] + f", {watts_at(tenth / 10)}\n")
    (tmp_path / "log").write_text("".join(lines) + extra)
    return PowerLog(tmp_path / "log")


def test_power_is_integrated_between_readings(tmp_path):
    log = power_log(tmp_path, lambda s: "[N/A]" if s == 3 else f"{100 + 10 * s:.2f}")
    expected = 100 * (7.26 - 1.03) + 5 * (7.26**2 - 1.03**2)
    assert log.joules(START + 1.03, START + 7.26) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("watts_at", "extra", "message"),
    [
        (lambda s: "[N/A]", "", "gives no power\n.*N/A"),
        (lambda s: "[Not Supported]" if 2 < s < 4 else 90, "", "no power for 2.0 s"),
        (lambda s: "[GPU is lost]" if s > 4 else 90, "", "stopped giving power"),
        (lambda s: "[N/A]" if s > 4 else 90, "2027/01/15 09:00:00.000, 9", "stopped"),
        (lambda s: "[N/A]" if s < 2 else 90, "", "first reading came after"),
    ],
)
def test_a_log_with_holes_gives_no_energy(tmp_path, watts_at, extra, message):
    with pytest.raises(CheckError, match=message):
        power_log(tmp_path, watts_at, extra=extra).joules(START + 1, START + 5)


def test_the_lag_of_averaged_power_is_taken_out(tmp_path):
    def averaged(second):
        return 100 + 600 * max(min(second, 8) - max(second - 1, 3), 0)

    log = power_log(tmp_path, averaged)
    assert log.joules(START + 3, START + 8) < 0.92 * 700 * 5
    assert energy.without_lag_j(log, START + 3, START + 8, 2) == pytest.approx(700 * 5)


@pytest.mark.parametrize(
    ("ours_j", "outcome"), [(1040, PASS), (960, PASS), (1060, FAIL), (940, FAIL), (None, FAIL)]
)
def test_energy_must_agree_within_five_percent(ours_j, outcome):
    figures = {"metrics": {"wall_s": 10, "gpu_energy_j": ours_j}, "missing": {}}
    assert energy.compared("", figures, 1000).outcome == outcome


class Counter:
    """A clock, and a counter of about 500 W that loses `lost_s` of energy at each read."""

    def __init__(self, monkeypatch, lost_s=0.0, step_s=0.1, read_s=0.003, seed=0):
        self.now, self.lost_j, self.noise = 0.0, 0.0, random.Random(seed)
        self.lost_s, self.step_s, self.read_s = lost_s, step_s, read_s
        monkeypatch.setattr(counter, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds + self.noise.uniform(0, 0.002)

    def read_mj(self):
        self.now += self.read_s
        stepped_s = self.now // self.step_s * self.step_s
        joules = 500 * stepped_s + 0.05 * stepped_s**2 - self.lost_j  # It warms up.
        self.lost_j += 500 * self.lost_s
        return round(1000 * joules)

    def rows(self):
        return list(counter.losses(counter.interleaved(self.read_mj, counter.BLOCK_S)))


def test_a_counter_that_loses_energy_to_reads_is_found(monkeypatch):
    ours, ten, fifty = Counter(monkeypatch, lost_s=0.01).rows()
    assert ours.outcome == PASS
    for row, percent in ((ten, -10), (fifty, -50)):
        assert float(row.result.split("%")[0]) == pytest.approx(percent, abs=2.5)
        assert row.result.endswith("lower")


def test_a_loss_at_our_own_rate_fails(monkeypatch):
    assert Counter(monkeypatch, lost_s=0.08).rows()[0].outcome == FAIL


@pytest.mark.parametrize(("step_s", "read_s"), [(0.1, 0.003), (0.0973, 0.003), (0.1, 0.03)])
def test_a_sound_counter_is_seldom_said_to_lose(monkeypatch, step_s, read_s):
    rows = [
        row for seed in range(40) for row in Counter(monkeypatch, 0, step_s, read_s, seed).rows()
    ]
    assert FAIL not in {row.outcome for row in rows}
    assert sum(row.result.endswith("lower") for row in rows) <= 0.05 * len(rows)


@pytest.mark.parametrize(
    ("step_s", "outcome"), [(0.02, PASS), (0.1, PASS), (0.25, FAIL), (100, FAIL)]
)
def test_the_counters_step_is_measured(monkeypatch, step_s, outcome):
    row = counter.step(Counter(monkeypatch, step_s=step_s).read_mj, 0.1, 3)
    assert row.outcome == outcome
    if step_s < 1:
        assert int(row.result.split()[0]) == pytest.approx(1000 * step_s, abs=6)


def test_a_part_that_breaks_loses_no_row():
    def broken():
        yield Row("first", "a | b\nc", PASS)
        raise KeyError("x")

    table = Table(text := io.StringIO())
    table.add_part("broken", broken)
    table.add_part("next", lambda: [Row("last", "", PASS)])
    assert not table.end(1)
    assert text.getvalue().splitlines()[:3] == [
        r"| first | a \| b c | pass |",
        "| broken | KeyError: 'x' | **FAIL** |",
        "| last |  | pass |",
    ]
    assert "Traceback" in text.getvalue()
