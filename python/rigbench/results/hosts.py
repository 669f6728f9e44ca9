"""A host's record across the sittings of a resumed run."""

from __future__ import annotations

from typing import Any

_DESCRIPTION = ("hardware", "software", "settings", "energy_parts")


def merge_host(old: dict[str, Any] | None, new: dict[str, Any]) -> dict[str, Any]:
    """What was different before stays on record, and no trial gets another setup's idle power."""
    if old is None:
        return new
    changed = {part: old[part] for part in _DESCRIPTION if old[part] != new[part]}
    earlier = list(old.get("earlier", []))
    for each in (*new.get("earlier", []), changed):
        if each and each not in earlier:
            earlier.append(each)
    merged = {**new, "packages": {**old["packages"], **new["packages"]}}
    if earlier:
        return {**merged, "earlier": earlier, "idle": None}
    return {**merged, "idle": old["idle"] or new["idle"]}
