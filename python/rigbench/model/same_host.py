"""What makes a host the same host, and its record across the sittings of a resumed run."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

_DESCRIPTION = ("hardware", "software", "settings", "energy_parts")
# They name a machine or a slot, or vary by themselves; none explains a result.
_IGNORED = {"hostname", "uuid", "index", "memory_bytes", "gpus"}
_SAME_MEMORY = 0.01  # What the kernel and the firmware keep varies from boot to boot.

Description = dict[str, dict[str, Any]]


def described(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[Description]:
    """Two hosts' facts by group, put so that they are equal unless something real differs."""
    old_gpus, new_gpus = (_gpus(facts) for facts in (before, after))
    places = {gpu.get("uuid"): place for place, gpu in enumerate(old_gpus)}
    if any(gpu.get("uuid") in places for gpu in new_gpus):  # One machine, perhaps renumbered.
        new_gpus = sorted(new_gpus, key=lambda gpu: places.get(gpu.get("uuid"), len(places)))
    old, new = _described(before, old_gpus), _described(after, new_gpus)
    sizes = [_group(facts, "hardware").get("memory_bytes") or 0 for facts in (before, after)]
    if not math.isclose(*sizes, rel_tol=_SAME_MEMORY):
        for each, size in zip((old, new), sizes):
            each["hardware"]["memory"] = f"{size / 2**30:.4g} GiB" if size else None
    # Docker has no version while its engine is down, as just after a boot.
    if not (old["software"].get("docker") and new["software"].get("docker")):
        old["software"].pop("docker", None)
        new["software"].pop("docker", None)
    return [old, new]


def sittings(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[Description]:
    """One host, as it was and as it is. `earlier` holds only the groups that differed."""
    both = [{**now, **earlier}, now]
    descriptions = described(*both)
    # Two hosts never share a GPU, but one host's replaced GPU is a change.
    boards = [{str(gpu.get("uuid")) for gpu in _gpus(facts)} for facts in both]
    for description, own, other in zip(descriptions, boards, boards[::-1]):
        description["hardware"]["board"] = sorted(own - other) or None
    return descriptions


def has_changed(host: Mapping[str, Any]) -> bool:
    return any(_differs(earlier, host) for earlier in host.get("earlier", []))


def merge_host(old: dict[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """What was different before stays on record, and no trial gets another setup's idle power."""
    if old is None:
        return new
    changed = {part: old[part] for part in _DESCRIPTION if old[part] != new[part]}
    earlier = list(old.get("earlier", []))
    for each in (*new.get("earlier", []), changed if _differs(changed, new) else None):
        if each and each not in earlier:
            earlier.append(each)
    merged = {**new, "packages": {**old["packages"], **new["packages"]}}
    if earlier:
        merged["earlier"] = earlier
    return {**merged, "idle": None if has_changed(merged) else old["idle"] or new["idle"]}


def _differs(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> bool:
    old, new = sittings(earlier, now)
    return old != new


def _described(facts: Mapping[str, Any], gpus: list[dict[str, Any]]) -> Description:
    description = {name: _telling(_group(facts, name)) for name in _DESCRIPTION[:3]}
    gpu_settings = _group(_group(facts, "settings"), "gpus")
    for place, gpu in enumerate(gpus):
        description["hardware"][f"gpu{place}"] = _telling(gpu)
        description["settings"][f"gpu{place}"] = _telling(
            _group(gpu_settings, str(gpu.get("uuid")))
        )
    parts = ", ".join(map(str, facts.get("energy_parts") or ()))
    return {**description, "": {"energy parts": parts or None}}


def _telling(facts: dict[str, Any]) -> dict[str, Any]:
    return {k: value for k, value in facts.items() if k not in _IGNORED and value is not None}


def _gpus(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [gpu for gpu in _group(facts, "hardware").get("gpus") or () if isinstance(gpu, dict)]


def _group(facts: Mapping[str, Any], name: str) -> dict[str, Any]:
    group = facts.get(name)
    return group if isinstance(group, dict) else {}
