"""A real ipmitool against a simulated BMC, and a stand-in for it in-band."""

import json
import subprocess
import sys
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rigbench.meters.sources.named import ipmi
from rigbench.model.reason import Unavailable
from tests.support.bmc import PASSWORD, IpmiBmc
from tests.support.named_meters import children_named, command_lines, why
from tests.support.programs import program  # noqa: F401
from tests.support.waiting import is_alive, wait_until

IN_BAND = {"type": "ipmi"}


@pytest.fixture(scope="module")
def running():
    with IpmiBmc() as bmc:
        yield bmc


@pytest.fixture
def bmc(running, ipmitool):
    running.watts, running.code, running.logins, running.readings = 300, 0, 0, 0
    return running


def test_one_session_gives_every_reading_and_logs_out(bmc, meter):
    reading, logouts = meter(bmc.entry), bmc.logouts
    for bmc.watts in (300, 257, 14_300):
        assert reading.read_watts() == bmc.watts
    [session] = children_named("ipmitool")
    assert not any(PASSWORD in line for line in command_lines())
    assert bmc.logins == 1
    assert reading.child_cpu_s() > 0
    reading.close()
    wait_until(lambda: not is_alive(session.pid) and bmc.logouts > logouts, "it has logged out")
    assert why(reading).code == "cancelled"


def test_a_wrong_password_is_tried_once(bmc, meter, no_pauses):
    reading = meter(bmc.entry, password="not-the-one")
    reasons = {why(reading) for _ in range(5)}
    assert [reason.code for reason in reasons] == ["no_permission"]
    assert "check `user` and `password`" in str(reasons)
    assert bmc.logins == 1


def test_a_busy_bmc_is_asked_again_and_one_without_dcmi_is_not(bmc, meter, no_pauses):
    reading, bmc.code = meter(bmc.entry), 0xC0
    assert "c0: Node busy" in why(reading).text
    bmc.code = 0
    assert reading.read_watts() == 300
    bmc.code = 0xC1
    assert why(reading).code == why(reading).code == "unsupported"
    assert (bmc.logins, bmc.readings) == (1, 3)


@pytest.mark.parametrize("watts", [0, 0xFFFF])
def test_a_bmc_without_a_sensor_gives_no_reading(bmc, meter, watts):
    bmc.watts = watts
    assert meter(bmc.entry).first_reading(60).code == "impossible_reading"


@pytest.mark.parametrize(("suites", "privilege"), [([3], 4), ([17], 2)])
def test_the_cipher_suite_and_the_privilege_are_found(ipmitool, meter, suites, privilege):
    with IpmiBmc(412, suites=suites, least_privilege=privilege) as bmc:
        assert meter(bmc.entry).read_watts() == 412


def test_a_bmc_with_neither_cipher_suite_is_refused(ipmitool, meter):
    with IpmiBmc(suites=[]) as bmc:
        assert "no matching cipher suite" in why(meter(bmc.entry)).text
        assert bmc.logins == 0


@pytest.mark.slow
def test_readings_go_on_after_a_bmc_was_silent_and_reset(ipmitool, meter, monkeypatch, no_pauses):
    monkeypatch.setattr(ipmi, "REPLY_S", 1)
    with IpmiBmc() as bmc:
        reading = meter(bmc.entry)
        assert reading.read_watts() == 300
        bmc.fall_silent()
        assert why(reading).text == "the BMC did not answer"
        assert "IPMI over LAN" in why(reading).text
        bmc.reset()
        assert reading.read_watts() == 300


def test_closing_ends_a_login_that_hangs(meter, program):  # noqa: F811
    program("ipmitool", "exec sleep 1000")
    reading, reasons = meter(IN_BAND), []
    (asking := threading.Thread(target=lambda: reasons.append(why(reading)))).start()
    [hung] = wait_until(lambda: children_named("sleep"))
    reading.close()
    asking.join(10)
    assert reasons
    wait_until(lambda: not is_alive(hung.pid), "it has ended")


def test_ipmitool_ends_when_we_are_killed(bmc):
    """Left alone, it would spin at the end of its input."""
    source = (
        "import json; from rigbench.meters.sources.named import ipmi\n"
        "meter = ipmi.create(json.loads(input()), 1)\n"
        "print(meter.read_watts(), flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as agent:
        print(json.dumps(bmc.entry), file=agent.stdin, flush=True)
        assert agent.stdout.readline() == "300.0\n"
        left = [*children_named("ipmitool", agent.pid), *children_named("sh", agent.pid)]
        agent.kill()
    assert len(left) > 1
    wait_until(lambda: not any(is_alive(each.pid) for each in left), "they have ended", 20)


def test_in_band_needs_no_login(meter, program):  # noqa: F811
    reply = r" dc 3f 01 00 00 00 00 00 00 00 00 00 00 00 00 00\n 00 00\n"  # "Deactivated".
    program("ipmitool", f"while printf 'ipmitool> '; read -r _; do printf '{reply}'; done")
    reading = meter(IN_BAND)
    assert reading.read_watts() == reading.read_watts() == 319
    assert program.calls() == ["ipmitool -I open shell"]


def test_in_band_says_what_is_lacking(meter, program, monkeypatch, tmp_path):  # noqa: F811
    monkeypatch.setattr(ipmi, "DEVICES", [str(tmp_path / "ipmi0")])
    assert why(meter(IN_BAND)).code == "not_installed"
    said = "Could not open device at /dev/ipmi0 or /dev/ipmi/0: No such file or directory"
    program("ipmitool", f"echo {said} >&2; exit 1")
    assert "modprobe" in why(meter(IN_BAND)).fix
    (tmp_path / "ipmi0").touch()
    assert why(meter(IN_BAND)).code == "no_permission"


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.binary(min_size=1, max_size=20), st.booleans())
def test_only_a_whole_dcmi_reply_gives_watts(data, as_dcmi):
    data = b"\xdc" + data.ljust(17, b"\0") if as_dcmi else data
    lines = (" " + data[at : at + 16].hex(" ") for at in range(0, len(data), 16))
    output = "\n".join(["raw 0x2c 0x02 0xdc 0x01 0x00 0x00", *lines, "ipmitool> "]).encode()
    if data[0] == 0xDC and len(data) >= 18:
        assert ipmi.watts_in(output) == data[1] + 256 * data[2]
    else:
        with pytest.raises(Unavailable):
            ipmi.watts_in(output)
