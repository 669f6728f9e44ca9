"""Reads a host's `rigbench_meters`. No message quotes a text that may be or hold a password."""

from __future__ import annotations

import contextlib
import ipaddress
import json
import re
from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches
from itertools import combinations
from typing import Any, cast
from urllib.parse import urlsplit

from rigbench.controller import groups, slurm
from rigbench.errors import InputError
from rigbench.model.meters import VARIABLE, NamedMeter
from rigbench.model.plan import Plan
from rigbench.spec import units
from rigbench.text import listed

_KEYS = {
    "ipmi": ("host", "port", "user", "password"),
    "redfish": ("url", "user", "password", "resource", "validate_certs", "ca_file"),
    "command": ("command", "password"),
}
_OF_ALL = ("type", "refresh", "averaging")
_ROOT = "/redfish/v1"
_HOST_NAME = r"\w[\w-]{0,62}(\.[\w-]{1,63})*\.?"
_IPMI_BYTES = {"user": 16, "password": 20}
_USUAL_PORTS = (None, 80, 443, 623)
_UNDEFINED = re.compile(r"'\w+' is undefined|has no attribute '\w+'")


class Unreadable(InputError):
    """A template or an encrypted value in it cannot be resolved."""


def named(variables: Mapping[str, Any], host: str) -> list[NamedMeter]:
    meters = []
    for place, given in enumerate(_entries(variables, host), start=1):
        try:
            meters.append(meter := _meter(given))
            if _bmc(meter) and slurm.settings(variables, host):
                raise ValueError(
                    f"it names one BMC, but {host}'s Slurm jobs run on varying nodes; use "
                    "{type: ipmi} without `host`, or a command that reads $SLURMD_NODENAME"
                )
        except ValueError as error:
            raise InputError(f"{VARIABLE} of {host}, entry {place}: {error}") from None
    return meters


def check(
    hosts: Mapping[str, Mapping[str, Any]], plans: Mapping[str, Plan], *, with_secrets: bool
) -> list[str]:
    """Refuses what is wrong, and returns the warnings."""
    notes, with_more, by_bmc = [], [], dict[object, list[str]]()
    for host in plans:
        try:
            meters = named(hosts[host], host)
        except Unreadable as error:
            if with_secrets:
                raise
            notes.append(f"Not checked: {error}")
            continue
        with_more += [host] if meters[1:] else []
        if meters and (bmc := _bmc(meters[0])):
            by_bmc.setdefault((*bmc, _chassis(meters[0])), []).append(host)
    jobs = groups.memberships(plans)
    for sharing in (each for each in by_bmc.values() if each[1:]):
        same = f"{listed(sharing)} name the same BMC in {VARIABLE}"
        if any(set(pair) <= set(job) for job in jobs for pair in combinations(sharing, 2)):
            raise InputError(f"{same}, so a job would count its energy twice; give each its own")
        notes.append(f"{same}, so node_energy_j is right only if they are one machine.")
    if with_more:
        notes.append(
            f"On {listed(with_more)}, the first of {VARIABLE} gives node_energy_j. The others are "
            "cross-checks, and are not added to it; to sum outlets, use one command."
        )
    return notes


def _entries(variables: Mapping[str, Any], host: str) -> list[Any]:
    try:
        given = _plain(variables[VARIABLE]) if VARIABLE in variables else None
    except Exception as error:  # Ansible's own message may quote the inventory.
        if undefined := _UNDEFINED.search(str(error)):
            why = f"{undefined[0]}; define it in the inventory, its vault, or with -e"
        elif re.search("vault|decrypt", f"{type(error).__name__} {error}", re.IGNORECASE):
            why = "a value cannot be decrypted; give its password, as with --ask-vault-pass"
        else:
            why = "a template in it fails; mark a text that has {{ or {% of its own as !unsafe"
        raise Unreadable(f"{VARIABLE} of {host}: {why}") from None
    if isinstance(given, str) and given.strip():  # As from -e NAME=VALUE.
        with contextlib.suppress(ValueError):
            given = json.loads(given)
    given = [given] if isinstance(given, dict) and given else given or []
    if not isinstance(given, list):
        raise InputError(f"{VARIABLE} of {host} must be a list, such as [{{type: ipmi}}]")
    return given


def _plain(value: Any) -> Any:
    """Ansible resolves a template or decrypts a text only when it is read."""
    if isinstance(value, Mapping):
        return {str(key): _plain(value[key]) for key in value}
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, (int, float)) else "".join(str(value))


def _meter(given: object) -> NamedMeter:
    if not isinstance(given, dict):
        raise ValueError("expected a map, such as {type: ipmi}")
    given = {key.strip().lower(): value for key, value in given.items()}
    kind = str(given.get("type")).strip().lower()
    if kind not in _KEYS:
        raise ValueError(f"`type` must be one of {listed(_KEYS)}")
    known = (*_OF_ALL, *_KEYS[kind])
    for place, key in enumerate(given, start=1):
        # In {password: a,b} and {password:a}, YAML makes a key of the password, with no value.
        if key not in known and (given[key] is None or not key.isidentifier()):
            raise ValueError(f"its key number {place} is unknown; quote a text that has a comma")
        if key not in known:
            near = get_close_matches(key, known, 1)
            hint = f"did you mean `{near[0]}`?" if near else f"it takes {listed(known, 9)}"
            raise ValueError(f"{kind} has no `{key}`; {hint}")
    meter: dict[str, Any] = {"type": kind}
    for key in (key for key in given if key != "type"):
        try:
            meter |= _read(key, given[key])
        except ValueError as error:
            raise ValueError(f"`{key}`: {error}") from None
    if "port" in given:
        port = _read("port", given["port"])["port"]
        if "host" in given and _read("host", given["host"]).get("port", port) != port:
            raise ValueError("`host` has another port than `port`; give one of them")
    if "resource" in given:  # It wins over a path in the URL.
        meter |= _read("resource", given["resource"])
    if fault := next(_faults(meter), None):
        raise ValueError(fault)
    return cast(NamedMeter, meter)


def _read(key: str, value: object) -> dict[str, Any]:
    """The keys of a NamedMeter that one of the inventory's gives."""
    if value is None or not str(value).strip():
        raise ValueError("it is empty; give it a value, or leave it out")
    if isinstance(value, (list, dict)) or "\0" in str(value):
        raise ValueError("expected text; put it in quotes")
    if key in ("user", "password", "command") and isinstance(value, (bool, float)):
        raise ValueError("YAML read it as a number or a switch; put it in quotes")
    text = str(value).strip()
    readers: dict[str, Callable[[], dict[str, Any]]] = {
        "host": lambda: _address(text),
        "port": lambda: {key: units.whole(text, 1, 65535)},
        "url": lambda: _url(text),
        "resource": lambda: {key: _resource(text)},
        # `echo PASSWORD | ansible-vault encrypt_string` adds a line end.
        "password": lambda: {key: str(value).rstrip("\r\n")},
        "command": lambda: {key: text.replace("\r\n", "\n")},
        "validate_certs": lambda: {key: units.boolean(text)},
        "refresh": lambda: {"refresh_s": units.positive_seconds(text)},
        "averaging": lambda: {"averaging_s": units.seconds(text)},
    }
    return readers[key]() if key in readers else {key: text}


def _faults(meter: dict[str, Any]) -> Iterator[str]:
    kind = meter["type"]
    if kind != "ipmi" and _KEYS[kind][0] not in meter:
        yield f"{kind} needs `{_KEYS[kind][0]}`"
    if kind == "ipmi" and "host" not in meter and meter.keys() & _KEYS[kind]:
        yield "give the BMC's address as `host`; in-band takes no `user`, `password` or `port`"
    if kind != "command" and ("user" in meter) != ("password" in meter):
        yield "give both `user` and `password`"
    if "host" in meter and "user" not in meter:
        yield "with `host`, give `user` and `password`"
    for key, most in _IPMI_BYTES.items() if kind == "ipmi" else ():
        if len(meter.get(key, "").encode()) > most:
            yield f"IPMI allows a `{key}` of {most} bytes at most"
    if "ca_file" in meter and not meter.get("validate_certs", True):
        yield "`ca_file` has no effect with `validate_certs: false`; remove one"
    if not meter.get("ca_file", "/").startswith("/"):
        yield "`ca_file` must be an absolute path on the host"


def _address(text: str) -> dict[str, Any]:
    if _ip(text):
        return {"host": text}
    found = re.fullmatch(rf"(?:\[([^]]+)\]|({_HOST_NAME}))(?::(?P<port>\d{{1,5}}))?", text)
    if not found or (found[1] and not _ip(found[1])):
        raise ValueError("expected a name or an address, such as bmc1 or 10.0.0.7:623")
    port = {"port": units.whole(found["port"], 1, 65535)} if found["port"] else {}
    return {"host": found[1] or found[2], **port}


def _url(text: str) -> dict[str, Any]:
    if "@" in text:
        raise ValueError("give the login as `user` and `password`, not in the URL")
    try:
        url = urlsplit(text if "://" in text else f"https://{text}")
        is_sound = url.scheme in ("http", "https") and _address(url.netloc) and url.port != 0
    except ValueError:
        is_sound = False
    path = url.path.rstrip("/") if is_sound else ""
    if not is_sound or url.query or not (_ROOT.startswith(path) or path.startswith(f"{_ROOT}/")):
        raise ValueError("expected the BMC's address, such as https://bmc1")
    resource = {"resource": _resource(f"{path}#{url.fragment}")} if path[len(_ROOT) :] else {}
    return {"url": f"{url.scheme}://{url.netloc}", **resource}


def _resource(text: str) -> str:
    path, _, pointer = text.partition("#")
    path = path.strip("/")
    if not path or "://" in path or not text.isprintable():
        raise ValueError(f"expected a path, such as {_ROOT}/Chassis/1/Power")
    if not path.lower().startswith("redfish/"):
        is_below_root = path.startswith(("Chassis/", "Systems/", "PowerEquipment/"))
        path = f"{_ROOT}/{path}" if is_below_root else f"{_ROOT}/Chassis/{path}"
    return f"/{path.lstrip('/')}" + (pointer and f"#{pointer}")


def _ip(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(text)
    return None


def _bmc(meter: NamedMeter) -> tuple[str, int | None] | None:
    """None if it is each host's own: in-band, or at a link-local address, as BMCs offer by USB."""
    url = urlsplit(meter.get("url", ""))
    name, port = meter.get("host", url.hostname), meter.get("port", url.port)
    if not name or ((ip := _ip(name)) and ip.is_link_local):
        return None
    return name.lower().rstrip("."), None if port in _USUAL_PORTS else port


def _chassis(meter: NamedMeter) -> str:
    """One BMC may serve several blades."""
    return "".join(re.findall("/Chassis/([^/#]+)", meter.get("resource", "")))
