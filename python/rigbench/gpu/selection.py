"""Which GPUs a workload gets, and so which are measured."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rigbench.errors import RigbenchError
from rigbench.gpu.nvidia import Gpu, Nvml

VISIBLE_DEVICES = "CUDA_VISIBLE_DEVICES"


@dataclass
class Selection:
    # For CUDA_VISIBLE_DEVICES: UUIDs and MIG ids. None leaves that variable alone.
    ids: list[str] | None = None
    gpus: list[Gpu] = field(default_factory=list)  # The boards behind them, each once.
    problem: str | None = None  # Why their total cannot be had.
    in_doubt: bool = False  # The workload may use a GPU that cannot be read.


def resolve(nvml: Nvml, uuids: Sequence[str] | None, env: Mapping[str, str]) -> Selection:
    """The GPUs named, else those of CUDA_VISIBLE_DEVICES, else all."""
    if not nvml.gpus:
        return Selection(None if uuids is None else list(uuids), problem=nvml.problem)
    if uuids is not None:
        entries = list(uuids)
    elif VISIBLE_DEVICES in env:
        entries = [entry.strip() for entry in env[VISIBLE_DEVICES].split(",")]
    else:
        return Selection(None, nvml.gpus, next(iter(nvml.lost.values()), None), bool(nvml.lost))
    ids: list[str] = []
    gpus: list[Gpu] = []
    for entry in entries:
        if entry.isdecimal() and nvml.lost and int(entry) >= min(nvml.lost):
            return Selection(None, [], nvml.lost[min(nvml.lost)], in_doubt=True)
        found = _find(nvml, entry, nvml.gpus)
        if found is None and entry.startswith("MIG-"):
            return Selection(entries, [], f"NVML does not show which GPU holds {entry}", True)
        if found is None:
            break  # As CUDA does.
        if found[0] in ids:
            ids, gpus = [], []  # CUDA refuses a list that repeats a device.
            break
        ids.append(found[0])
        gpus.append(found[1])
    nothing = f"the workload is given no GPU ({VISIBLE_DEVICES}={','.join(entries)!r})"
    return Selection(ids, list(dict.fromkeys(gpus)), None if gpus else nothing)


def numbering_is_unclear(nvml: Nvml, env: Mapping[str, str]) -> bool:
    """CUDA numbers the fastest GPU first, and NVML by the bus: unlike GPUs may swap numbers."""
    has_index = any(e.strip().isdecimal() for e in env.get(VISIBLE_DEVICES, "").split(","))
    are_unlike = len({gpu.name for gpu in nvml.gpus}) > 1
    return has_index and are_unlike and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def resolve_running(nvml: Nvml, uuids: Sequence[str] | None, env: Mapping[str, str]) -> Selection:
    """For a process that is already running, and so cannot be handed UUIDs."""
    if uuids is None and numbering_is_unclear(nvml, env):
        problem = (
            f"{VISIBLE_DEVICES} has numbers, and CUDA may number these unlike GPUs otherwise; "
            "set CUDA_DEVICE_ORDER=PCI_BUS_ID, or give UUIDs"
        )
        return Selection(problem=problem, in_doubt=True)
    return resolve(nvml, uuids, env)


def choose(
    nvml: Nvml,
    count: int | Literal["all"] | None,
    ids: Sequence[str] | None,
    env: Mapping[str, str],
) -> list[str] | None:
    """The UUIDs for a spec's `gpus` and `gpu_ids`."""
    if ids is not None:
        by_index = {str(gpu.index): gpu.uuid for gpu in nvml.gpus}
        chosen = []
        for entry in map(str, ids):
            found = _find(nvml, by_index.get(entry, entry), [])
            if found is None:
                has = nvml.problem or f"it has {', '.join(by_index)}"
                raise RigbenchError(f"gpu_ids names GPU {entry}, which this host lacks: {has}")
            if found[0] in chosen:
                raise RigbenchError(f"gpu_ids names GPU {entry} twice")
            chosen.append(found[0])
        return chosen
    if count is None:
        return None
    visible = resolve(nvml, None, env)
    available = [gpu.uuid for gpu in visible.gpus] if visible.ids is None else visible.ids
    wanted = max(len(available), 1) if count == "all" else count
    if wanted > len(available) or (count == "all" and visible.gpus and visible.problem):
        has = visible.problem or f"this host offers {len(available)}"
        raise RigbenchError(f"the workload asks for `gpus: {count}`, but {has}")
    return available[:wanted]


def _find(nvml: Nvml, entry: str, numbered: Sequence[Gpu]) -> tuple[str, Gpu] | None:
    """An entry's full id and its board. An index counts the GPUs that CUDA would see."""
    if entry.isdecimal():
        matches = list(numbered[int(entry) :][:1])
    elif entry.startswith("MIG-"):
        parent = nvml.mig_parent(entry)
        return (entry, parent) if parent else None
    else:
        prefix = entry.lower()
        matches = [
            g for g in nvml.gpus if prefix[:4] == "gpu-" and g.uuid.lower().startswith(prefix)
        ]
    return (matches[0].uuid, matches[0]) if len(matches) == 1 else None
