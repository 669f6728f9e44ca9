"""Which hardware an energy covers, in words. Two energies compare only if these are equal."""

from __future__ import annotations

from functools import lru_cache

from rigbench.model.metrics import MODULE, NODE, part_label
from rigbench.model.records import Device, Measurement
from rigbench.text import listed

Coverage = dict[str, str]  # By part, of those that have a meter.
_Meter = tuple[str, str, tuple[str, ...]]  # Its part, its source, and the parts that it includes.


def counted_devices(measurement: Measurement, part: str) -> list[Device]:
    """Those that add up to the part's energy, without any that is only a cross-check."""
    return [d for d in measurement["devices"] if d["kind"] == part and not d.get("device_only")]


def coverage_of(measurement: Measurement) -> Coverage:
    """The result is shared between trials, so do not change it."""
    counted = (d for d in measurement["devices"] if not d.get("device_only"))
    meters = {(d["kind"], d.get("source") or "", tuple(d.get("covers") or ())) for d in counted}
    return _coverage(frozenset(meters), tuple(measurement["energy_parts"]))


@lru_cache(maxsize=256)
def _coverage(meters: frozenset[_Meter], summed: tuple[str, ...]) -> Coverage:
    includes: dict[str, set[str]] = {part: set() for part in summed}
    for part, _, covers in sorted(meters):
        includes.setdefault(part, set()).update(other for other in covers if other != part)
    found = {}
    if includes.pop(NODE, None) is not None:
        # A BMC, a plug and a board's sensor read on different sides of the power supply.
        sources = listed(sorted({source for part, source, _ in meters if part == NODE and source}))
        found[NODE] = f"node by {sources}" if sources else NODE
    for part, others in includes.items():
        found[part] = part_label(part)
        if others:
            word = "of" if part == MODULE else "with"
            found[part] += f" {word} {listed(map(part_label, sorted(others)))}"
        # A module's GPU lacks the regulators that a board's reading includes.
        if part in includes.get(MODULE, ()):
            found[part] += " in a module"
    return found
