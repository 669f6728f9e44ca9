"""The meters that lag, against a known load and on a clock of the test's own."""

import random

import pytest

from rigbench.meters.base import Mark
from rigbench.meters.inside import InsideReadings, Reading
from rigbench.meters.power import PowerMeter
from rigbench.meters.sources.grace import GraceMeter
from tests.support.sysfs_meters import Replay, SimulatedMeters


def untimed_cray(host):
    host.cray(stamped=False).put("cray/pm_counters/freshness", "").unlink()
    return host


HOSTS = {
    "cray": (lambda host: host.cray(), "node", 1903, 0.1),
    "cray cpu": (lambda host: host.cray(), "cpu", 257, 0.1),
    "cray unstamped": (lambda host: host.cray(stamped=False), "node", 1903, 0.1),
    "cray untimed": (untimed_cray, "node", 1903, 0.1),
    "grace": (lambda host: host.grace(kinds=["Module"]), "module", 620, 0.05),
    "grace 1 s": (lambda host: host.grace(kinds=["Grace"], period_s=1), "cpu", 210, 1),
    "jetson": (lambda host: host.jetson({"VDD_IN": 18}), "module", 18, 0.1),
    "old jetson": (lambda host: host.jetson({"POM_5V_IN": 9}, old=True), "module", 9, 0.1),
}


@pytest.mark.parametrize("outside", [1, 0.25, 2], ids=["steady", "rising", "falling"])
@pytest.mark.parametrize("kind", HOSTS)
def test_ten_periods_are_within_2_percent_however_they_fall(monkeypatch, tmp_path, kind, outside):
    build, part, watts, period_s = HOSTS[kind]
    chance = random.Random(18)
    for attempt in range(4):
        host = build(SimulatedMeters(tmp_path / str(attempt), chance.random() * period_s))
        begin = (3 + chance.random()) * period_s
        end = begin + 10 * period_s
        for moment, load in ((-9, outside), (begin, 1), (end, outside)):
            host.set_load(moment, load)
        replay = Replay(monkeypatch, host, part)
        marks = replay.until(begin), replay.until(end)
        replay.close()  # As at a trial's end: nothing waits for a later reading.
        assert replay.energies(*marks) == [pytest.approx(watts * 10 * period_s, rel=0.02)]


@pytest.mark.parametrize("start", [0, 80], ids=["trial", "late phase"])
@pytest.mark.parametrize("steps", [(3.5,), (3.5, 13.5)], ids=["rise", "rise and fall"])
@pytest.mark.parametrize("kind", ["grace", "jetson"])
def test_steps_inside_a_short_span_are_timed_even_if_polls_fall_on_refreshes(
    monkeypatch, tmp_path, kind, steps, start
):
    build, part, watts, period_s = HOSTS[kind]
    chance = random.Random(31)
    for attempt in range(12):
        # With the first offset, a poll sees the refresh before it only half of the time.
        offset = chance.random() if attempt % 2 else 0.98
        host = build(SimulatedMeters(tmp_path / str(attempt), offset * period_s))
        host.set_load(-9, 0.25)
        for periods, load in zip(steps, (1, 0.25)):
            host.set_load((start + periods + chance.uniform(-0.5, 0.5)) * period_s, load)
        replay = Replay(monkeypatch, host, part, lambda: chance.uniform(0, 0.04 * period_s))
        edges = start * period_s, (start + 17) * period_s
        marks = [replay.until(edge) for edge in edges]
        replay.close()
        assert replay.energies(*marks) == [pytest.approx(watts * host.load_s(*edges), rel=0.02)]


@pytest.mark.parametrize("edges", [0, 200])
def test_the_extra_polls_end_however_many_phases_follow(monkeypatch, tmp_path, edges):
    reads = []
    monkeypatch.setattr(GraceMeter, "read_watts", lambda _: reads.append(1) or 620)
    replay = Replay(monkeypatch, SimulatedMeters(tmp_path).grace(kinds=["Module"]), "module")
    for edge in range(edges):
        replay.until(edge / 10)
    replay.until(20)
    assert 190 < len(reads) - 20 / 0.05 < 350


@pytest.mark.parametrize("kind", HOSTS)
def test_a_load_that_changes_inside_is_followed(monkeypatch, tmp_path, kind):
    build, part, watts, period_s = HOSTS[kind]
    host, chance = build(SimulatedMeters(tmp_path, 0.3 * period_s)), random.Random(1)
    for step in range(12):
        host.set_load((step * 8 + chance.random()) * period_s, chance.uniform(0.3, 1.5))
    replay = Replay(monkeypatch, host, part)
    marks = [replay.until(periods * period_s) for periods in (0, 4, 100)]
    replay.close()
    truth_j = watts * host.load_s(0, 100 * period_s)
    assert replay.energies(marks[0], marks[2]) == [pytest.approx(truth_j, rel=0.02)]
    assert replay.energies(marks[0], marks[1])[0].code == "too_short"
    in_pieces = [marks[0][0].skipping(marks[0][0], marks[1][0])]
    assert "summed from pieces" in replay.energies(in_pieces, marks[2])[0].text


@pytest.mark.parametrize("kind", ["cray", "jetson"])
def test_idle_power_shows_no_scatter_from_the_meters_steps(monkeypatch, tmp_path, kind):
    build, part, watts, _ = HOSTS[kind]
    replay = Replay(monkeypatch, build(SimulatedMeters(tmp_path, 0.07)), part)
    marks = [replay.until(quarter / 4)[0] for quarter in range(9)]
    by_interval_j = replay.recordings[0].by_interval_j(marks)
    assert by_interval_j == pytest.approx([watts / 4] * 8, rel=0.01)


@pytest.mark.parametrize("kind", ["cray", "jetson"])
def test_power_is_not_carried_far_to_an_edge(monkeypatch, tmp_path, kind):
    build, part, _, _ = HOSTS[kind]
    replay = Replay(monkeypatch, build(SimulatedMeters(tmp_path)), part)
    begin = replay.until(0)
    replay.until(3)
    replay.now += 2
    replay.until(5.2)
    end = replay.until(4.5)
    assert replay.energies(begin, end)[0].code == "held_up"


def test_a_long_trial_keeps_only_the_readings_near_its_edges():
    class Card(PowerMeter):
        part, id, most_watts, refresh_s = "fpga", "card0", 300, 0.1
        read_watts = None

    inside, edges = InsideReadings(Card()), [0.0, 500.02, 503.3, 1000.0, 1999.0]
    for tick in range(40_000):
        now = tick / 20
        inside.add(Reading(now - 0.2, now, now, (now - 0.1) ** 2))
        for edge in edges:
            if edge <= now < edge + 0.05:
                inside.note_edge(edge)
    assert len(inside.readings) < 1200
    for begin, end in zip(edges, edges[1:]):
        joules = inside.energy_j(Mark(begin, 0), Mark(end, 0))
        assert joules == pytest.approx(end**2 - begin**2, rel=1e-5)
