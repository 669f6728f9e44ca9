"""Who may read the RAPL energy counters."""

from __future__ import annotations

import stat
from pathlib import Path

from rigbench.linux.sysfs import sysfs_root


def counters() -> list[Path]:
    return sorted((sysfs_root() / "class/powercap").glob("intel-rapl*/energy_uj"))


def sole_reader(file: Path) -> str | None:
    """The group that can read the file, if others cannot."""
    if file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH) != stat.S_IRGRP:
        return None
    try:
        return file.group()
    except KeyError:
        return None
