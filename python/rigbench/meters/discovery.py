"""Finding the host's meters, and which of their parts add up to energy_j."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from rigbench.meters import sources
from rigbench.meters.base import GPU, NODE, Machine, Meter, NoMeter, reason_for
from rigbench.model.reading import because
from rigbench.model.reason import Reason

_PREFERRED = ("rapl", "gpu")  # So that a new source never changes a figure that these give.


@dataclass
class Found:
    meters: list[Meter] = field(default_factory=list)
    missing: dict[str, Reason] = field(default_factory=dict)  # By part.
    failed: dict[str, Reason] = field(default_factory=dict)  # By meter_SOURCE: its code raised.


def discover(machine: Machine) -> Found:
    """Each part is measured by the first source that can read all of it."""
    names = (module.name for module in pkgutil.iter_modules(sources.__path__))
    found = Found()
    for name in dict.fromkeys([*_PREFERRED, *sorted(n for n in names if not n.startswith("_"))]):
        try:
            source = importlib.import_module(f"{sources.__name__}.{name}")
            meters, missing = _checked(source.discover(machine), {m.part for m in found.meters})
        except Exception as error:
            why = because(f"the search for {name} meters failed", reason_for(error))
            found.failed[f"meter_{name}"] = why
            continue
        found.meters += meters
        found.missing.update(missing)
        for meter in meters:
            found.missing.pop(meter.part, None)
    return found


def _checked(
    offered: Iterable[Meter | NoMeter], measured: set[str]
) -> tuple[list[Meter], dict[str, Reason]]:
    meters: list[Meter] = []
    missing: dict[str, Reason] = {}
    for each in (each for each in offered if each.part not in measured):
        if isinstance(each, NoMeter):
            missing.setdefault(each.part, each.reason)
        elif not (each.id and each.most_watts > 0 and each.refresh_s > 0):
            raise ValueError("a meter needs an id, and most_watts and refresh_s above 0")
        # An unreadable GPU matters only to the trials that use it.
        elif each.part != GPU and not each.is_device_only and (why := each.check()):
            missing.setdefault(each.part, why)
        else:
            meters.append(each)
    return [meter for meter in meters if meter.part not in missing], missing


def summed_parts(covers: Mapping[str, Sequence[str]]) -> list[str]:
    """Of the readable parts and what each covers: the widest, such that no two overlap."""
    counted: set[str] = set()
    chosen = []
    for part in sorted(covers, key=lambda part: -len(covers[part])):
        if part != NODE and counted.isdisjoint(extent := {part, *covers[part]}):
            counted |= extent
            chosen.append(part)
    return [part for part in covers if part in chosen]
