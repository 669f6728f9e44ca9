"""sysstat: the load of each core, disk and network interface."""

from __future__ import annotations

import math
import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from rigbench.linux.sysfs import sysfs_root
from rigbench.logs.formats.sar import Row, rows
from rigbench.model import plausible
from rigbench.model.reason import Reason, Unavailable
from rigbench.monitors.base import MonitorResult
from rigbench.monitors.program import PLAIN_OUTPUT, Program, ProgramMonitor, find
from rigbench.monitors.timeline import Timeline, result

# For each kind of row, our names for its columns. sysstat's "kB" is 1024 bytes.
_FIGURES = {
    "CPU": {"%iowait": ("iowait_percent", 1), "%steal": ("steal_percent", 1)},
    "DEV": {
        "rkB/s": ("disk_read_bytes_per_second", 1024),
        "wkB/s": ("disk_write_bytes_per_second", 1024),
        "%util": ("disk_busy_percent", 1),
    },
    "IFACE": {
        "rxkB/s": ("network_received_bytes_per_second", 1024),
        "txkB/s": ("network_sent_bytes_per_second", 1024),
    },
}
_RATES = [name for kind in _FIGURES.values() for name, unit in kind.values() if unit == 1024]
_METRICS = [
    f"sysstat_{name}"
    for name in ("cpu_percent", "busiest_core_percent", "iowait_percent", "steal_percent", *_RATES)
]
_SADC_FOLDERS = [
    f"/usr/{lib}/{name}" for lib in ("lib", "libexec", "lib64") for name in ("sysstat", "sa")
]
_BUSIEST = "sysstat_busiest_core_percent"
# Its clock and the kernel's counts are read a little apart, so a share can come out a little over.
_SHARE = plausible.Bounds(-5, 105, "%")
_RECORDING = "sysstat.sa"


def find_sysstat() -> tuple[str, str]:
    """The recorder, and the program that reads its files."""
    return find(["sadc"], _SADC_FOLDERS, "sysstat"), find(["sadf"], [], "sysstat")


def create() -> Sysstat:
    return Sysstat()


class Sysstat(ProgramMonitor):
    metrics = _METRICS
    ended_early = Reason("unreadable", "sadc ended during the trial; see monitors/sysstat.log")

    def _launch(self, interval_s: float) -> Program:
        self._interval_s = max(1, round(interval_s))  # It takes whole seconds only.
        recording = self._folder / _RECORDING
        recording.unlink(missing_ok=True)
        sadc, self._sadf = find_sysstat()
        command = [sadc, "-S", "DISK", str(self._interval_s), str(recording)]
        program = Program(command, self._folder / "sysstat.log")
        if not program.await_ready(lambda: recording.exists() and recording.stat().st_size > 0):
            why = f"sadc did not start: {program.output().strip()[-200:]}"
            raise Unavailable(Reason("unreadable", why))
        # Its own stamps are whole seconds, so intervals are counted from here.
        self._began = time.monotonic()
        return program

    def _sum_up(self, opened: float, closed: float) -> MonitorResult:
        columns = ("device", "metric", "value")
        with Timeline(self._folder / "sysstat.csv", columns, opened, closed) as timeline:
            for table in (["-u", "-P", "ALL"], ["-d", "-p"], ["-n", "DEV"]):
                self._add_table(self._read(table), timeline)
        # The recording's format changes with the version, so it is of no use off this host.
        (self._folder / _RECORDING).unlink()
        means = timeline.means()
        cores = [mean for name, mean in means.items() if name.isdigit()]
        if not cores and not timeline.impossible:
            why = f"no whole sysstat interval of {self._interval_s} s lies within the trial"
            return result(_METRICS, {}, Reason("too_short", why))
        if cores and _BUSIEST not in timeline.impossible:
            means[_BUSIEST] = max(cores)
        reason = Reason("no_device", "sysstat lists no such hardware device on this host")
        return result(_METRICS, {**means, **timeline.impossible}, reason)

    def _read(self, table: list[str]) -> Iterator[Row]:
        command = [self._sadf, "-d", "-U", str(self._folder / _RECORDING), "--", *table]
        env = {**os.environ, **PLAIN_OUTPUT}
        with (self._folder / "sysstat.log").open("a") as log:
            sadf = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=env, text=True)
        with sadf:
            yield from rows(sadf.stdout or ())

    def _add_table(self, table: Iterable[Row], timeline: Timeline) -> None:
        ended = self._began
        for _, group in groupby(table, key=lambda row: row.time):
            interval = list(group)
            seconds = interval[0].interval_s or self._interval_s
            began, ended = ended, ended + seconds
            inside = timeline.holds(began, ended)
            totals: dict[str, float] = defaultdict(float)
            for row in interval:
                device = f"cpu{row.item}".removesuffix("all") if row.kind == "CPU" else row.item
                for_host = _counts_for_host(row)
                for name, reading in _figures(row):
                    metric = f"sysstat_{name}" if for_host else _BUSIEST
                    counts = inside and (for_host or name == "cpu_percent")
                    bounds = plausible.BYTES_PER_SECOND if name in _RATES else _SHARE
                    value = timeline.checked(metric, reading, bounds, counts=counts)
                    if value is not None and bounds is _SHARE:
                        value = min(max(value, 0), 100)
                    timeline.write(ended, (device, name, value))
                    if value is not None and counts:
                        totals[metric if for_host else str(row.item)] += value
            if inside:
                for name, total in totals.items():
                    timeline.add(name, total, seconds)


def _figures(row: Row) -> Iterator[tuple[str, float]]:
    values = {column: math.nan if each is None else each for column, each in row.values.items()}
    if "%idle" in values and "%iowait" in values:
        yield "cpu_percent", round(100 - values["%idle"] - values["%iowait"], 2)
    for column, (name, unit) in _FIGURES.get(row.kind or "", {}).items():
        if column in values:
            yield name, round(values[column] * unit, 2)


def _counts_for_host(row: Row) -> bool:
    """RAID, LVM, bonds and bridges repeat the traffic of the hardware beneath them."""
    if row.kind == "CPU":
        return row.item == "all"
    kind = "block" if row.kind == "DEV" else "net"
    return (sysfs_root() / "class" / kind / str(row.item).replace("/", "!") / "device").exists()
