"""Which Redfish resource has the whole machine's power, and the watts in it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

from rigbench.meters.sources.named.redfish_client import Document, unreadable
from rigbench.model.reason import Reason, Unavailable
from rigbench.text import listed

CHASSIS = "/redfish/v1/Chassis"
_MOST_MEMBERS = 500
# By ChassisType. Chassis overlap, so they are never added up.
_MACHINES = ("RackMount", "StandAlone", "Blade", "Sled")
_MACHINES_WITH_A_SYSTEM = ("Shelf", "Enclosure", "Other")
_PARTS = ("Component", "Module", "Zone", "Card", "StorageEnclosure", "Expansion", "Sidecar")
_PART_NAME = re.compile("CPU|GPU|Processor|Memory|Accelerator|FPGA|Fan|Storage", re.IGNORECASE)
_POWER_RESOURCES = ("Power", "EnvironmentMetrics")
_MACHINE_SENSOR = "Sensors/PWR_SYSTEM"  # A DGX has its reading nowhere else.
_SCALES = {"W": 1, "Watts": 1, "kW": 1000, "mW": 0.001}
_CHOOSE = "name the whole machine's as `resource` in rigbench_meters"

Get = Callable[[str], "Document | None"]


def locate(get: Get, resource: str | None) -> str:
    """The resource to read. Raises Unavailable, which is `unsupported` if waiting cannot help."""
    if resource is None:
        return _of_chassis(get, *_only_machine(get))
    path = resource.partition("#")[0]
    if not (document := get(path)):
        raise _refusal(f"the BMC has no {path}; leave out `resource` to find or list its readings")
    if "ChassisType" in document:
        _refuse_part(path, document)
        return _of_chassis(get, path, document)
    if owner := re.match(rf"{CHASSIS}/[^/]+", path, re.IGNORECASE):
        chassis = get(owner[0]) or {}
        # A power distribution board is a Component, and its sensor may be the machine's.
        is_of_board = "Reading" in document and chassis.get("ChassisType") == "Component"
        if not is_of_board or _PART_NAME.search(owner[0]):
            _refuse_part(path, chassis)
    if not (_unit(document) in _SCALES or document.keys() & {"PowerControl", "PowerWatts"}):
        raise _refusal(f"{resource} has no reading in watts; {_CHOOSE}")
    if context := _PART_NAME.search(str(document.get("PhysicalContext"))):
        raise _refusal(f"{resource} measures only a part, the {context[0]}; {_CHOOSE}")
    if "#" in resource and "PowerControl" in document and not _control(document, resource):
        raise _refusal(f"{resource} is absent, or measures only a part; {_CHOOSE}")
    return resource


def watts_in(document: Document, resource: str) -> float | None:
    """None if it has no reading now."""
    if "PowerControl" in document:
        return _number(_control(document, resource).get("PowerConsumedWatts"))
    if "PowerWatts" in document:
        return _number(_map(document.get("PowerWatts")).get("Reading"))
    reading, scale = _number(document.get("Reading")), _SCALES.get(_unit(document))
    return reading * scale if reading is not None and scale else None


def _unit(sensor: Document) -> str:
    return str(sensor.get("ReadingUnits") or ("W" if sensor.get("ReadingType") == "Power" else ""))


def _control(power: Document, resource: str) -> Document:
    """Other entries are the CPUs' or the memory's share of the machine's."""
    entries = list(map(_map, _list(power["PowerControl"])))
    whole = {
        f"/PowerControl/{index}": entry
        for index, entry in enumerate(entries)
        if not _PART_NAME.search(str(entry.get("PhysicalContext") or entry.get("Name")))
    }
    path, _, pointer = resource.partition("#")
    if pointer := pointer.removesuffix("/PowerConsumedWatts"):
        return whole.get(pointer, {})
    with_reading = {key: entry for key, entry in whole.items() if "PowerConsumedWatts" in entry}
    if len(with_reading) > 1:
        found = listed(f"{path}#{key}" for key in with_reading)
        raise _refusal(f"there are several readings, {found}; {_CHOOSE}")
    return next(iter(with_reading.values()), {})


def _only_machine(get: Get) -> tuple[str, Document]:
    every = {path: chassis for path in _members(get, CHASSIS) if (chassis := get(path))}
    if not every:
        raise unreadable(f"the BMC lists no chassis in {CHASSIS}; check `url`")
    machines = {path: chassis for path, chassis in every.items() if _is_machine(chassis)}
    if len(machines) == 1 and _systems(*machines.values()) <= 1:
        return machines.popitem()
    found = [f"{path} ({watts:g} W)" for path, watts in _readings(get, machines or every)]
    if machines:
        why = "the BMC has several machines"
    else:
        why = "no chassis is the whole machine, and a tray's or a module's power is not the node's"
    raise _refusal(f"{why}; {_CHOOSE}. Its chassis have {listed(found) or 'no power reading'}")


def _is_machine(chassis: Document) -> bool:
    if chassis.get("ChassisType") in _MACHINES_WITH_A_SYSTEM:
        return bool(_systems(chassis) and chassis.keys() & {*_POWER_RESOURCES, "Sensors"})
    return chassis.get("ChassisType") in _MACHINES


def _systems(chassis: Document) -> int:
    return len(_list(_map(chassis.get("Links")).get("ComputerSystems")))


def _of_chassis(get: Get, path: str, chassis: Document) -> str:
    for resource, _ in _readings(get, {path: chassis}):
        return resource
    if get(sensor := f"{path}/{_MACHINE_SENSOR}"):
        return sensor
    sensors = _members(get, _link(chassis.get("Sensors"))) if "Sensors" in chassis else ()
    likely = [each for each in sensors if re.search("(power|pwr|watt)[^/]*$", each, re.IGNORECASE)]
    hint = f"if a sensor has it, {_CHOOSE}" + (f": see {listed(likely, 12)}" if likely else "")
    raise unreadable(f"{path} has no reading in {' or '.join(_POWER_RESOURCES)}; {hint}")


def _readings(get: Get, chassis: dict[str, Document]) -> Iterator[tuple[str, float]]:
    for each in chassis.values():
        for path in filter(None, (_link(each.get(name)) for name in _POWER_RESOURCES)):
            if watts := watts_in(get(path) or {}, path):
                yield path, watts


def _members(get: Get, path: str) -> list[str]:
    members: list[str] = []
    while path and (page := get(path)) and (more := _list(page.get("Members"))):
        members += map(_link, more)
        path = str(page.get("Members@odata.nextLink") or "")
        if len(members) > _MOST_MEMBERS:
            raise _refusal(f"the BMC has too many resources to search; {_CHOOSE}")
    return list(dict.fromkeys(filter(None, members)))


def _refuse_part(path: str, chassis: Document) -> None:
    if (kind := chassis.get("ChassisType")) in _PARTS:
        raise _refusal(f"{path} is of a {kind} chassis, a part of the machine only; {_CHOOSE}")


def _refusal(text: str) -> Unavailable:
    return Unavailable(Reason("unsupported", text))


def _link(value: object) -> str:
    path = _map(value).get("@odata.id")
    return path.rstrip("/") if isinstance(path, str) and path.startswith("/") else ""


def _map(value: object) -> Document:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _number(value: object) -> float | None:
    return float(value) if isinstance(value, (int, float)) and not isinstance(value, bool) else None
