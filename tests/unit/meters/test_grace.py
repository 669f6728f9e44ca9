import shutil
from types import SimpleNamespace

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.discovery import summed_parts
from rigbench.meters.sources import grace
from tests.support.sysfs_meters import Replay, SimulatedMeters, found, ids


@pytest.fixture
def host(tmp_path):
    return SimulatedMeters(tmp_path)


def summed(host):
    return summed_parts({"gpu": (), **{meter.part: meter.covers for meter in found(host).meters}})


def test_each_socket_counts_once_and_none_is_the_node(host):
    host.grace(sockets=2)
    assert ids(host) == [
        *(("cpu", f"grace-{n}") for n in range(2)),
        *(("module", f"module-{n}") for n in range(2)),
    ]
    assert [meter.read_watts() for meter in found(host).meters] == [210, 210, 620, 620]
    assert summed(host) == ["module"]
    assert {part: why.fix for part, why in found(host).missing.items()} == {"dram": None}


def test_a_superchip_with_no_gpu_has_no_module(host):
    host.grace(sockets=2, kinds=["Grace", "CPU", "SysIO"])
    assert summed(host) == ["gpu", "cpu"]
    assert list(found(host).missing) == ["dram"]


def test_a_module_does_not_replace_a_gpu_that_is_outside_it(host):
    gpus = [SimpleNamespace(module_parts=parts) for parts in (("cpu", "dram", "gpu"), ())]
    assert [each.part for each in grace.discover(Machine(host.grace().root, gpus))] == [
        "dram",
        "cpu",
    ]


def test_a_partial_set_of_sockets_gives_no_partial_total(host):
    shutil.rmtree(host.grace(sockets=2).root / "class/hwmon/hwmon4")
    assert "1 of this host's 2 sockets" in found(host).missing["module"].text
    assert summed(host) == ["gpu", "cpu"]
    assert ids(host.sockets(4)) == []


def test_one_socket_that_reads_zero_gives_no_partial_total(host):
    host.grace(sockets=2).put("class/hwmon/hwmon5/device/power1_average", 0)
    assert found(host).missing["cpu"].code == "impossible_reading"
    assert summed(host) == ["module"]


def test_a_failed_read_is_the_last_and_voids_only_later_spans(monkeypatch, host):
    replay = Replay(monkeypatch, host.grace(kinds=["Module"]), "module")
    marks = [replay.until(0), replay.until(1)]
    host.put(host.acpi_file, "").unlink()
    replay.until(1.2)
    host.put(host.acpi_file, 620_000_000)
    marks.append(replay.until(3))
    replay.close()
    assert replay.energies(*marks[:2]) == [pytest.approx(620)]
    assert replay.energies(*marks[1:])[0].code == "device_lost"


@pytest.mark.parametrize(
    ("soc", "fix"), [("jep106:036b:0241", "sudo modprobe acpi_power_meter"), ("other", None)]
)
def test_on_arm_the_advice_is_never_rapl(host, soc, fix):
    host.grace(sockets=0).put("devices/soc0/soc_id", soc)
    missing = found(host).missing
    assert (missing["cpu"].fix, missing["dram"].fix) == (fix, None)
