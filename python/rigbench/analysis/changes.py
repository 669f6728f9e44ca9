"""What differs between two hosts, or between one host's two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from rigbench.analysis.cases import value_text
from rigbench.analysis.series import HostInRun
from rigbench.model.records import Host
from rigbench.model.same_host import describe_pair, describe_resume, hardware_class


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str


def hardware_of(host: HostInRun) -> tuple[object, ...] | None:
    return hardware_class(host.facts) if host.facts else None


def host_changes(before: HostInRun, after: HostInRun) -> list[Change]:
    if not before.facts or not after.facts:
        return []
    shared = before.facts["packages"].keys() & after.facts["packages"].keys()
    old, new = describe_pair(before.facts, after.facts)
    return [
        *(change for group in old for change in changes(old[group], new[group])),
        *changes(_packages(before.facts, shared), _packages(after.facts, shared)),
    ]


def changes_on_resuming(host: HostInRun) -> list[Change]:
    if not (now := host.facts):
        return []
    pairs = [describe_resume(earlier, now) for earlier in now.get("earlier", [])]
    counted = [t.record for t in host.run.trials if t.counted and t.record["host"] == host.name]
    for earlier in now.get("earlier", []):
        for name, packages in earlier.get("packages", {}).items():
            starts = (t["started"] for t in counted if name in (t["workload"], t["case"]))
            if any(started < earlier.get("until", "") for started in starts):
                pairs.append(({"package": packages}, {"package": now["packages"].get(name, {})}))
    return list(dict.fromkeys(change for pair in pairs for change in changes(*pair)))


def changes(before: dict[str, Any], after: dict[str, Any]) -> list[Change]:
    old, new = dict(_flat("", before)), dict(_flat("", after))
    return [
        Change(name, old.get(name, "none"), new.get(name, "none"))
        for name in {**old, **new}
        if old.get(name) != new.get(name)
    ]


def _packages(host: Host, workloads: set[str]) -> dict[str, Any]:
    versions: dict[str, dict[str, None]] = {}
    for workload in sorted(workloads):
        for package, version in host["packages"][workload].items():
            versions.setdefault(package, {})[str(version)] = None
    return {"package": {package: ", ".join(seen) for package, seen in versions.items()}}


def _flat(prefix: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{prefix} {name}".strip(), inner)
    elif isinstance(value, list):
        yield prefix, " ".join(map(value_text, value))
    elif value is not None:
        yield prefix, value_text(value)
