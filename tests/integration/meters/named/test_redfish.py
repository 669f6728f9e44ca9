"""Redfish, against a server of our own and the recorded replies of real BMCs."""

import json
import threading

import pytest

from rigbench.meters.sources.named import redfish_client
from rigbench.meters.sources.named.redfish_resources import locate, watts_in
from rigbench.model.reason import Unavailable
from rigbench.paths import project_root
from tests.support.named_meters import why
from tests.support.redfish import CHASSIS, POWER, RedfishBmc
from tests.support.waiting import wait_until

RECORDINGS = project_root().parent / "shared" / "recordings" / "redfish"


@pytest.fixture
def bmc():
    with RedfishBmc(tls=False) as running:
        yield running


def test_certificates_are_checked_unless_the_entry_says_otherwise(meter, tmp_path):
    with RedfishBmc(250.5) as bmc:
        assert "certificate is not trusted" in why(meter(bmc.entry, ca_file=None)).text
        assert "No such file" in why(meter(bmc.entry, ca_file=str(tmp_path / "none"))).text
        assert "no PEM certificate" in why(meter(bmc.entry, ca_file=__file__)).text
        other_name = bmc.url.replace("127.0.0.1", "localhost")
        assert "Hostname mismatch" in why(meter(bmc.entry, url=other_name)).text
        assert not bmc.requests
        assert meter(bmc.entry, ca_file=None, validate_certs=False).read_watts() == 250.5
        trusting = meter(bmc.entry)
        assert trusting.read_watts() == 250.5
        bmc.drop_connections()
        assert trusting.read_watts() == 250.5


def test_one_connection_is_kept_and_no_proxy_is_used(bmc, meter, monkeypatch):
    with RedfishBmc(tls=False) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.setenv("no_proxy", "")
        reading = meter(bmc.entry)
        for bmc.watts in (300, 410, 95):
            assert reading.read_watts() == bmc.watts
    assert (len(bmc.connections), len(proxy.connections)) == (1, 0)
    assert bmc.requests.count(CHASSIS) == 1
    assert reading.label == f"Redfish at {bmc.url.removeprefix('http://')}{POWER}"


def test_a_redirect_is_followed_only_on_the_bmc(bmc, meter):
    bmc.resources[f"{POWER}/"] = bmc.resources[POWER]
    bmc.resources[POWER] = lambda request: request.answer(308, Location=f"{bmc.url}{POWER}/")
    assert meter(bmc.entry).read_watts() == 300
    with RedfishBmc(tls=False) as other:
        for place in (other.url, other.url.removeprefix("http:")):
            bmc.resources[POWER] = lambda request, to=place: request.answer(302, Location=to)
            assert f"redirects to {other.url}" in why(meter(bmc.entry)).text
    assert not other.connections
    bmc.resources[POWER] = lambda request: request.answer(302, Location=POWER)
    assert "HTTP 302" in why(meter(bmc.entry)).text


def test_a_refused_login_is_not_repeated(bmc, meter, no_pauses):
    reading = meter(bmc.entry, password="not-the-one")
    assert {why(reading).code for _ in range(5)} == {"no_permission"}
    assert len(bmc.requests) == 1
    reading = meter(bmc.entry)
    reading.read_watts()
    bmc.password, bmc.requests = "changed", []
    assert {why(reading).code for _ in range(5)} == {"no_permission"}
    assert len(bmc.requests) == 2


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (lambda request: request.answer(503), "HTTP 503"),
        (lambda request: request.answer(403), "does not let `user` read"),
        (lambda request: request.answer(200, b"<html>"), "not a Redfish resource"),
        (lambda request: request.answer(200, b"[" * 100_000), "not a Redfish resource"),
        (lambda request: request.answer(200, b" " * 2**22), "larger than 2 MiB"),
        (lambda request: request.wfile.write(b"hello\r\n") and None, "not HTTP"),
        ({"PowerControl": [{"PowerConsumedWatts": None}]}, "no power reading"),
        ({"PowerControl": [{"PowerConsumedWatts": True}]}, "no power reading"),
        ({"PowerControl": None}, "no power reading"),
        ({"error": "starting"}, "no power reading"),
    ],
)
def test_a_bad_reply_costs_one_reading(bmc, meter, reply, said):
    reading, sound = meter(bmc.entry), bmc.resources[POWER]
    reading.read_watts()
    bmc.resources[POWER] = reply
    assert said in why(reading).text
    bmc.resources[POWER] = sound
    assert reading.read_watts() == 300


def test_a_failing_bmc_is_asked_seldom(bmc, meter):
    bmc.resources[CHASSIS] = lambda request: request.answer(500)
    reading = meter(bmc.entry)
    assert len({why(reading) for _ in range(50)}) == 1
    assert len(bmc.requests) < 6


def test_a_silent_bmc_is_given_up_and_does_not_hold_up_closing(bmc, meter, monkeypatch):
    released = threading.Event()
    bmc.resources[CHASSIS] = lambda _: released.wait(60) and None
    monkeypatch.setattr(redfish_client, "TIMEOUT_S", 0.1)
    assert why(meter(bmc.entry)).text == "the BMC did not answer within 0.1 s"
    monkeypatch.setattr(redfish_client, "TIMEOUT_S", 100)
    reading = meter(bmc.entry)
    reading.first_reading(0)
    wait_until(lambda: len(bmc.requests) == 2)
    reading.close()
    assert "did not answer: " in reading.first_reading(30).text
    released.set()


def test_a_long_search_is_not_called_silence(bmc, meter):
    released = threading.Event()
    bmc.resources[POWER] = lambda _: released.wait(60) and None
    reading = meter(bmc.entry)
    reading.first_reading(0)
    wait_until(lambda: POWER in bmc.requests)
    assert "takes long; give `resource`" in reading.first_reading(0).text
    released.set()


def read(resources, resource=None):
    try:
        found = locate(resources.get, resource and f"{CHASSIS}/{resource}")
        return watts_in(resources[found.partition("#")[0]], found)
    except Unavailable as error:
        return error.reason.text


def recorded(name):
    if not (file := RECORDINGS / f"{name}.json").exists():
        pytest.skip("needs the recordings of real BMCs")
    return json.loads(file.read_text())


@pytest.mark.parametrize(
    ("name", "resource", "expected"),
    [
        ("dell", None, 614),
        ("dell", "System.Embedded.1/Power", 614),
        ("dell", "System.Embedded.1", 614),
        ("dell", "System.Embedded.1/EnvironmentMetrics", "the BMC has no"),
        ("dell_multi_dpu", None, 252),
        ("dell_multi_dpu", "System.Embedded.1/EnvironmentMetrics", 254),
        ("hpe", None, 531),
        ("hpe", "1/Power", 531),
        ("lenovo", None, 708),
        ("lenovo", "1/Power", 708),
        ("lenovo", "1/Power#/PowerControl/0", 708),
        ("lenovo", "1/Power#/PowerControl/1", "only a part"),
        ("supermicro", None, 2161),
        ("supermicro", "1/Power", 2161),
        ("nvidia_viking", None, 1950),
        ("nvidia_viking", "DGX/Sensors/PWR_SYSTEM", 1950),
        ("nvidia_viking", "DGX/Power", None),
        ("nvidia_viking", "HGX_Chassis_0/EnvironmentMetrics", "a part of the machine"),
        ("nvidia_viking", "HGX_Chassis_0", "a part of the machine"),
        ("nvidia_gb200", None, 1073.190183),
        ("nvidia_gb200", "Chassis_0/EnvironmentMetrics", 1073.190183),
        ("nvidia_gh200", None, "HGX_GPU_0/EnvironmentMetrics (84.766 W) and"),
        ("nvidia_gh200", "HGX_GPU_0/EnvironmentMetrics", "a part of the machine"),
    ],
)
def test_a_recording_gives_its_reading_or_a_refusal(name, resource, expected):
    found = read(recorded(name), resource)
    assert expected in found if isinstance(expected, str) else found == expected


def test_no_resource_of_a_dgx_gives_a_parts_power():
    resources = recorded("nvidia_viking")
    found = {read(resources, path.removeprefix(f"{CHASSIS}/")) for path in resources}
    assert {each for each in found if isinstance(each, float)} == {1950}


def test_a_recording_is_read_over_http(meter):
    with RedfishBmc(resources=recorded("nvidia_gb200")) as bmc:
        assert meter(bmc.entry).read_watts() == 1073.190183


def machine(**chassis):
    """Each chassis by name: its type, how many systems it has, and its watts."""
    resources = {CHASSIS: {"Members": [{"@odata.id": f"{CHASSIS}/{name}"} for name in chassis]}}
    for name, (kind, systems, watts) in chassis.items():
        path = f"{CHASSIS}/{name}"
        links = {"Links": {"ComputerSystems": [{}] * systems}}
        resources[path] = {"ChassisType": kind, "Power": {"@odata.id": f"{path}/Power"}, **links}
        resources[f"{path}/Power"] = {"PowerControl": [{"PowerConsumedWatts": watts}]}
    return resources


def test_several_machines_are_listed_and_never_added():
    blades = machine(box=("Enclosure", 2, 900), a=("Blade", 1, 400), b=("Blade", 1, None))
    assert f"{CHASSIS}/box/Power (900 W) and {CHASSIS}/a/Power (400 W)" in read(blades)
    assert read(blades, "a") == 400
    assert "several machines" in read(machine(twin=("RackMount", 2, 900)))
    assert "no reading" in read(machine(a=("RackMount", 1, 0), tray=("Zone", 1, 800)))


@pytest.mark.parametrize(
    ("sensor", "expected"),
    [
        ({"Reading": 1.5, "ReadingUnits": "kW"}, 1500),
        ({"Reading": 374, "ReadingUnits": "W", "PhysicalContext": "Chassis"}, 374),
        ({"Reading": 374, "ReadingUnits": "kW.h", "ReadingType": "EnergykWh"}, "no reading in"),
        ({"Reading": 374, "ReadingUnits": "V.A", "ReadingType": "Power"}, "no reading in"),
        ({"Reading": 374}, "no reading in"),
        ({"Reading": 99, "ReadingUnits": "W", "PhysicalContext": "CPU"}, "only a part"),
    ],
)
def test_a_sensor_must_give_the_machines_watts(sensor, expected):
    found = read({f"{CHASSIS}/1/Sensors/x": sensor}, "1/Sensors/x")
    assert expected in found if isinstance(expected, str) else found == expected
