from types import SimpleNamespace

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.sources import cray
from tests.support.rapl import SimulatedRapl, server
from tests.support.sysfs_meters import Replay, SimulatedMeters, found, ids

FOLDER = "cray/pm_counters"


@pytest.fixture
def host(tmp_path):
    return SimulatedMeters(tmp_path, 0.03)


def parts(host):
    return [part for part, _ in ids(host)]


def test_it_gives_the_chips_too_but_no_domain_that_the_node_lacks(host):
    assert parts(host.cray()) == ["node", "cpu", "dram"]


def test_rapl_keeps_the_parts_that_it_can_read(host):
    with SimulatedRapl(host.cray().root, server(1)[:1]):
        sources = {meter.part: meter.source for meter in found(host).meters}
    assert sources == {"cpu": "RAPL", "node": "Cray pm_counters", "dram": "Cray pm_counters"}


def test_accelerators_are_read_only_where_no_driver_shows_a_gpu(host):
    host.cray(accelerators=4).put(f"{FOLDER}/accel_energy", "123456 J")  # Their sum.
    assert parts(host).count("accelerator") == 4
    with_driver = cray.discover(Machine(host.root, [SimpleNamespace()]))
    assert [meter.part for meter in with_driver] == ["node", "cpu", "dram"]


def test_accelerators_that_include_the_cpu_are_left_out(host):
    host.cray(accelerators=4).put(f"{FOLDER}/power", "1500 W")
    assert parts(host) == ["node", "cpu", "dram"]


@pytest.mark.parametrize("line", ["", "12", "12 Wh", "1.5 J", "twelve J"])
def test_a_line_that_is_not_whole_joules_is_refused(host, line):
    host.cray().put(f"{FOLDER}/energy", line)
    assert "the Cray counter energy cannot be read" in found(host).missing["node"].text


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("energy", "5 J 1733000009000000 us", "was reset"),
        ("startup", "1733000009000", "was restarted"),
        ("energy", "4294967295000 J 1733000009000000 us", "leapt"),
        ("energy", None, "stood still"),
    ],
)
def test_a_fault_voids_only_the_spans_that_it_touches(monkeypatch, host, file, text, said):
    replay = Replay(monkeypatch, host.cray(), "node")
    marks = [replay.until(0), replay.until(2)]
    replay.until(3)
    host.put(f"{FOLDER}/{file}", text or (host.root / FOLDER / file).read_text())
    marks.append(replay.until(5))
    replay.close()
    assert replay.energies(*marks[:2]) == [pytest.approx(3806, rel=0.002)]
    assert said in replay.energies(*marks[1:])[0].text


def test_a_span_of_too_few_whole_joules_has_no_figure(monkeypatch, host):
    replay = Replay(monkeypatch, host.cray(watts={"energy": 300, "memory_energy": 13}), "dram")
    marks = [replay.until(moment) for moment in (0, 1, 8)]
    assert "whole joules" in replay.energies(*marks[:2])[0].text
    assert replay.energies(marks[0], marks[2]) == [pytest.approx(13 * 8, rel=0.02)]


def test_a_clock_that_is_off_costs_no_more_than_a_step(monkeypatch, host):
    host.cray(stamped=False).put(f"{FOLDER}/raw_scan_hz", 11)
    replay = Replay(monkeypatch, host, "node")
    marks = replay.until(0), replay.until(20)
    assert replay.energies(*marks) == [pytest.approx(1903 * 20, abs=1903 * 0.2)]


def test_rows_have_the_power_between_the_controllers_own_updates(monkeypatch, host):
    replay = Replay(monkeypatch, host.cray(), "node")
    replay.recordings[0].period_s = 0.13
    replay.until(2)
    assert [watts for [watts] in replay.rows[1:]] == pytest.approx([1903] * 15, rel=0.01)
