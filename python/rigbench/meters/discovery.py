"""Finding the host's meters, and which of their parts add up to energy_j."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rigbench.meters import sources
from rigbench.meters.base import GPU, Machine, Meter, NoMeter, reason_for
from rigbench.model.metrics import NODE
from rigbench.model.reading import because
from rigbench.model.reason import Reason

_NAMED = "named"  # The source of the inventory's meters.
# In this order, and before the rest, so that a new source never changes a figure that these give.
_PREFERRED = ("rapl", "gpu", _NAMED, "grace", "cray")


@dataclass
class Found:
    meters: list[Meter] = field(default_factory=list)
    missing: dict[str, Reason] = field(default_factory=dict)  # By part.
    failed: dict[str, Reason] = field(default_factory=dict)  # By meter_SOURCE: its code raised.


def discover(machine: Machine) -> Found:
    """Each part is measured by the first source that can read all of it."""
    names = {module.name for module in pkgutil.iter_modules(sources.__path__)}
    found = Found()
    settled: set[str] = set()
    for name in [*filter(names.__contains__, _PREFERRED), *sorted(names.difference(_PREFERRED))]:
        if name.startswith("_") or (name == _NAMED and not machine.named):
            continue
        try:
            source = importlib.import_module(f"{sources.__name__}.{name}")
            meters, missing = _checked(source.discover(machine), settled)
        except Exception as error:
            why = because(f"the search for {name} meters failed", reason_for(error))
            found.failed[f"meter_{name}"] = why
            meters, missing = [], {NODE: why} if name == _NAMED else {}
        found.meters += meters
        found.missing.update(missing)
        for part in {meter.part for meter in meters if not meter.is_device_only}:
            found.missing.pop(part, None)
            settled.add(part)
        if name == _NAMED:  # Another meter would cover something else than the user asked for.
            settled.add(NODE)
    return found


def _checked(
    offered: Iterable[Meter | NoMeter], settled: set[str]
) -> tuple[list[Meter], dict[str, Reason]]:
    meters: list[Meter] = []
    missing: dict[str, Reason] = {}
    for each in (each for each in offered if each.part not in settled):
        if isinstance(each, NoMeter):
            missing.setdefault(each.part, each.reason)
        elif not (each.id and each.most_watts > 0 and each.refresh_s > 0):
            raise ValueError("a meter needs an id, and most_watts and refresh_s above 0")
        # An unreadable GPU matters only to the trials that use it.
        elif each.part != GPU and not each.is_device_only and (why := each.check()):
            missing.setdefault(each.part, why)
        else:
            meters.append(each)
    return [m for m in meters if m.is_device_only or m.part not in missing], missing


def summed_parts(covers: Mapping[str, Sequence[str]]) -> list[str]:
    """Of the readable parts and what each covers: the widest, such that no two overlap."""
    extents = {part: _extent(part, covers) for part in covers if part != NODE}
    counted: set[str] = set()
    chosen = []
    for part in sorted(extents, key=lambda part: -len(extents[part])):
        if counted.isdisjoint(extents[part]):
            counted |= extents[part]
            chosen.append(part)
    return [part for part in covers if part in chosen]


def _extent(part: str, covers: Mapping[str, Sequence[str]]) -> set[str]:
    """A part, what it covers, and what those cover, as a module has the memory of its CPU."""
    extent, added = set[str](), {part}
    while added:
        extent |= added
        added = {inner for outer in added for inner in covers.get(outer, ())} - extent
    return extent
