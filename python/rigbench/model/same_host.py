"""When two sets of facts describe the same host, and its record over a resumed run."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping
from typing import Any

_GROUPS = ("hardware", "software", "settings", "energy_parts")
# They name a machine or a slot, or vary by themselves; none explains a result.
_IGNORED = {"hostname", "uuid", "index", "memory_bytes", "gpus"}
_MEMORY_TOLERANCE = 0.01  # What the kernel and the firmware reserve varies from boot to boot.

Description = dict[str, dict[str, Any]]  # By group, the facts that can explain a result.


def hardware_class(host: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Equal for hosts that should perform alike; None if too little is known."""
    hardware = host["hardware"]
    if not hardware.get("cpu_model"):
        return None
    # Threads are left out: SMT is a setting, and one that makes stragglers.
    cpu = [repr(hardware.get(key)) for key in ("cpu_model", "cpu_sockets", "cpu_cores", "machine")]
    return (*cpu, *sorted(str(gpu.get("name")) for gpu in _gpus(host)))


def describe_pair(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> tuple[Description, Description]:
    """Two descriptions, which are equal unless a difference between the hosts matters."""
    old_gpus, new_gpus = _gpus(before), _gpus(after)
    places = {gpu.get("uuid"): place for place, gpu in enumerate(old_gpus)}
    if any(gpu.get("uuid") in places for gpu in new_gpus):  # One machine, perhaps renumbered.
        new_gpus = sorted(new_gpus, key=lambda gpu: places.get(gpu.get("uuid"), len(places)))
    old, new = _describe(before, old_gpus), _describe(after, new_gpus)
    sizes = [facts["hardware"].get("memory_bytes") or 0 for facts in (before, after)]
    if not math.isclose(*sizes, rel_tol=_MEMORY_TOLERANCE):
        for each, size in zip((old, new), sizes):
            each["hardware"]["memory"] = f"{size / 2**30:.4g} GiB" if size else None
    # Docker has no version while its engine is down, as just after a boot.
    if not (old["software"].get("docker") and new["software"].get("docker")):
        old["software"].pop("docker", None)
        new["software"].pop("docker", None)
    return old, new


def describe_resume(
    earlier: Mapping[str, Any], now: Mapping[str, Any]
) -> tuple[Description, Description]:
    """One host, before and after a resume. `earlier` holds only the groups that differed."""
    before = {**now, **earlier}
    old, new = describe_pair(before, now)
    # Two hosts never share a GPU, but one host's replaced GPU is a change.
    had, has = ({str(gpu.get("uuid")) for gpu in _gpus(facts)} for facts in (before, now))
    old["hardware"]["board"] = sorted(had - has) or None
    new["hardware"]["board"] = sorted(has - had) or None
    return old, new


def has_changed(host: Mapping[str, Any]) -> bool:
    return any(_differs(earlier, host) for earlier in host.get("earlier", []))


def merge_host(old: dict[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """host.json after a resume. A host that changed keeps its earlier facts, and no idle power."""
    if old is None:
        return new
    if "nodes" in new and operator.eq(*describe_pair(old, new)):
        # Slurm has chosen another node of the same kind, which is no change.
        new = {**new, **{key: old[key] for key in _GROUPS}}
    changed = {key: old[key] for key in _GROUPS if old[key] != new[key]}
    earlier = list(old.get("earlier", []))
    found = [changed] if _differs(changed, new) else []
    for each in (*new.get("earlier", []), *found, *_replaced_packages(old, new)):
        if each not in earlier:
            earlier.append(each)
    merged = {**new, "packages": {**old["packages"], **new["packages"]}}
    for key in ("packages_noted", "nodes", "slurm_jobs"):
        if both := {**old.get(key, {}), **new.get(key, {})}:
            merged[key] = both
    if earlier:
        merged["earlier"] = earlier
    return {**merged, "idle": None if has_changed(merged) else old["idle"] or new["idle"]}


def _replaced_packages(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """With the time of the change, since it matters only if trials from before it still count."""
    for name, noted in new.get("packages_noted", {}).items():
        before = {name: old["packages"].get(name, new["packages"][name])}
        is_known = any(each.get("packages") == before for each in new.get("earlier", []))
        if before[name] != new["packages"][name] and not is_known:
            yield {"packages": before, "until": noted}


def _differs(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    old, new = describe_resume(earlier, now)
    return old != new


def _describe(facts: Mapping[str, Any], gpus: list[dict[str, Any]]) -> Description:
    groups = {name: _relevant(facts[name]) for name in ("hardware", "software", "settings")}
    gpu_settings = facts["settings"].get("gpus", {})
    for place, gpu in enumerate(gpus):
        groups["hardware"][f"gpu{place}"] = _relevant(gpu)
        groups["settings"][f"gpu{place}"] = _relevant(gpu_settings.get(gpu.get("uuid"), {}))
    return {**groups, "": {"energy parts": ", ".join(facts["energy_parts"]) or None}}


def _relevant(facts: dict[str, Any]) -> dict[str, Any]:
    return {k: value for k, value in facts.items() if k not in _IGNORED and value is not None}


def _gpus(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    return list(facts["hardware"].get("gpus", ()))
