"""The recipes of docs/node-power.md, with a real snmpd and a web server for the devices."""

import socket
import subprocess

import pytest
import yaml

from rigbench.controller.meters import named
from rigbench.linux import programs
from rigbench.paths import project_root
from tests.support.docs import blocks
from tests.support.named_meters import why
from tests.support.redfish import PASSWORD, RedfishBmc
from tests.support.waiting import wait_until

RECIPES = blocks(project_root() / "docs/node-power.md", "yaml")
OUTLETS = {
    "318.1.1.26.9.4.3.1.7.3": "integer 210",
    "318.1.1.26.9.4.3.1.7.4": "integer -1",
    "13742.6.5.4.3.1.4.1.3.5": "uinteger 220",
    "13742.6.5.4.3.1.4.1.3.6": "uinteger 260",
    "534.6.6.7.6.5.1.3.0.3": "integer 230",
}


def recipe(title, replacements):
    [text] = (each for each in RECIPES if each.startswith(f"# {title}"))
    for old, new in replacements.items():
        text = text.replace(old, new)
    [entry] = named({"rigbench_meters": yaml.safe_load(text)}, "host")
    return entry


def needs(*names):
    if lacking := [name for name in names if not programs.find(name)]:
        pytest.skip(f"needs {lacking[0]}")


@pytest.fixture
def pdu(tmp_path, monkeypatch):
    needs("snmpd", "snmpget")
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    lines = [f"agentaddress udp:{address}", "rocommunity s3cret 127.0.0.1"]
    lines += [f"override .1.3.6.1.4.1.{oid} {value}" for oid, value in OUTLETS.items()]
    (tmp_path / "pdu.conf").write_text("\n".join(lines))
    (tmp_path / ".snmp").mkdir()
    (tmp_path / ".snmp/snmp.conf").write_text("defCommunity s3cret")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SNMP_PERSISTENT_DIR", str(tmp_path))
    log = tmp_path / "log"
    options = ["-f", "-C", "-c", tmp_path / "pdu.conf", "-m", "", "-I", "override,vacm_conf"]
    with subprocess.Popen([programs.find("snmpd"), *options, "-Lf", log]) as daemon:
        try:
            wait_until(lambda: log.exists() and "NET-SNMP version" in log.read_text(), "it listens")
            yield {"pdu-a": address, "pdu-b": address}
        finally:
            daemon.kill()


def test_pdus(pdu, meter):
    for title, watts in {"APC": 210, "Raritan": 220, "Eaton": 230, "Two supplies": 420}.items():
        assert meter(recipe(title, pdu)).read_watts() == watts
    assert "No Such" in why(meter(recipe("APC", {**pdu, ".7.3": ".7.9"}))).text
    for outlet in (4, 9):  # One without a reading, and one that is not there.
        other = {"pdu-b $outlet": f"pdu-b ${{outlet%3}}{outlet}", **pdu}
        assert "exited with" in why(meter(recipe("Two supplies", other))).text


def test_plugs_and_prometheus(meter, monkeypatch):
    needs("curl", "jq")
    monkeypatch.setenv("no_proxy", "*")
    replies = {
        "/rpc/Shelly.GetStatus": {"switch:0": {"apower": 61.5, "aenergy": {"total": 9.1}}},
        "/status": {"meters": [{"power": 62.25, "total": 700}]},
        "/cm?cmnd=Status%208": {"StatusSNS": {"ENERGY": {"Power": 63, "ApparentPower": 70}}},
    }
    with RedfishBmc(resources=replies, password=None, tls=False) as server:
        places = {"http://plug": server.url, "http://prometheus:9090": server.url}
        assert meter(recipe("Shelly, from", places)).read_watts() == 61.5
        assert meter(recipe("Tasmota", places)).read_watts() == 63
        prometheus = meter(recipe("Prometheus", places))
        assert "404" in why(prometheus).text
        series = {"metric": {}, "value": [1700000000.5, "64.5"]}
        replies[server.requests[-1]] = {"status": "success", "data": {"result": [series]}}
        assert prometheus.read_watts() == 64.5
        server.password = PASSWORD
        assert meter(recipe("Shelly, first", places), password=PASSWORD).read_watts() == 62.25
