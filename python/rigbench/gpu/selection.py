"""Which GPUs a workload gets, and so which are measured."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Literal

from rigbench.errors import RigbenchError
from rigbench.gpu.base import Driver, Gpu
from rigbench.model.reason import Reason


@dataclass
class Selection:
    # For the visibility variable: ids of GPUs and of partitions. None leaves that variable alone.
    ids: list[str] | None = None
    gpus: Sequence[Gpu] = ()  # The boards behind them, each once.
    problem: Reason | None = None  # Why their total cannot be had.
    in_doubt: bool = False  # The workload may use a GPU that cannot be read.


def resolve(driver: Driver, uuids: Sequence[str] | None, env: Mapping[str, str]) -> Selection:
    """The GPUs named, else those of the visibility variable, else all."""
    lost = driver.lost
    if not driver.gpus:
        return Selection(None if uuids is None else list(uuids), problem=driver.problem)
    entries = driver.listed(env) if uuids is None else list(uuids)
    if entries is None:
        return Selection(None, driver.gpus, next(iter(lost.values()), None), bool(lost))
    ids: list[str] = []
    gpus: list[Gpu] = []
    for entry in entries:
        if entry.isdecimal() and lost and int(entry) >= min(lost):
            return Selection(None, [], lost[min(lost)], in_doubt=True)
        found = _find(driver, entry, driver.gpus)
        if found is None and driver.is_partition(entry):
            unplaced = Reason("unreadable", f"the driver does not show which GPU holds {entry}")
            return Selection(entries, [], unplaced, in_doubt=True)
        if found is None:
            break  # As CUDA does.
        if found[0] in ids:
            ids, gpus = [], []  # CUDA refuses a list that repeats a device.
            break
        ids.append(found[0])
        gpus.append(found[1])
    if gpus:
        return Selection(ids, list(dict.fromkeys(gpus)))
    given = env if uuids is None else {driver.visibility_variable: ",".join(uuids)}
    why = ", ".join(f"{name}={given[name]!r}" for name in all_variables(driver) if name in given)
    return Selection(ids, [], Reason("no_device", f"the workload is given no GPU ({why})"))


def all_variables(driver: Driver) -> list[str]:
    return [driver.visibility_variable, *driver.further_variables]


def give(driver: Driver, ids: Sequence[str] | None, env: MutableMapping[str, str]) -> None:
    """Leave this environment exactly these GPUs, or with None, nothing to say about them."""
    for name in all_variables(driver):
        env.pop(name, None)
    if ids is not None:
        env.update(driver.variables(ids))


def sharing(driver: Driver, selection: Selection) -> str | None:
    """How the selected GPUs' meters cover more than the workload is given, if they do."""
    if any(map(driver.is_partition, selection.ids or ())):
        return "a GPU's slice has no meter: the figures are its board's"
    selected = {gpu.uuid for gpu in selection.gpus}
    for gpu in selection.gpus:
        if not selected.issuperset(gpu.meter_group):
            return (
                f"GPU {gpu.index} shares a meter with another die or partition of its board, so "
                "its energy is the whole board's; use all of them, or keep the others idle"
            )
    return None


def choose(
    driver: Driver,
    count: int | Literal["all"] | None,
    ids: Sequence[str] | None,
    env: Mapping[str, str],
) -> list[str] | None:
    """The UUIDs for a spec's `gpus` and `gpu_ids`."""
    if ids is not None:
        by_index = {str(gpu.index): gpu.uuid for gpu in driver.gpus}
        chosen = []
        for entry in map(str, ids):
            found = _find(driver, by_index.get(entry, entry), [])
            if found is None:
                has = driver.problem or f"it has {', '.join(by_index)}"
                raise RigbenchError(f"gpu_ids names GPU {entry}, which this host lacks: {has}")
            if (usable := _usable(driver, found[0])) in chosen:
                raise RigbenchError(f"gpu_ids names GPU {entry} twice")
            chosen.append(usable)
        return chosen
    if count is None:
        return None
    visible = resolve(driver, None, env)
    available = [gpu.uuid for gpu in visible.gpus] if visible.ids is None else visible.ids
    wanted = max(len(available), 1) if count == "all" else count
    if wanted > len(available) or (count == "all" and visible.gpus and visible.problem):
        has = visible.problem or f"this host offers {len(available)}"
        raise RigbenchError(f"the workload asks for `gpus: {count}`, but {has}")
    divided = {gpu.uuid: gpu for gpu in visible.gpus if gpu.partitions() is not None}
    chosen = sorted(available, key=lambda each: each in divided)[:wanted]
    # CUDA would hide the other GPUs from a process that is given a slice.
    if wanted > 1 and (sliced := [divided[each] for each in chosen if each in divided]):
        raise RigbenchError(
            f"the workload asks for `gpus: {count}`, but {'; '.join(map(_slices, sliced))}; "
            "name what it should get with `gpu_ids`, or make the GPUs whole"
        )
    return [_usable(driver, each) for each in chosen]


def usable_id(gpu: Gpu) -> str | None:
    """A divided GPU runs nothing itself, so it stands for its largest slice, if it has any."""
    if (slices := gpu.partitions()) is None:
        return gpu.uuid
    return max(slices, key=lambda each: each.memory_bytes or 0).id if slices else None


def _usable(driver: Driver, device_id: str) -> str:
    if not (gpu := next((gpu for gpu in driver.gpus if gpu.uuid == device_id), None)):
        return device_id
    if not (usable := usable_id(gpu)):
        raise RigbenchError(f"{_slices(gpu)}; create one, or make the GPU whole")
    return usable


def _slices(gpu: Gpu) -> str:
    ids = ", ".join(each.id for each in gpu.partitions() or ()) or "none that this user can see"
    return f"GPU {gpu.index} is divided into slices ({ids})"


def _find(driver: Driver, entry: str, numbered: Sequence[Gpu]) -> tuple[str, Gpu] | None:
    """An entry's full id and its board. An index counts the GPUs that CUDA would see."""
    if entry.isdecimal():
        matches = list(numbered[int(entry) :][:1])
    elif driver.is_partition(entry):
        parent = driver.parent_of(entry)
        return (entry, parent) if parent else None
    else:
        prefix = entry.lower()
        matches = [g for g in driver.gpus if g.uuid == entry] or [
            g for g in driver.gpus if prefix[:4] == "gpu-" and g.uuid.lower().startswith(prefix)
        ]
    return (matches[0].uuid, matches[0]) if len(matches) == 1 else None
