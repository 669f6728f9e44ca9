"""What the roles need to know of a host, gathered in one visit and without root."""

from __future__ import annotations

import grp
import os
import platform
import pwd
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rigbench.host.provision import pci, programs
from rigbench.sensors.sysfs import read_text, sysfs_root

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_UNIT_FOLDERS = ("lib/systemd/system", "usr/local/lib/systemd/system", "etc/systemd/system")


def survey(platforms: Sequence[str], user: str | None, root: Path = Path("/")) -> dict[str, Any]:
    release = _os_release(root)
    name = f"{release.get('ID', 'linux').capitalize()}_{release.get('VERSION_ID', '')}"
    is_root = os.geteuid() == 0
    known = {"platform": name, "root": is_root, "refusal": ""}
    if name not in platforms or platform.machine() not in _ARCHITECTURES:
        return known | {
            "refusal": f"provisioning knows {', '.join(platforms).replace('_', ' ')}, on x86-64 "
            f"and arm64; this is {release.get('PRETTY_NAME', 'an unknown system')} on "
            f"{platform.machine()}. Nothing was changed, and experiments still run here."
        }
    login = (is_root and os.environ.get("SUDO_USER")) or pwd.getpwuid(os.geteuid()).pw_name
    return known | {
        "distribution": release["ID"],
        "codename": release["VERSION_CODENAME"],
        "architecture": _ARCHITECTURES[platform.machine()],
        "kernel": platform.release(),
        "login": login,
        "groups_of": {x: _groups(x) for x in (login, user) if x},
        "groups": [group.gr_name for group in grp.getgrall()],
        "packages": installed_packages(),
        "services": _services(root),
        "local_services": [unit.stem for unit in root.glob("etc/systemd/system/*.service")],
        "systemd": (root / "run/systemd/system").is_dir(),
        "docker": programs.find("dockerd") is not None,
        "gpus": pci.gpus(),
        "rapl_groups": [sole_reader(counter) for counter in rapl_counters()],
    }


def installed_packages() -> dict[str, str]:
    """Versions by name. A package whose installation broke off does not count."""
    listing = programs.run("dpkg-query", "-W", "-f=${db:Status-Status} ${Package} ${Version}\n")
    rows = (line.split() for line in listing.splitlines())
    return {row[1]: row[2] for row in rows if row[0] == "installed"}


def rapl_counters() -> list[Path]:
    return sorted((sysfs_root() / "class/powercap").glob("intel-rapl*/energy_uj"))


def sole_reader(file: Path) -> str | None:
    """The group that can read the file, if others cannot."""
    if file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) != stat.S_IRGRP:
        return None
    try:
        return file.group()
    except KeyError:
        return None


def _os_release(root: Path) -> dict[str, str]:
    text = read_text(root / "etc/os-release") or read_text(root / "usr/lib/os-release") or ""
    pairs = (line.partition("=") for line in text.splitlines())
    return {key: value.strip("\"'") for key, _, value in pairs}


def _groups(user: str) -> list[str] | None:
    """None: there is no such user."""
    try:
        numbers = os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
    except KeyError:
        return None
    return [group.gr_name for group in grp.getgrall() if group.gr_gid in numbers]


def _services(root: Path) -> list[str]:
    """Those that could start: installed, and not masked."""
    units = [unit for folder in _UNIT_FOLDERS for unit in (root / folder).glob("*.service")]
    masked = {unit.stem for unit in units if unit.resolve() == Path(os.devnull)}
    scripts = {script.name for script in (root / "etc/init.d").glob("*")}
    return sorted(({unit.stem for unit in units} | scripts) - masked)
