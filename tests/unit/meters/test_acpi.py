import errno
import os

import pytest

from rigbench.linux import acpi_power
from rigbench.model.reason import Unavailable
from tests.support.sysfs_meters import SimulatedMeters, found, ids


@pytest.fixture
def host(tmp_path):
    return SimulatedMeters(tmp_path)


def node_meter(host):
    [meter] = [meter for meter in found(host).meters if meter.part == "node"]
    return meter


def is_silent(host):
    return ids(host) == [] and "node" not in found(host).missing


@pytest.mark.parametrize("under", ["", "device"])
def test_it_is_found_in_both_layouts(host, under):
    meter = node_meter(host.acpi(450, period_s=2, under=under, label="Dell Inc."))
    assert (meter.read_watts(), meter.averaging_s, meter.source) == (450, 2, "ACPI")


@pytest.mark.parametrize(("mean_s", "assumed_s"), [(0.002, 1), (0.2, 0.2), (300, 1)])
def test_a_short_mean_is_assumed_to_be_refreshed_as_often(host, mean_s, assumed_s):
    meter = node_meter(host.acpi(period_s=mean_s))
    meter.read_watts()
    assert meter.refresh_s == assumed_s


@pytest.mark.parametrize("interval", ["0", "4294967295", "unknown"])
def test_an_interval_that_says_nothing_is_unknown(host, interval):
    host.acpi().put(host.acpi_file.with_name("power1_average_interval"), interval)
    meter = node_meter(host)
    assert (meter.read_watts(), meter.averaging_s) == (450, None)


@pytest.mark.parametrize("text", ["0", "4294967295000", "65535000000", "", "-1"])
def test_nothing_is_said_of_a_meter_that_never_worked(monkeypatch, host, text):
    monkeypatch.setattr("rigbench.meters.sources.acpi._PATIENCE_S", 10)
    host.acpi().put(host.acpi_file, text)
    assert is_silent(host)


def test_other_devices_are_not_the_node(host):
    host.acpi(name="amdgpu", under="").acpi(label="Total Power Socket 0").acpi()
    host.put(host.acpi_file.with_name("power1_is_battery"), 1)
    assert is_silent(host)


def test_several_meters_are_never_added(host):
    assert ids(host.acpi().acpi()) == []
    assert "2 ACPI power meters" in found(host).missing["node"].text


def test_it_serves_beside_graces_meters_and_gives_way_to_crays(host):
    assert node_meter(host.grace().acpi(900)).read_watts() == 900
    assert node_meter(host.cray()).source == "Cray pm_counters"


def test_firmware_that_hangs_does_not_hold_up_discovery(host):
    host.acpi().put(host.acpi_file, "").unlink()
    os.mkfifo(host.acpi_file)
    meter = node_meter(host)
    host.acpi_file.write_text("0\n")  # Its answer, at last.
    with pytest.raises(Unavailable, match="of no use"):
        meter.read_watts()


@pytest.mark.parametrize(
    ("answer", "code"),
    [(errno.EIO, "device_lost"), (errno.ENODATA, "unreadable"), (b"4294967295000\n", "unreadable")],
)
def test_only_a_failed_read_is_final(monkeypatch, host, answer, code):
    def read_bytes(_):
        if isinstance(answer, int):
            raise OSError(answer, os.strerror(answer))
        return answer

    [device] = acpi_power.acpi_devices(host.acpi().root)
    monkeypatch.setattr(acpi_power, "read_bytes", read_bytes)
    with pytest.raises(Unavailable) as raised:
        device.read_watts()
    assert raised.value.reason.code == code
