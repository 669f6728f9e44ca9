import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from rigbench.meters.base import Machine
from rigbench.meters.discovery import discover
from tests.support.rapl import AMD, HYGON, INTEL, SimulatedRapl, Zone, dies, laptop, server


def found(rapl, kind):
    meters = discover(Machine(rapl.root, [])).meters
    return [meter.counter.parent.name for meter in meters if meter.part == kind]


def missing(root):
    return {part: reason.text for part, reason in discover(Machine(root, [])).missing.items()}


def test_overlapping_zones_count_once(tmp_path):
    with SimulatedRapl(tmp_path, laptop()) as rapl:
        assert found(rapl, "cpu") == ["intel-rapl:0"]
        assert found(rapl, "dram") == ["intel-rapl:0:2"]
        assert found(rapl, "platform") == ["intel-rapl:1"]


def test_mmio_fills_only_what_the_msr_route_lacks(tmp_path):
    zones = [zone for zone in laptop() if zone.folder != "intel-rapl:0:2"]
    with SimulatedRapl(tmp_path, zones) as rapl:
        assert found(rapl, "cpu") == ["intel-rapl:0"]
        assert found(rapl, "dram") == ["intel-rapl-mmio:0:0"]


@pytest.mark.parametrize(("vendor", "counted"), [(AMD, 2), (HYGON, 2), (INTEL, 16)])
def test_dies_count_by_vendor_and_ids_are_hexadecimal(tmp_path, vendor, counted):
    with SimulatedRapl(tmp_path, dies(2, 8, 50, repeated=vendor != INTEL), vendor) as rapl:
        assert len(found(rapl, "cpu")) == counted


def test_one_unreadable_socket_gives_no_partial_total(tmp_path):
    with SimulatedRapl(tmp_path) as rapl:
        (rapl.path("intel-rapl:1") / "energy_uj").unlink()
        assert found(rapl, "cpu") == []
        assert len(found(rapl, "dram")) == 2
        assert "intel-rapl:1/energy_uj" in missing(tmp_path)["cpu"]


def test_a_forbidden_counter_names_the_fix():
    with tempfile.TemporaryDirectory() as folder, SimulatedRapl(folder) as rapl:
        os.chmod(folder, 0o755)
        (rapl.path("intel-rapl:1") / "energy_uj").chmod(0)
        source = (
            "import os, pathlib; from rigbench.meters.sources import gpu, rapl\n"
            "from rigbench.meters.discovery import Machine, discover\n"
            "os.geteuid() or os.setuid(54321)\n"
            f"print(discover(Machine(pathlib.Path({folder!r}), [])).missing)"
        )
        shown = subprocess.check_output([sys.executable, "-c", source], text=True)
    assert shown.startswith("{'cpu': Reason(code='no_permission', text='only root may read")
    assert "fix='rigbench provision --tags msr -e user=" in shown


def test_a_socket_without_a_zone_gives_no_partial_total(tmp_path):
    for cpu in (0, 1):
        topology = tmp_path / f"devices/system/cpu/cpu{cpu}/topology"
        topology.mkdir(parents=True)
        (topology / "physical_package_id").write_text(f"{cpu}\n")
    with SimulatedRapl(tmp_path, server(1)):
        assert set(missing(tmp_path).values()) == {"RAPL shows only 1 of this host's 2 sockets"}


def test_dram_on_only_one_socket_is_no_total(tmp_path):
    with SimulatedRapl(tmp_path, server()[:3]):
        assert missing(tmp_path) == {"dram": "package-1 has no DRAM domain, though others have"}


def test_a_frozen_counter_is_found_before_any_trial(tmp_path):
    with SimulatedRapl(tmp_path, [Zone("intel-rapl:0", "package-0", 0)]):
        assert "package-0 stands still" in missing(tmp_path)["cpu"]


def test_dangling_links_name_the_variable(tmp_path):
    SimulatedRapl(tmp_path)
    shutil.rmtree(tmp_path / "devices/virtual")
    assert "RIGBENCH_SYSFS" in missing(tmp_path)["cpu"]


def test_the_real_tree_serves_without_the_class_links(tmp_path):
    with SimulatedRapl(tmp_path) as rapl:
        shutil.rmtree(tmp_path / "class")
        assert found(rapl, "dram") == ["intel-rapl:0:0", "intel-rapl:1:0"]


@pytest.mark.parametrize(
    ("limits_w", "most_w"),
    [((), 2000), ((0,), 2000), ((15,), 160), ((15, 64), 356), ((500, 600), 2000), ((4095,), 2000)],
)
def test_a_packages_limits_bound_its_power_with_room_for_turbo(tmp_path, limits_w, most_w):
    with SimulatedRapl(tmp_path, [Zone("intel-rapl:0", "package-0", 15, limits_w=limits_w)]):
        assert [meter.most_watts for meter in discover(Machine(tmp_path, [])).meters] == [most_w]
