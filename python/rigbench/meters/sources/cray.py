"""The counters of HPE Cray nodes: whole joules, which the node's controller updates at 10 Hz."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from pathlib import Path

from rigbench.linux.sysfs import read_bytes, read_number, read_text
from rigbench.meters.base import GPU, Machine, Meter, Recording
from rigbench.meters.counter import CounterMeter, CounterRecording
from rigbench.meters.inside import InsideReadings, InsideRecording, Reading
from rigbench.model import plausible
from rigbench.model.metrics import NODE

_ACCELERATOR = "accelerator"  # Not `gpu`, since nothing tells which of them a workload uses.
_MOST_WATTS = {NODE: plausible.NODE_WATTS, _ACCELERATOR: plausible.GPU_WATTS.most}
_USUAL_HZ = 10
_TRIES = 3


class CrayMeter(CounterMeter):
    source = "Cray pm_counters"

    def __init__(self, part: str, file: Path, refresh_s: float) -> None:
        self.part, self.file, self.refresh_s = part, file, refresh_s
        self.id, self.name = f"pm_counters/{file.name}", f"the Cray counter {file.name}"
        self.label = f"Cray {self.id}"
        self.most_watts = _MOST_WATTS.get(part, 2 * plausible.PACKAGE_WATTS)
        self.covers = (GPU,) if part == _ACCELERATOR else ()

    def read_uj(self) -> int:
        return self.read_timed()[0]

    def read_timed(self) -> tuple[int, float]:
        """Microjoules, and the time of that update by the controller, or 0 if it is not told."""
        joules, stamp_us = _parse(read_bytes(self.file))
        if stamp_us:
            return joules * 10**6, stamp_us / 1e6
        freshness = self.file.with_name("freshness")  # Older releases only count their updates.
        for _ in range(_TRIES):
            updates, (joules, _) = read_number(freshness), _parse(read_bytes(self.file))
            if updates == read_number(freshness):
                break
        return joules * 10**6, (updates or 0) * self.refresh_s

    def start(self) -> Recording:
        return _CrayRecording(self)


class _CrayRecording(InsideRecording, CounterRecording):
    def __init__(self, meter: CrayMeter) -> None:
        self._read_timed, self._clock_s = meter.read_timed, 0.0
        self._inside = InsideReadings(meter, unit_j=1.0)
        self._in_row: Reading | None = None
        self._startup_file = meter.file.with_name("startup")
        self._asked = self._startup_seen = time.monotonic()
        self._startup = read_text(self._startup_file)
        super().__init__(meter)
        # Where nothing tells when an update was made, only our own readings can time it.
        self.period_s = min(self.period_s, meter.refresh_s / (1 if self._clock_s else 10))

    def poll(self, for_row: bool = False) -> float | None:
        asked_before, self._asked, before_uj = self._asked, time.monotonic(), self._total_uj
        super().poll()
        if self._total_uj != before_uj:
            joules = self._total_uj / 1e6
            self._inside.add(Reading(asked_before, self._polled, self._clock_s, joules))
        if not for_row or not self._inside.readings:
            return None
        before, self._in_row = self._in_row, self._inside.readings[-1]
        if before is None or before is self._in_row or before.latest < self._sound_since:
            return None
        return before.watts_to(self._in_row)

    def poll_costly(self) -> None:
        """After a restart a counter may go on from where it stopped, and lack the time between."""
        now, startup = time.monotonic(), read_text(self._startup_file)
        if startup and self._startup and startup != self._startup:
            why = self._reason("impossible_reading", "was restarted during the trial")
            self._fail(self._startup_seen, now, why)
        if startup:
            self._startup, self._startup_seen = startup, now

    def close(self) -> None:
        self.poll_costly()
        super().close()

    def _read(self) -> int:
        microjoules, self._clock_s = self._read_timed()
        return microjoules


def discover(machine: Machine) -> Iterator[Meter]:
    folder = machine.sysfs / "cray/pm_counters"
    if not (folder / "energy").exists():
        return
    refresh_s = 1 / max(_first_number(folder / "raw_scan_hz") or _USUAL_HZ, 1)
    yield CrayMeter(NODE, folder / "energy", refresh_s)
    parts = {"cpu": "cpu", "memory": "dram"}
    if not machine.gpus:
        numbered = sorted(file.name.split("_")[0] for file in folder.glob("accel[0-9]*_energy"))
        parts |= dict.fromkeys(numbered or ["accel"], _ACCELERATOR)
    # A domain that the node lacks has its files too, with 0 in them.
    watts = {prefix: _first_number(folder / f"{prefix}_power") for prefix in parts}
    present = [each for each in parts if watts[each] or _first_number(folder / f"{each}_energy")]
    # An accelerator's figure may be of a module that has the CPU in it. Then the sum is too much.
    overlaps = sum(watts.values()) > 1.05 * (_first_number(folder / "power") or math.inf)
    for prefix in present:
        if not (overlaps and parts[prefix] == _ACCELERATOR):
            yield CrayMeter(parts[prefix], folder / f"{prefix}_energy", refresh_s)


def _parse(line: bytes) -> tuple[int, int]:
    """`VALUE J`, with `TIME us` after it on newer releases."""
    value, unit, *time_us = line.split()
    if unit != b"J":
        raise ValueError(f"its unit is {unit.decode(errors='replace')}, not J")
    return int(value), int(time_us[0]) if time_us[1:] == [b"us"] else 0


def _first_number(file: Path) -> int:
    first = (read_text(file) or "").partition(" ")[0]
    return int(first) if first.isdecimal() else 0
