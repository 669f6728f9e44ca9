"""What differs between two hosts, or between one host's two runs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from rigbench.analysis.cases import grouped, value_text
from rigbench.analysis.series import HostInRun, Series
from rigbench.model.records import Facts, Host
from rigbench.model.same_host import describe_pair, describe_resume, hardware_class

_Class = tuple[str, ...] | None

# The keys of host.json that do not read as words.
FACT_LABELS = {
    "nvidia_driver": "NVIDIA driver",
    "cuda_driver": "CUDA",
    "amdgpu_driver": "AMD driver",
    "cpu_model": "CPU",
    "cpu_sockets": "CPU sockets",
    "cpu_cores": "CPU cores",
    "cpu_threads": "CPU threads",
    "power_limit_w": "power limit (W)",
    "default_power_limit_w": "default power limit (W)",
    **{name: name.upper() for name in ("os", "smt", "ecc", "mig")},
}


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str


def hardware_of(host: HostInRun) -> tuple[object, ...] | None:
    """Equal for hosts that should perform alike, and for jobs of such members."""
    return _together([_class_of(host.run.hosts.get(name)) for name in host.members])


def hardware_used(series: Series) -> tuple[object, ...] | None:
    """The same for the machines that its trials ran on; None if those were not alike."""
    if not series.compute_nodes:
        return hardware_of(series.host)
    classes = node_hardware(series)
    used = {_together([classes[name] for name in nodes]) for nodes in series.compute_nodes}
    return used.pop() if len(used) == 1 else None


def node_hardware(series: Series) -> dict[str, _Class]:
    """By the name of each machine that it ran on."""
    names = [name for nodes in series.compute_nodes for name in nodes] or series.host.members
    return {name: _class_of(_node_facts(series.host, name)) for name in names}


def _node_facts(host: HostInRun, name: str) -> Facts | None:
    compute_nodes = host.facts.get("nodes", {}) if host.facts else {}
    return compute_nodes.get(name) or host.run.hosts.get(name)


def _class_of(facts: Facts | None) -> _Class:
    return hardware_class(facts) if facts else None


def _together(classes: list[_Class]) -> tuple[object, ...] | None:
    return tuple(sorted(filter(None, classes))) if all(classes) else None


def node_changes(job: HostInRun, before: str, after: str) -> list[Change]:
    """Between two of a job's nodes."""
    old, new = _node_facts(job, before), _node_facts(job, after)
    return _fact_changes(old, new) if old and new else []


def host_changes(before: HostInRun, after: HostInRun) -> list[Change]:
    """Two jobs' members are paired by their hardware, and then by rank."""
    olds, news = (
        sorted(
            filter(None, map(host.run.hosts.get, host.members)),
            key=lambda facts: hardware_class(facts) or (),
        )
        for host in (before, after)
    )
    found = []
    for old, new in zip(olds, news) if len(olds) == len(news) else ():
        shared = old["packages"].keys() & new["packages"].keys()
        own = _fact_changes(old, new) + changes(_packages(old, shared), _packages(new, shared))
        whose = f" on {new['host']}" if after.is_job else ""
        found += [replace(change, what=change.what + whose) for change in own]
    return found


def most_usual(hosts: list[HostInRun]) -> HostInRun:
    """The first of the largest group with the same settings, software and packages."""
    alike = grouped(hosts, lambda host: tuple(host_changes(hosts[0], host)))
    return max(alike.values(), key=len)[0]


def _fact_changes(before: Facts, after: Facts) -> list[Change]:
    old, new = describe_pair(before, after)
    return [change for group in old for change in changes(old[group], new[group])]


def changes_on_resuming(host: HostInRun) -> list[Change]:
    if not (now := host.facts):
        return []
    pairs = [describe_resume(earlier, now) for earlier in now.get("earlier", [])]
    records, members = (t.record for t in host.run.trials if t.counted), host.run.placement.members
    counted = [record for record in records if host.name in members(record["host"])]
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
