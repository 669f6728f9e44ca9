"""Which machines ought to be alike, and where one has less than its peers or is set up otherwise.

Peers share their models of CPU and GPU, and nothing else. If numbers, drivers or limits counted
too, a machine that lacks a GPU would have no peers, and could not be found wanting.
"""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from statistics import median_high
from typing import NamedTuple

from rigbench.analysis.acceptance.machines import Machine
from rigbench.analysis.cases import grouped
from rigbench.analysis.changes import Change, changes_on_resuming, host_changes, most_usual
from rigbench.model.records import HardwareFacts
from rigbench.text import listed, plural

_GIB = 2**30
_HALF = 0.52  # With room for what the kernel reserves of the memory.
_LEAST_OF_A_MODEL = 3
# Less memory than this is what a kernel or firmware reserves, and is no missing module.
_RESERVED_SHARE, _RESERVED_BYTES = 0.01, 2 * _GIB
_OF_GPU = re.compile(r"^gpu\d+ ")
_LACKS = "lacks_hardware"


class Equipment(NamedTuple):
    gpus: int
    cores: int
    memory_bytes: int


@dataclass(eq=False)
class Peers:
    machines: list[Machine]
    baseline: Peers | None = None
    short: set[Machine] = field(default_factory=set)  # They lack hardware, so they set no standard.

    @property
    def gpu_model(self) -> str | None:
        return _gpu_model(self.machines)

    @property
    def equipment(self) -> Equipment:
        """What each ought to have. No host has a spare GPU, but one may have more memory."""
        model = self.gpu_model
        gpus, cores, memory = zip(*(_equipment(one, model) for one in self.machines))
        return Equipment(max(gpus), median_high(cores), median_high(memory))


def peers_of(machines: list[Machine]) -> list[Peers]:
    """A machine of which nothing is known is in no group."""
    groups = []
    for alike in grouped((one for one in machines if one.host.facts), _cpu_model).values():
        by_gpu = grouped(alike, lambda one: _gpu_model([one]))
        # A host whose driver did not load shows no GPU at all.
        bare = by_gpu.pop(None, [])
        first, *others = sorted(by_gpu.values(), key=len, reverse=True) or [[]]
        groups += [group for family in (first + bare, *others) for group in _by_size(family)]
    return [Peers(group) for group in groups]


def like_in(baseline: list[Peers], peers: Peers) -> Peers | None:
    """The group with the same models; of several, the one whose equipment is nearest."""
    cpu, gpu, own = _cpu_model(peers.machines[0]), peers.gpu_model, peers.equipment
    like = [g for g in baseline if _cpu_model(g.machines[0]) == cpu and gpu in (g.gpu_model, None)]

    def distance(group: Peers) -> float:
        return sum(abs(a - b) / max(a, b, 1) for a, b in zip(own, group.equipment))

    return min(like, key=distance, default=None)


def judge_equipment(peers: Peers) -> None:
    groups = [peers, *filter(None, [peers.baseline])]
    model = next(filter(None, (group.gpu_model for group in groups)), None)
    wanted = Equipment(*(max(each) for each in zip(*(group.equipment for group in groups))))
    most = Equipment(*map(max, zip(*(_equipment(one, model) for one in peers.machines))))
    for machine in peers.machines:
        has = _equipment(machine, model)
        if lacks := _shortfalls(has, wanted, model):
            peers.short.add(machine)
        for own, theirs in lacks:
            machine.note("reason", _LACKS, f"it has {own}, where like hosts have {theirs}")
        for own, theirs in () if lacks else _shortfalls(has, most, model):
            machine.note("warning", _LACKS, f"it has {own}, and another like host has {theirs}")


def note_differences(peers: Peers) -> None:
    """From the most usual of its like hosts. They explain a slow host, and reject none."""
    group = peers.baseline or peers
    typical = _typical([one for one in group.machines if one not in group.short] or group.machines)
    whose = f"the baseline's {typical.name}" if peers.baseline else typical.name
    for machine in peers.machines:
        if machine not in peers.short and (found := host_changes(typical.host, machine.host)):
            machine.note("warning", "differs", f"it differs from {whose}: {_changes_text(found)}")
        if found := changes_on_resuming(machine.host):
            machine.note("warning", "changed", f"it changed during the run: {_changes_text(found)}")


def _typical(machines: list[Machine]) -> Machine:
    usual = most_usual([one.host for one in machines])
    return next(one for one in machines if one.host is usual)


def _changes_text(found: list[Change]) -> str:
    """A setting that differs alike on several GPUs is said once."""
    texts = []
    for (what, after, before), same in grouped(
        found, lambda one: (_OF_GPU.sub("", one.what), one.after, one.before)
    ).items():
        name = f"{what} of {len(same)} GPUs" if len(same) > 1 else same[0].what
        texts.append(f"{name} is {after} (not {before})")
    return listed(texts, 4)


def _by_size(family: list[Machine]) -> list[list[Machine]]:
    """Several with at most half of the others' GPUs, cores or memory are a smaller model."""
    model = _gpu_model(family)
    sizes = {one: _equipment(one, model) for one in family}
    for part, most in enumerate(map(max, zip(*sizes.values()))):
        small = [one for one in family if most and sizes[one][part] <= most * _HALF]
        large = [one for one in family if one not in small]
        if len(small) >= min(_LEAST_OF_A_MODEL, len(large) + 1):
            for one in small:
                own, theirs = (_amount(part, n, model) for n in (sizes[one][part], most))
                text = f"it has {own} and other hosts {theirs}, so it is taken for a smaller model"
                one.note("warning", "smaller_model", text)
            return _by_size(large) + _by_size(small)
    return [family]


def _shortfalls(has: Equipment, wanted: Equipment, model: str | None) -> list[tuple[str, str]]:
    slack = (0, 0, max(_RESERVED_BYTES, wanted.memory_bytes * _RESERVED_SHARE))
    return [
        (_amount(part, own, model), _amount(part, theirs, None))
        for part, (own, theirs) in enumerate(zip(has, wanted))
        # No cores and no memory stand for an amount that is not known.
        if own < theirs - slack[part] and (own or not part)
    ]


def _amount(part: int, amount: int, model: str | None) -> str:
    gpus = plural(amount, "GPU") + (f" ({model})" if model and amount else "")
    return (gpus, plural(amount, "core"), f"{amount / _GIB:,.0f} GiB of memory")[part]


def _hardware(machine: Machine) -> HardwareFacts:
    return machine.host.facts["hardware"] if machine.host.facts else {}


def _cpu_model(machine: Machine) -> tuple[str | None, str | None]:
    return _hardware(machine).get("cpu_model"), _hardware(machine).get("machine")


def _gpu_model(machines: list[Machine]) -> str | None:
    """The commonest."""
    names = Counter(str(gpu.get("name")) for machine in machines for gpu in machine.gpus)
    return max(sorted(names), key=names.__getitem__, default=None)


def _equipment(machine: Machine, gpu_model: str | None) -> Equipment:
    hardware = _hardware(machine)
    gpus = sum(str(gpu.get("name")) == gpu_model for gpu in machine.gpus)
    return Equipment(gpus, hardware.get("cpu_cores") or 0, hardware.get("memory_bytes") or 0)
