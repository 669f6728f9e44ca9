"""RAPL, through powercap: the zones that add up to the CPU and DRAM totals, each counted once."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.linux.system import socket_count, user_name
from rigbench.meters.base import Machine, Meter, NoMeter, Recording
from rigbench.meters.counter import CounterMeter, CounterRecording
from rigbench.model import plausible
from rigbench.model.reason import Reason

Kind = Literal["cpu", "dram", "platform"]

_ZONE = re.compile(r"intel-rapl(-mmio)?:[0-9a-f]+(:[0-9a-f]+)?")
_PACKAGE = re.compile(r"package-(\d+)(-die-\d+)?")
_ONE_COUNTER_PER_SOCKET = ("ven0002", "ven0009")  # AMD and Hygon repeat it for each die.
_FROZEN_AFTER_S = 0.25
_NO_ZONES = Reason(
    "no_driver",
    "this host shows no RAPL counters: virtual machines have none, and bare metal needs a module",
    "sudo modprobe intel_rapl_msr",
)
_NOT_X86 = Reason("no_device", "only x86 CPUs have RAPL counters, and no other meter was found")
_DANGLING = (
    "the links in {folder} lead nowhere, as in a container; "
    "mount the host's /sys there and set RIGBENCH_SYSFS to it"
)


class RaplMeter(CounterMeter):
    source, refresh_s = "RAPL", 0.001

    def __init__(self, kind: Kind, id: str, path: Path, range_uj: int, most_watts: float) -> None:
        self.part, self.id = kind, id  # "package-0", "package-0/dram" or "psys"
        self.name, self.label = f"the RAPL counter of {id}", f"RAPL {id}"
        self.counter, self.range_uj, self.most_watts = path / "energy_uj", range_uj, most_watts
        self.is_device_only = kind == "platform"  # What psys includes differs between boards.

    def read_uj(self) -> int:
        return int(read_bytes(self.counter))

    def start(self) -> Recording:
        return _RaplRecording(self)


class _RaplRecording(CounterRecording):
    """Keeps the file open, which makes each reading several times cheaper."""

    def __init__(self, meter: RaplMeter) -> None:
        self._path, self._descriptor = str(meter.counter), -1
        super().__init__(meter)

    def release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def _read(self) -> int:
        return int(os.pread(self._descriptor, 32, 0))

    def _read_afresh(self) -> int:
        self.release()  # The driver may have been reloaded.
        self._descriptor = os.open(self._path, os.O_RDONLY)
        return self._read()


def discover(machine: Machine) -> Iterator[Meter | NoMeter]:
    root = machine.sysfs
    folder = root / "class/powercap"
    paths = _zone_paths(folder) or _zone_paths(root / "devices/virtual/powercap", "*/*", "*/*/*")
    names = {path: read_text(path / "name") for path in paths}
    problem = None if paths else _NO_ZONES if _is_x86(root) else _NOT_X86
    if unnamed := [path for path, name in names.items() if name is None]:  # It may be a socket.
        dangling = _DANGLING.format(folder=folder)
        why = f"cannot read {unnamed[0]}/name" if unnamed[0].exists() else dangling
        problem = Reason("unreadable", why)
    if problem:
        yield from (NoMeter("cpu", problem), NoMeter("dram", problem))
        return

    chosen = _choose(names, _repeats_dies(root))
    packages = max(sum(kind == "cpu" for kind, _, _ in chosen), 1)
    gpus_w = len(machine.gpus) * plausible.PLATFORM_WATTS_PER_GPU
    most_w = {"dram": plausible.DRAM_WATTS, "platform": packages * plausible.PACKAGE_WATTS + gpus_w}
    meters, gaps = [], []
    for kind, zone_id, path in chosen:
        range_uj = read_number(path / "max_energy_range_uj")
        problem = _unreadable(path / "energy_uj")
        if range_uj and range_uj > 0 and not problem:
            watts = most_w.get(kind) or _package_watts(path)
            meters.append(RaplMeter(kind, zone_id, path, range_uj, watts))
        else:
            no_range = Reason("unreadable", f"cannot read {path}/max_energy_range_uj")
            gaps.append(NoMeter(kind, problem or no_range))
    for meter in _frozen(meters):
        why = f"{meter.name} stands still, as in some virtual machines; measure on bare metal"
        if read_number(meter.counter) is None:
            why = f"{meter.counter} holds no number"
        gaps.append(NoMeter(meter.part, Reason("unreadable", why)))
    gaps += _absent_zones(root, chosen)
    yield from (gap for gap in gaps if gap.part != "platform")
    yield from (meter for meter in meters if meter.part not in {gap.part for gap in gaps})


def _package_watts(path: Path) -> float:
    """Only a package's limits say what it can draw: those of other zones are seldom set."""
    limits_w = [(read_number(file) or 0) / 1e6 for file in path.glob("constraint_*_uw")]
    return plausible.most_watts(limits_w, plausible.PACKAGE_WATTS)


def _zone_paths(folder: Path, *patterns: str) -> list[Path]:
    try:
        # Listed by name, since a glob drops dangling links.
        found = [p for each in patterns for p in folder.glob(each)] or list(folder.iterdir())
    except OSError:
        return []
    by_name = {path.name: path for path in found if _ZONE.fullmatch(path.name)}
    # The mmio route comes last, so that it only fills gaps.
    return [by_name[name] for name in sorted(by_name, key=lambda n: ("mmio" in n, len(n), n))]


def _is_x86(root: Path) -> bool:
    modalias = read_text(root / "devices/system/cpu/modalias")
    return bool(re.match("cpu:type:x86|x86|i[3-6]86", modalias or os.uname().machine))


def _repeats_dies(root: Path) -> bool:
    modalias = read_text(root / "devices/system/cpu/modalias")
    if modalias:
        return any(vendor in modalias for vendor in _ONE_COUNTER_PER_SOCKET)
    return bool(re.search("AuthenticAMD|HygonGenuine", read_text("/proc/cpuinfo") or ""))


def _choose(names: dict[Path, str | None], repeats_dies: bool) -> list[tuple[Kind, str, Path]]:
    by_folder = {path.name: name or "" for path, name in names.items()}
    chosen: dict[str, tuple[Kind, str, Path]] = {}
    routes: dict[tuple[str, str], bool] = {}
    for path, name in names.items():
        top = by_folder.get(":".join(path.name.split(":")[:2]), "")
        package = _PACKAGE.fullmatch(top)
        if top.startswith("psys") and name == top:
            chosen.setdefault(top, ("platform", top, path))
        elif package and name in (top, "dram"):
            kind: Kind = "dram" if name == "dram" else "cpu"
            mmio = "mmio" in path.name
            if routes.setdefault((kind, package[1]), mmio) != mmio:
                continue
            owner = f"package-{package[1]}" if repeats_dies else top
            zone_id = f"{owner}/dram" if kind == "dram" else owner
            chosen.setdefault(zone_id, (kind, zone_id, path))
    return sorted(chosen.values())


def _unreadable(counter: Path) -> Reason | None:
    try:
        read_bytes(counter)
    except PermissionError:
        why = "only root may read the RAPL counters, and a grant takes effect at the next login"
        return Reason("no_permission", why, f"rigbench provision --tags msr -e user={user_name()}")
    except OSError as error:
        return Reason("unreadable", f"cannot read {counter}: {error.strerror}")
    return None


def _frozen(meters: list[RaplMeter]) -> list[RaplMeter]:
    first = {meter: read_number(meter.counter) for meter in meters}
    deadline = time.monotonic() + _FROZEN_AFTER_S
    while first and time.monotonic() < deadline:
        time.sleep(0.002)
        first = {meter: uj for meter, uj in first.items() if read_number(meter.counter) == uj}
    return list(first)


def _absent_zones(root: Path, found: list[tuple[Kind, str, Path]]) -> Iterator[NoMeter]:
    """The kernel makes no zone for a domain that read zero at boot, which would shrink a total."""
    packages = [zone_id for kind, zone_id, _ in found if kind == "cpu"]
    with_dram = [zone_id.split("/")[0] for kind, zone_id, _ in found if kind == "dram"]
    sockets = socket_count(root)
    covered = len({package.split("-")[1] for package in packages})
    if not with_dram:
        yield NoMeter("dram", Reason("no_device", "this CPU has no DRAM domain"))
    if not packages:
        yield NoMeter("cpu", Reason("no_device", "RAPL has no package zone on this host"))
    elif covered < sockets:
        reason = Reason("no_device", f"RAPL shows only {covered} of this host's {sockets} sockets")
        yield from (NoMeter("cpu", reason), NoMeter("dram", reason))
    if without := [package for package in packages if package not in with_dram]:
        why = f"{without[0]} has no DRAM domain, though others have"
        yield NoMeter("dram", Reason("no_device", why))
