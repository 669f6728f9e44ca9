"""Faults that a machine showed in any attempt, and links that are poorer than its peers'."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import median_high

from rigbench.analysis.acceptance.figures import gpu_slot
from rigbench.analysis.acceptance.machines import Level, Machine, gpu_ids
from rigbench.analysis.acceptance.peers import Peers
from rigbench.analysis.cases import grouped
from rigbench.model import health
from rigbench.model.records import Device, Phase, Trial
from rigbench.text import listed, plural

# Something other than the machine may have slowed a trial that has one of these.
DISTURBANCES = (
    *("cpu_busy", "gpu_busy", "swapping", "held_up", "controller_contact", "warmup_failed"),
    *("governor_changed", "gpu_limit_changed"),
)
_LEVELS: dict[str, Level] = {
    **dict.fromkeys(health.FAULTS, "reason"),
    **dict.fromkeys((*health.WARNINGS, "cpu_throttled", "no_gpu_driver"), "warning"),
}
_WRONG_VALUES = "wrong_values"
# Of a link that was never seen under load, the most that it can be stands in.
_LINKS = {
    "{:g} PCIe lanes": (health.PCIE_MAX_WIDTH, health.PCIE_WIDTH),
    "PCIe generation {:g}": (health.PCIE_MAX_GENERATION, health.PCIE_GENERATION),
    "{:g} live NVLinks": (health.NVLINKS_UP,),
}
_CHECKS = {
    health.NEW_ECC_UNCORRECTED: "ECC errors",
    health.NEW_REMAPPED_ROWS: "remapped rows",
    health.XID_EVENTS: "Xid events",
    health.PCIE_WIDTH: "the PCIe link under load",
}


def judge_health(machine: Machine) -> None:
    """A retry or an amendment takes a trial out of the statistics, but not its fault."""
    flagged = ((flag, record) for record in machine.records for flag in record["flags"])
    for flag, pairs in grouped(flagged, lambda pair: pair[0]).items():
        records = [record for _, record in pairs]
        detail = records[0]["flag_details"].get(flag, "it has no details")
        where = f"{plural(len(records), 'trial')} of {listed(_workloads(records), 3)}"
        if flag in _LEVELS:
            details = dict.fromkeys(one["flag_details"].get(flag, detail) for one in records)
            first, *others = details
            more = f", with {plural(len(others), 'other report')} in trial.json" if others else ""
            machine.note(_LEVELS[flag], flag, f"{first} ({flag} in {where}{more})")
        elif flag in DISTURBANCES:
            machine.note("warning", "disturbed", f"{flag} in {where}, which may have slowed it")
    _judge_wrong_values(machine)
    _note_corrected_errors(machine)
    _note_unread(machine)


def judge_links(peers: Peers) -> None:
    """By slot, since the slots of one machine may differ. A link is judged at its best."""
    groups = [peers, *filter(None, [peers.baseline])]
    for label, names in _LINKS.items():
        best = [
            {one: _best(one, names) for one in group.machines if one not in group.short}
            for group in groups
        ]
        usual: dict[int, float] = {}
        for group in best:
            seen = grouped((pair for own in group.values() for pair in own.items()), lambda p: p[0])
            for index, pairs in seen.items():
                usual[index] = max(usual.get(index, 0), median_high(value for _, value in pairs))
        for machine, own in best[0].items():
            poorer = {at: (own[at], usual[at]) for at in sorted(own) if own[at] < usual[at]}
            for (has, wanted), gpus in grouped(poorer, poorer.__getitem__).items():
                text = f"{gpus_text(gpus)}: {label.format(has)}, where like hosts have {wanted:g}"
                machine.note("reason", "link", text, gpus=tuple(gpus))


def gpus_text(indices: list[int]) -> str:
    return f"GPU{'s' * (len(indices) > 1)} {listed(map(str, indices), 16)}"


def _workloads(records: list[Trial]) -> list[str]:
    return list(dict.fromkeys(record["workload"] for record in records))


def _devices(machine: Machine) -> Iterator[tuple[int, Device]]:
    """Each GPU's record in each trial, with its index."""
    for record in machine.records:
        gpus = (device for device in record["devices"] if device["kind"] == "gpu")
        for slot, device in enumerate(gpus):
            if device.get("node", machine.node or machine.name) == (machine.node or machine.name):
                yield machine.gpu_index(device["id"], slot), device


def _readings(machine: Machine, name: str) -> dict[int, list[float]]:
    found: dict[int, list[float]] = {}
    for index, device in _devices(machine):
        if (value := device["metrics"].get(name)) is not None:
            found.setdefault(index, []).append(value)
    return found


def _best(machine: Machine, names: tuple[str, ...]) -> dict[int, float]:
    """For each GPU, of the last of these metrics that it has."""
    return {at: max(values) for name in names for at, values in _readings(machine, name).items()}


def _wrong(span: Trial | Phase) -> float:
    said = span["reported"].get(_WRONG_VALUES)
    values = said if isinstance(said, list) else [said]
    return sum(value for value in values if isinstance(value, (int, float)) and value > 0)


def _judge_wrong_values(machine: Machine) -> None:
    for records in grouped(filter(_wrong, machine.records), lambda one: one["case"]).values():
        gpus = set()
        for record in records:
            ids = dict(enumerate(gpu_ids(record)))
            slots = (gpu_slot(phase["name"]) for phase in record["phases"] if _wrong(phase))
            gpus |= {machine.gpu_index(ids.get(at, ""), at) for at in slots if at is not None}
        wrong = plural(round(sum(map(_wrong, records))), "wrong value")
        text = f"{records[0]['workload']}: {gpus_text(sorted(gpus)) if gpus else 'it'} gave {wrong}"
        text += f" in {plural(len(records), 'trial')}"
        machine.note("reason", _WRONG_VALUES, text, records[0]["case"], tuple(sorted(gpus)))


def _note_corrected_errors(machine: Machine) -> None:
    for index, counts in _readings(machine, health.NEW_ECC_CORRECTED).items():
        if total := round(sum(counts)):
            text = f"GPU {index} corrected {plural(total, 'ECC error')}"
            machine.note("warning", "gpu_ecc_corrected", text, gpus=(index,))


def _note_unread(machine: Machine) -> None:
    used = {index for index, _ in _devices(machine)}
    present = [gpu.get("index", slot) for slot, gpu in enumerate(machine.gpus)]
    if machine.records and (unused := [index for index in present if index not in used]):
        text = f"{gpus_text(unused)}: in no trial, so neither speed nor health was tested"
        codes = (record.get("missing_codes", {}).get("gpu_energy_j") for record in machine.records)
        if not used and "no_device" in codes:  # The spec withheld them, as a small size does.
            text += "; a study needs --set size=full"
            machine.note("doubt", "gpu_unused", text, gpus=tuple(unused))
        else:
            machine.note("not_judged", "gpu_unused", text, gpus=tuple(unused))
    unread = {
        label: tuple(sorted(used - _readings(machine, name).keys()))
        for name, label in _CHECKS.items()
    }
    for gpus, labels in grouped(unread, unread.__getitem__).items():
        if gpus:
            text = f"{gpus_text(list(gpus))}: no trial could read {listed(labels)}"
            machine.note("not_judged", "health_unread", text, gpus=gpus)
