"""`rigbench_meters`, as the controller reads and checks it."""

import pytest

from rigbench.controller import meters
from rigbench.errors import InputError

LOGIN = {"user": "me", "password": "hunter2"}
IPMI = {"type": "ipmi", "host": "bmc", **LOGIN}
REDFISH = {"type": "redfish", "url": "https://bmc", **LOGIN}
POWER = "/redfish/v1/Chassis/1/Power"


def read(given, **variables):
    return meters.named({"rigbench_meters": given, **variables}, "gpu1")


@pytest.mark.parametrize("given", [None, [], "", {}, "[]", False])
def test_it_may_be_empty(given):
    assert read(given) == meters.named({}, "gpu1") == []


@pytest.mark.parametrize(
    ("base", "given", "expected"),
    [
        (IPMI, {"type": " IPMI"}, {}),
        (IPMI, {"host": "bmc:6230"}, {"port": 6230}),
        (IPMI, {"port": "6230"}, {"port": 6230}),
        (IPMI, {"host": "[fd00::7]:6230"}, {"host": "fd00::7", "port": 6230}),
        (IPMI, {"host": "fd00::7"}, {"host": "fd00::7"}),
        (IPMI, {"password": 123456}, {"password": "123456"}),
        (IPMI, {"password": " a b \r\n"}, {"password": " a b "}),
        (IPMI, {"refresh": "0,5", "averaging": "1m"}, {"refresh_s": 0.5, "averaging_s": 60}),
        (REDFISH, {"url": "bmc"}, {}),
        (REDFISH, {"url": "HTTPS://bmc/redfish/v1/"}, {}),
        (REDFISH, {"url": f"https://bmc{POWER}"}, {"resource": POWER}),
        (REDFISH, {"resource": f"{POWER}/"}, {"resource": POWER}),
        (REDFISH, {"resource": "Chassis/1/Power"}, {"resource": POWER}),
        (
            REDFISH,
            {"resource": "1/Power#/PowerControl/0"},
            {"resource": f"{POWER}#/PowerControl/0"},
        ),
        (REDFISH, {"validate_certs": "No"}, {"validate_certs": False}),
        ({"type": "command"}, {"command": "a\r\nb\r\n"}, {"command": "a\nb"}),
    ],
)
def test_an_entry_in_any_usual_form_is_read(base, given, expected):
    assert read([base | given]) == read(base | given) == [base | expected]


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("hunter2", "expected a map"),
        ({"type": "hunter2"}, "`type` must be one of ipmi, redfish and command"),
        (IPMI | {"pasword": "hunter2"}, "ipmi has no `pasword`; did you mean `password`?"),
        (IPMI | {"password:hunter2": None}, "key number 5 is unknown"),
        (IPMI | {"hunter2": None}, "key number 5 is unknown"),
        (IPMI | {"password": ["hunter2"]}, "put it in quotes"),
        (IPMI | {"password": 1.10}, "put it in quotes"),
        (IPMI | {"password": ""}, "`password`: it is empty"),
        (IPMI | {"password": "hunter2" * 3}, "20 bytes at most"),
        (IPMI | {"host": "me:hunter2@bmc"}, "expected a name or an address"),
        (IPMI | {"host": "-f"}, "expected a name or an address"),
        (IPMI | {"host": "bmc:1", "port": 2}, "another port"),
        (IPMI | {"refresh": "soon"}, "`refresh`: expected seconds"),
        ({"type": "ipmi", **LOGIN}, "in-band takes no"),
        ({"type": "ipmi", "host": "bmc"}, "give `user` and `password`"),
        ({"type": "redfish", "url": "bmc", "password": "hunter2"}, "both `user` and `password`"),
        ({"type": "redfish", **LOGIN}, "redfish needs `url`"),
        (REDFISH | {"url": "https://me:hunter2@bmc"}, "not in the URL"),
        (REDFISH | {"url": "https://bmc:hunter2"}, "expected the BMC's address"),
        (REDFISH | {"url": "https://bmc/?key=hunter2"}, "expected the BMC's address"),
        (REDFISH | {"url": "ftp://bmc"}, "expected the BMC's address"),
        (REDFISH | {"resource": "https://other/x"}, "expected a path"),
        (REDFISH | {"ca_file": "ca.pem"}, "absolute path"),
        (REDFISH | {"ca_file": "/ca.pem", "validate_certs": False}, "no effect"),
        ({"type": "command"}, "command needs `command`"),
    ],
)
def test_a_mistake_is_named_and_no_password_is(given, said):
    with pytest.raises(InputError) as refusal:
        read([{"type": "ipmi"}, given])
    assert str(refusal.value).startswith("rigbench_meters of gpu1, entry 2: ")
    assert said in str(refusal.value)
    assert "hunter2" not in str(refusal.value)


def test_under_slurm_only_each_nodes_own_meter_is_allowed():
    over_usb = REDFISH | {"url": "https://169.254.0.17"}
    own = [{"type": "ipmi"}, {"type": "command", "command": "x"}, over_usb]
    assert read(own, rigbench_slurm=True) == own
    for fixed in (IPMI, REDFISH):
        with pytest.raises(InputError, match="varying nodes"):
            read([fixed], rigbench_slurm=True)


def check(members=(), **entries):
    hosts = {host: {"rigbench_meters": given} for host, given in entries.items()}
    plans = {host: {"cases": [{"members": members}]} for host in hosts}
    return meters.check(hosts, plans, with_secrets=True)


def test_a_shared_bmc_is_refused_in_a_job_and_warned_of_otherwise():
    with pytest.raises(InputError, match=r"a and b name the same BMC.*twice"):
        check(["a", "b"], a=IPMI, b=REDFISH | {"url": "BMC:443"})
    [note] = check(["a", "c"], a=IPMI, b=IPMI, c=IPMI | {"host": "other"})
    assert note.startswith("a and b name the same BMC")
    assert not check(["a", "b"], a={"type": "ipmi"}, b={"type": "ipmi"})
    assert not check(["a", "b"], a=REDFISH | {"resource": "1"}, b=REDFISH | {"resource": "2"})


def test_further_entries_are_said_not_to_be_added():
    [note] = check(a=[IPMI, REDFISH], b=[{"type": "ipmi"}])
    assert note.startswith("On a, the first") and "not added" in note
