"""Which CPUs and NUMA nodes a workload can have. The kernel silently drops those it cannot."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.linux import cpu_lists, system
from rigbench.linux.subreaper import call_pinned
from rigbench.linux.sysfs import read_text, sysfs_root

_NODES = "devices/system/node"


def usable_cpus(cpus: Sequence[int], nodes: Sequence[int]) -> list[int]:
    """The CPUs to pin to, given `cpus:` and `numa:`. Raises if the host cannot do as asked."""
    if not cpus and not nodes:
        return []
    allowed = _allowed_cpus()
    if lacking := set(cpus) - allowed:
        is_count = len(cpus) == 1 and cpus[0] > 1
        raise RigbenchError(
            f"cpus: this host lacks CPU {cpu_lists.text(lacking)}, or its cpuset forbids it; "
            f"choose from {cpu_lists.text(allowed)}"
            + (f". For {cpus[0]} CPUs, write 0-{cpus[0] - 1}" if is_count else "")
        )
    if not nodes:
        return sorted(cpus)
    local = _cpus_of(nodes, allowed)
    named = f"NUMA node {cpu_lists.text(nodes)}"
    if not local:
        raise RigbenchError(f"numa: {named} has no CPU that this host allows; add one that has")
    if remote := set(cpus) - local:
        raise RigbenchError(
            f"cpus: CPU {cpu_lists.text(remote)} is not on {named}; "
            f"choose from {cpu_lists.text(local)}, or change `numa:`"
        )
    return sorted(cpus or local)


def allowed_nodes(pid: int | str = "self") -> set[int]:
    """Those whose memory the process's cpuset lets it use."""
    status = read_text(f"{system.PROC}/{pid}/status") or ""
    found = re.search(r"Mems_allowed_list:\s*(\S+)", status)
    return set(cpu_lists.parse(found[1])) if found else {0}


def _allowed_cpus() -> set[int]:
    """Not our own affinity, which leaves out the isolated CPUs that people keep for benchmarks."""
    return call_pinned(range(cpu_lists.HIGHEST + 1), (), lambda: os.sched_getaffinity(0))


def _cpus_of(nodes: Collection[int], allowed: set[int]) -> set[int]:
    with_memory = allowed_nodes()
    if lacking := set(nodes) - with_memory:
        raise RigbenchError(
            f"numa: this host has no memory on NUMA node {cpu_lists.text(lacking)}, or its cpuset "
            f"forbids it; choose from {cpu_lists.text(with_memory)}"
        )
    for folder in (sysfs_root() / _NODES, Path("/sys", _NODES)):
        if folder.is_dir():
            listed = (read_text(folder / f"node{node}/cpulist") or "" for node in nodes)
            return allowed.intersection(cpu_lists.parse(" ".join(listed)))
    if len(with_memory) > 1:
        raise RigbenchError(f"numa: /sys/{_NODES} is missing, so the nodes' CPUs are not known")
    return allowed
