import errno
import os
from types import SimpleNamespace

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.discovery import summed_parts
from rigbench.meters.sources import jetson
from tests.support import sysfs_meters as simulated
from tests.support.sysfs_meters import SimulatedMeters, found, ids

CHIP = "bus/i2c/drivers/ina3221/1-0040/hwmon/hwmon1"


@pytest.fixture
def host(tmp_path):
    return SimulatedMeters(tmp_path)


def watts(host):
    return {meter.part: meter.read_watts() for meter in found(host).meters}


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("rails", "module_w"),
    [
        (simulated.ORIN_NX_W, 18),
        (simulated.NANO_W, 9),
        ({"VDD_GPU": 3, "VDD_CPU": 2, "VDD_MUX": 4, "VDD_IN": 11}, 11),
        (simulated.AGX_ORIN_W, 30 + 9 + 8),
        (simulated.AGX_XAVIER_W, 29),
    ],
)
def test_a_module_is_its_total_rail_or_the_rails_that_do_not_overlap(host, rails, module_w, old):
    assert watts(host.jetson(rails, old)) == {"module": pytest.approx(module_w)}
    assert {why.code for why in found(host).missing.values()} == {"no_device"}


def test_thors_input_includes_the_carrier_board_and_so_is_the_node(host):
    host.jetson(simulated.THOR_W, input_w=112)
    assert watts(host) == pytest.approx({"module": 95, "node": 112})


def test_a_rail_that_is_not_needed_may_be_unreadable(host):
    (host.jetson().root / CHIP / "curr2_input").unlink()
    assert watts(host) == {"module": 18}


@pytest.mark.parametrize(("file", "said"), [("curr2_input", "curr2"), ("in2_label", "VDD_CPU_CV")])
def test_a_needed_rail_that_is_unreadable_gives_no_partial_total(host, file, said):
    (host.jetson(simulated.AGX_ORIN_W).root / CHIP / file).unlink()
    assert ids(host) == []
    assert said in found(host).missing["module"].text


@pytest.mark.parametrize(("old", "denied"), [(False, "curr1_input"), (True, "rail_name_")])
def test_files_that_only_root_may_read_come_with_the_fix(monkeypatch, host, old, denied):
    host.jetson(old=old)
    real_open = os.open

    def guarded(path, *flags):
        if denied in str(path):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *flags)

    monkeypatch.setattr(os, "open", guarded)
    why = found(host).missing["module"]
    assert (why.code, why.fix.split(" /")[0]) == ("no_permission", "sudo chmod a+r")


def test_another_boards_monitors_are_no_module(host):
    host.jetson({"12V": 40, "CPU": 20}, input_w=70)
    assert (ids(host), list(found(host).missing)) == ([], ["cpu", "dram"])


@pytest.mark.parametrize(
    ("samples", "interval_ms", "refresh_s"), [(1, 7, 0.1), (512, 1, 1.024), (512, 430, 0.86)]
)
def test_the_chips_averaging_lengthens_the_period(host, samples, interval_ms, refresh_s):
    host.jetson().put(f"{CHIP}/samples", samples)
    host.put(f"{CHIP}/update_interval", interval_ms)
    assert found(host).meters[0].refresh_s == pytest.approx(refresh_s)


@pytest.mark.parametrize(
    ("name", "parts"),
    [("NVIDIA RTX A6000", ["module", "gpu"]), ("NVIDIA Thor", ["module"])],
)
def test_a_card_beside_the_module_stays_in_energy_j(tmp_path, monkeypatch, name, parts):
    host = SimulatedMeters(tmp_path).jetson()
    host.put("bus/pci/devices/0005:01:00.0/vendor", "0x10de")
    host.put("bus/pci/devices/0005:01:00.0/class", "0x030000")
    monkeypatch.setenv("RIGBENCH_SYSFS", str(tmp_path))
    gpu = SimpleNamespace(name=name, uses_host_memory=False)
    *_, module = jetson.discover(Machine(tmp_path, [gpu]))
    assert summed_parts({"module": module.covers, "gpu": ()}) == parts
