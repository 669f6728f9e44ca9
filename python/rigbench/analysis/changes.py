"""What differs between two hosts, or between one host's two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rigbench.analysis.series import Site, value_text

# They identify a machine, or vary by themselves; neither explains a result.
_IGNORED = {"hostname", "uuid", "index", "memory_bytes"}


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str


def hardware_of(site: Site) -> tuple[object, ...] | None:
    """Equal for hosts that should perform alike; None if too little is known."""
    hardware = site.facts["hardware"] if site.facts else {}
    if not hardware.get("cpu_model"):
        return None
    cpu = [repr(hardware.get(key)) for key in ("cpu_model", "cpu_sockets", "cpu_cores", "machine")]
    # Threads are left out: SMT is a setting, and one that makes stragglers.
    return (*cpu, *sorted(str(gpu.get("name")) for gpu in hardware["gpus"]))


def host_changes(before: Site, after: Site) -> list[Change]:
    if not before.facts or not after.facts:
        return []
    shared = before.facts["packages"].keys() & after.facts["packages"].keys()
    return changes(_described(before, shared), _described(after, shared))


def changes_on_resuming(site: Site) -> list[Change]:
    now: dict[str, Any] = dict(site.facts or {})
    found = (
        change
        for earlier in now.get("earlier", [])
        for change in changes(earlier, {group: now.get(group) for group in earlier})
    )
    return list(dict.fromkeys(found))


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[Change]:
    old, new = dict(_flat("", before)), dict(_flat("", after))
    return [
        Change(name, old.get(name, "none"), new.get(name, "none"))
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _described(site: Site, workloads: set[str]) -> dict[str, Any]:
    facts = site.facts
    assert facts
    gpus = facts["hardware"]["gpus"]
    settings = dict(facts["settings"])
    gpu_settings = settings.pop("gpus", None)
    described = {**facts["hardware"], **facts["software"], **settings}
    del described["gpus"]
    if memory := described.get("memory_bytes"):
        described["memory"] = f"{memory / 2**30:.0f} GiB"
    # By position, since two hosts never share a UUID.
    for position, gpu in enumerate(gpus):
        own = gpu_settings.get(str(gpu.get("uuid"))) if isinstance(gpu_settings, dict) else None
        both = {**gpu, **(own if isinstance(own, dict) else {})}
        described[f"gpu{position}"] = {k: v for k, v in both.items() if k not in _IGNORED}
    versions: dict[str, dict[str, None]] = {}
    for workload in sorted(workloads):
        for package, version in facts["packages"][workload].items():
            versions.setdefault(package, {})[str(version)] = None
    described["package"] = {package: ", ".join(seen) for package, seen in versions.items()}
    described["energy parts"] = ", ".join(facts["energy_parts"]) or None
    return {name: value for name, value in described.items() if name not in _IGNORED}


def _flat(prefix: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{prefix} {name}".strip(), inner)
    elif isinstance(value, list):
        yield prefix, " ".join(map(value_text, value))
    elif value is not None:
        yield prefix, value_text(value)
