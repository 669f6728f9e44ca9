"""Finding the RAPL zones that add up to the CPU and DRAM totals, each counted once."""

from __future__ import annotations

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.model import plausible

Kind = Literal["cpu", "dram", "platform"]

_ZONE = re.compile(r"intel-rapl(-mmio)?:[0-9a-f]+(:[0-9a-f]+)?")
_PACKAGE = re.compile(r"package-(\d+)(-die-\d+)?")
_ONE_COUNTER_PER_SOCKET = ("ven0002", "ven0009")  # AMD and Hygon repeat it for each die.
_PATIENCE_S = 0.25  # A live counter moves every millisecond.

_GRANT = "run `rigbench provision --tags msr -e user=$USER` and log in again"
_NO_ZONES = (
    "this host shows no RAPL counters; virtual machines have none, "
    "and on bare metal `sudo modprobe intel_rapl_msr` adds them"
)
_DANGLING = (
    "the links in {folder} lead nowhere, as in a container; "
    "mount the host's /sys there and set RIGBENCH_SYSFS to it"
)


@dataclass(frozen=True)
class Zone:
    kind: Kind
    id: str  # "package-0", "package-0/dram" or "psys"
    path: Path
    range_uj: int
    most_watts: float = plausible.PACKAGE_WATTS  # It cannot draw more.


@dataclass
class Rapl:
    zones: list[Zone] = field(default_factory=list)  # Only of kinds whose every zone is readable.
    missing: dict[str, str] = field(default_factory=dict)  # By kind.


def discover(root: Path, gpus: int = 0) -> Rapl:
    folder = root / "class/powercap"
    paths = _zone_paths(folder) or _zone_paths(root / "devices/virtual/powercap", "*/*", "*/*/*")
    names = {path: read_text(path / "name") for path in paths}
    if not paths:
        return _nothing(_NO_ZONES)
    for path, name in names.items():
        if name is None:  # It may be a socket, so no total can be trusted.
            exists = path.exists()
            return _nothing(
                f"cannot read {path}/name" if exists else _DANGLING.format(folder=folder)
            )

    chosen = _choose(names, _repeats_dies(root))
    packages = max(sum(kind == "cpu" for kind, _, _ in chosen), 1)
    platform_w = packages * plausible.PACKAGE_WATTS + gpus * plausible.PLATFORM_WATTS_PER_GPU
    rapl = Rapl()
    for kind, zone_id, path in chosen:
        range_uj = read_number(path / "max_energy_range_uj")
        problem = _unreadable(path / "energy_uj")
        if range_uj and range_uj > 0 and not problem:
            most_w = {"dram": plausible.DRAM_WATTS, "platform": platform_w}.get(kind)
            rapl.zones.append(Zone(kind, zone_id, path, range_uj, most_w or _package_watts(path)))
        else:
            rapl.missing.setdefault(kind, problem or f"cannot read {path}/max_energy_range_uj")
    for zone in _frozen(rapl.zones):
        if read_number(zone.path / "energy_uj") is None:
            rapl.missing.setdefault(zone.kind, f"{zone.path}/energy_uj holds no number")
        rapl.missing.setdefault(
            zone.kind,
            f"the RAPL counter of {zone.id} stands still, as in some virtual machines; "
            "measure on bare metal",
        )
    _require_every_socket(rapl, root, [(kind, zone_id) for kind, zone_id, _ in chosen])
    rapl.zones = [zone for zone in rapl.zones if zone.kind not in rapl.missing]
    return rapl


def _package_watts(path: Path) -> float:
    """Only a package's limits say what it can draw: those of other zones are seldom set."""
    limits_w = [(read_number(file) or 0) / 1e6 for file in path.glob("constraint_*_uw")]
    return plausible.most_watts(limits_w, plausible.PACKAGE_WATTS)


def _nothing(reason: str) -> Rapl:
    return Rapl(missing={"cpu": reason, "dram": reason})


def _zone_paths(folder: Path, *patterns: str) -> list[Path]:
    try:
        # Listed by name, since a glob drops dangling links.
        found = [p for each in patterns for p in folder.glob(each)] or list(folder.iterdir())
    except OSError:
        return []
    by_name = {path.name: path for path in found if _ZONE.fullmatch(path.name)}
    # The mmio route comes last, so that it only fills gaps.
    return [by_name[name] for name in sorted(by_name, key=lambda n: ("mmio" in n, len(n), n))]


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


def _unreadable(counter: Path) -> str | None:
    try:
        read_bytes(counter)
    except PermissionError:
        return f"only root may read the RAPL counters; {_GRANT}"
    except OSError as error:
        return f"cannot read {counter}: {error.strerror}"
    return None


def _frozen(zones: list[Zone]) -> list[Zone]:
    first = {zone: read_number(zone.path / "energy_uj") for zone in zones}
    deadline = time.monotonic() + _PATIENCE_S
    while first and time.monotonic() < deadline:
        time.sleep(0.002)
        first = {z: uj for z, uj in first.items() if read_number(z.path / "energy_uj") == uj}
    return list(first)


def _require_every_socket(rapl: Rapl, root: Path, found: list[tuple[Kind, str]]) -> None:
    """The kernel makes no zone for a domain that read zero at boot, which would shrink a total."""
    packages = [zone_id for kind, zone_id in found if kind == "cpu"]
    with_dram = [zone_id.split("/")[0] for kind, zone_id in found if kind == "dram"]
    topology = root.glob("devices/system/cpu/cpu[0-9]*/topology/physical_package_id")
    sockets = len({read_number(path) for path in topology} - {None, -1})
    covered = len({package.split("-")[1] for package in packages})
    if not packages:
        rapl.missing["cpu"] = "RAPL has no package zone on this host"
    elif covered < sockets:
        reason = f"RAPL shows only {covered} of this host's {sockets} sockets"
        rapl.missing.setdefault("cpu", reason)
        if with_dram:
            rapl.missing.setdefault("dram", reason)
    if not with_dram:
        rapl.missing["dram"] = "this CPU has no DRAM domain"
    elif without := [package for package in packages if package not in with_dram]:
        rapl.missing.setdefault("dram", f"{without[0]} has no DRAM domain, though others have")
