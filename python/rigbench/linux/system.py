"""The whole host's CPU use, memory, swapping, boot id, governors and temperature."""

from __future__ import annotations

import getpass
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from rigbench.linux.sysfs import keyed_number, read_bytes, read_number, read_text
from rigbench.model import plausible
from rigbench.model.reading import Value
from rigbench.model.reason import Reason

TICKS_PER_S = os.sysconf("SC_CLK_TCK")
PROC = "/proc"
_ROUNDING_S = 0.1  # The kernel's count of time waiting for I/O can go back by some ticks.


class CpuTimes(NamedTuple):
    """Seconds since boot, summed over the CPUs."""

    total: float
    busy: float
    by_processes: float  # Leaves out interrupts, which a workload causes but is not charged for.
    moment: float

    def busy_since(self, earlier: CpuTimes) -> Value:
        """In percent of all the CPUs."""
        elapsed, busy = self.total - earlier.total, self.busy - earlier.busy
        # Time that a hypervisor took may be counted as idle too, so the total can be double.
        most_s = 2 * plausible.cpu_time(self.moment - earlier.moment).most
        if not (-_ROUNDING_S <= busy <= elapsed + _ROUNDING_S and elapsed <= most_s):
            return Reason("impossible_reading", "the CPU times in /proc/stat leapt or went back")
        if elapsed <= 0:
            return Reason("too_short", "the window is shorter than the kernel's accounting tick")
        return min(100.0, 100 * max(busy, 0) / elapsed)


def cpu_times() -> CpuTimes:
    user, nice, system, idle, iowait, irq, softirq, steal = map(
        int, read_bytes(f"{PROC}/stat").split(None, 9)[1:9]
    )
    by_processes = user + nice + system + steal
    busy = by_processes + irq + softirq
    total, busy_s, by_processes_s = (
        ticks / TICKS_PER_S for ticks in (busy + idle + iowait, busy, by_processes)
    )
    return CpuTimes(total, busy_s, by_processes_s, time.monotonic())


def cpu_s_outside(cpus: Collection[int]) -> float:
    """`CpuTimes.by_processes` of all the other CPUs."""
    rows = (line.split() for line in read_bytes(f"{PROC}/stat").splitlines()[1:])
    others = (row for row in rows if row[0].startswith(b"cpu") and int(row[0][3:]) not in cpus)
    return sum(int(row[column]) for row in others for column in (1, 2, 3, 8)) / TICKS_PER_S


def used_memory_bytes() -> int | None:
    """MemTotal less MemAvailable."""
    data = read_bytes(f"{PROC}/meminfo")
    whole, available = keyed_number(data, b"MemTotal:"), keyed_number(data, b"MemAvailable:")
    if whole is None or available is None or not 0 <= available < whole:
        return None
    return (whole - available) * 1024


def boot_id() -> str | None:
    return read_text("/proc/sys/kernel/random/boot_id")


def swapped_pages() -> int:
    try:
        data = read_bytes(f"{PROC}/vmstat")
    except OSError:
        return 0
    return sum(keyed_number(data, key) or 0 for key in (b"\npswpin ", b"\npswpout "))


def socket_count(root: Path) -> int:
    """0 where sysfs does not tell."""
    topology = root.glob("devices/system/cpu/cpu[0-9]*/topology/physical_package_id")
    return len(set(map(read_number, topology)) - {None, -1})


class Cpus:
    """The CPUs' files in sysfs, found once."""

    def __init__(self, root: Path) -> None:
        self._root = root
        cpus = root / "devices/system/cpu"
        self._governors = sorted(cpus.glob("cpufreq/policy*/scaling_governor"))
        self._throttles = sorted(cpus.glob("cpu*/thermal_throttle/*_throttle_count"))

    def governors(self) -> list[str | None]:
        return [read_text(path) for path in self._governors]

    def throttle_events(self) -> int:
        return sum(read_number(path) or 0 for path in self._throttles)

    def temperatures_c(self) -> list[Value]:
        paths: list[Path] = []
        for name in self._root.glob("class/hwmon/hwmon*/name"):
            if read_text(name) in ("coretemp", "k10temp", "zenpower", "cpu_thermal"):
                paths += name.parent.glob("temp*_input")
        for kind in self._root.glob("class/thermal/thermal_zone*/type"):
            if read_text(kind) in ("x86_pkg_temp", "cpu-thermal"):
                paths.append(kind.with_name("temp"))
        readings = [value for value in map(read_number, paths) if value is not None]
        return [plausible.CHIP_CELSIUS.check(r / 1000, "a CPU's thermometer") for r in readings]


def user_name() -> str:
    """Or the uid, if the user has no name, as in some containers."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(os.getuid())
