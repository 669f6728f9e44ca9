"""AMD GPUs, through sysfs: which the host has, and which of them a process sees."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rigbench.gpu import amd_topology
from rigbench.gpu.amd_gpu import AmdGpu
from rigbench.gpu.amd_topology import Card, Node
from rigbench.gpu.base import Driver, Passthrough
from rigbench.linux.sysfs import read_text, sysfs_root
from rigbench.linux.system import user_name
from rigbench.model.reason import Reason
from rigbench.model.records import SoftwareFacts

# The first filters the host's devices. One of the next two then filters what is left.
_ROCR, _HIP, _CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"
_OPENCL = "GPU_DEVICE_ORDINAL"
_MOST_PARTITIONS = {"DPX": 2, "TPX": 3, "QPX": 4, "CPX": 8}
_INSTINCT_CLASSES = ("0x1200", "0x0380")


def open_driver() -> Driver:
    return Amdgpu(sysfs_root())


class Amdgpu(Driver):
    visibility_variable = _ROCR
    further_variables = (_HIP, _CUDA, _OPENCL)

    def __init__(self, sysfs: Path) -> None:
        cards = amd_topology.cards(sysfs)
        self._sysfs, self.is_open = sysfs, bool(cards)
        self._nodes, self._has_hidden = amd_topology.nodes(sysfs, cards)
        self.gpus: list[AmdGpu] = []
        self.lost: dict[int, Reason] = {}
        # Beside a discrete card, an integrated GPU is only a part of the CPU. ROCm still counts it.
        has_discrete = any(not card.is_integrated for card in self._cards())
        for index, node in enumerate(self._nodes):
            if not node.card:
                text = f"GPU {index} is in KFD's topology, but not under {sysfs}/class/drm"
                self.lost[index] = Reason("unreadable", text)
            elif not (has_discrete and node.card.is_integrated):
                self.gpus.append(AmdGpu(index, node.card, node, self._mode(node.card), sysfs))
        for gpu in self.gpus:
            gpu.meter_group = self._on_meter(gpu.card, cards)
        if apus := [gpu for gpu in self.gpus if gpu.card.is_apu]:
            unseen = [c for c in cards if c.is_apu and c not in self._cards()]
            apus[0].host_module_gpus = len(apus) + len(unseen)
        self.problem = None if self.gpus else self._why_none()
        # This stays whole when a Slurm job keeps only its own GPUs.
        self._by_place = {gpu.index: gpu.uuid for gpu in self.gpus}

    def versions(self) -> SoftwareFacts:
        """Only AMD's own build has a version. The kernel's goes by the kernel's."""
        return {"amdgpu_driver": read_text(self._sysfs / "module/amdgpu/version")}

    def access_problem(self) -> Reason | None:
        if all(gpu.is_integrated for gpu in self.gpus):
            return None
        if all(node.gpu_id is None for node in self._nodes):
            return Reason("no_driver", "the kernel's KFD has none of the GPUs, so ROCm cannot run")
        files = self._files([gpu.uuid for gpu in self.gpus])
        if not (denied := [file for file in files if not os.access(file, os.R_OK | os.W_OK)]):
            return None
        text = f"this user may not open {denied[0]}, so ROCm finds no GPU outside Docker"
        return Reason("no_permission", text, f"sudo usermod -aG render,video {user_name()}")

    def listed(self, env: Mapping[str, str]) -> list[str] | None:
        if not {_ROCR, _HIP, _CUDA} & env.keys():
            return None
        places = list(range(len(self._nodes)))
        if _ROCR in env:
            places = self._filtered(places, env[_ROCR], is_hip=False)
        if (second := env.get(_HIP, env.get(_CUDA))) is not None:
            places = self._filtered(places, second, is_hip=True)
        ids = {**{place: str(place) for place in self.lost}, **self._by_place}
        return [ids[place] for place in places if place in ids]

    def variables(self, ids: Sequence[str]) -> dict[str, str]:
        if not (places := self._places_of(ids)):  # PyTorch counts an empty first list as one GPU.
            return dict.fromkeys((_ROCR, _HIP, _CUDA), "")
        return {_ROCR: ",".join(self._rocm_id(place) or str(place) for place in places)}

    def passthrough(self, ids: Sequence[str] | None) -> Passthrough:
        if ids is None:
            # An engine may lack an integrated GPU, as Docker Desktop does, so it must be asked for.
            wanted = [gpu.uuid for gpu in self.gpus if not gpu.is_integrated]
            # Nor may a card whose files this host lacks fail a container that never wanted one.
            files = {file: inside for file, inside in self._files(wanted).items() if file.exists()}
            return Passthrough(files, {}, {})
        places = self._places_of(ids)
        alone = (self._rocm_id(place) or str(sorted(places).index(place)) for place in places)
        return Passthrough(self._files(ids), self.variables(ids), {_ROCR: ",".join(alone)})

    def _places_of(self, ids: Sequence[str]) -> list[int]:
        places = {uuid: place for place, uuid in self._by_place.items()}
        return [places[uuid] for uuid in ids if uuid in places]

    def _files(self, ids: Sequence[str]) -> dict[Path, str]:
        nodes = [self._nodes[place] for place in self._places_of(ids)]
        files = [amd_topology.render_file(n.render_minor) for n in nodes if n.render_minor]
        if any(node.gpu_id is not None for node in nodes):
            files.insert(0, amd_topology.kfd_file())
        return {file: f"/dev/{file.relative_to(amd_topology.DEVICE_FILES)}" for file in files}

    def _filtered(self, places: list[int], value: str, *, is_hip: bool) -> list[int]:
        """Both stop at an invalid entry. A repeated one stops ROCr, and HIP passes over it."""
        kept: list[int] = []
        for written in value.split(","):
            entry = written if is_hip else written.strip().upper()
            matches: list[int] = []
            if re.fullmatch(r"0|[1-9][0-9]{0,8}" if is_hip else r"\+?[0-9]{1,9}", entry):
                matches = places[int(entry) :][:1]
            elif entry.startswith("GPU-"):
                ids = {p: _rocm_name(self._nodes[p]) for p in places if self._nodes[p].unique_id}
                matches = [
                    p for p in ids if (ids[p] if is_hip else ids[p].upper()).startswith(entry)
                ]
            if not matches or (not is_hip and (len(matches) > 1 or matches[0] in kept)):
                break
            kept.append(matches[0])
        return list(dict.fromkeys(kept))

    def _rocm_id(self, place: int) -> str | None:
        """None if ROCm cannot tell the device by one, as with a card's partitions."""
        node, uses = self._nodes[place], Counter(node.unique_id for node in self._nodes)
        return _rocm_name(node) if node.unique_id and uses[node.unique_id] == 1 else None

    def _cards(self) -> list[Card]:
        return [node.card for node in self._nodes if node.card]

    def _mode(self, card: Card) -> str | None:
        mode = read_text(card.device / "current_compute_partition")
        if mode in _MOST_PARTITIONS and any(node.gpu_id is not None for node in self._nodes):
            return mode
        return "compute" if self._cards().count(card) > 1 else None

    def _on_meter(self, card: Card, cards: Sequence[Card]) -> list[str]:
        """The ids of all the GPUs on this card's meter, with those that are hidden from us."""
        if mode := self._mode(card):
            seen = [node.partition for node in self._nodes if node.card is card]
            numbers = range(_MOST_PARTITIONS.get(mode, 8)) if self._has_hidden else seen
            return [f"{card.id}-{number}" for number in numbers]
        if not card.has_two_dies or not card.metered_by:
            return []
        dies = [other.id for other in cards if other.metered_by is card.metered_by]
        return dies if len(dies) > 1 else [card.id, f"{card.id}-other-die"]

    def _why_none(self) -> Reason:
        if self.is_open:
            hidden = Reason("no_device", "this process may use none of the host's AMD GPUs")
            return next(iter(self.lost.values()), hidden)
        for device in (self._sysfs / "bus/pci/devices").glob("*"):
            if (
                read_text(device / "vendor") == amd_topology.VENDOR
                and (read_text(device / "class") or "").startswith(_INSTINCT_CLASSES)
                and not (device / "driver").exists()
            ):
                text = "no driver is loaded for the host's AMD GPUs"
                return Reason("no_driver", text, "sudo modprobe amdgpu")
        return Reason("no_device", "this host has no AMD GPU")


def _rocm_name(node: Node) -> str:
    return f"GPU-{node.unique_id:016x}"
