"""All the energy meters of one window, and their totals."""

from __future__ import annotations

import time
from typing import NamedTuple

from rigbench.gpu.selection import Selection
from rigbench.measuring.hardware import NO_ENERGY, Hardware
from rigbench.measuring.token_bucket import Ration
from rigbench.meters.gpu import SHORT_WINDOW_S, GpuEnergyMeter, GpuMark
from rigbench.meters.rapl import RaplMeter
from rigbench.model import plausible
from rigbench.model.reading import Value, ratio, split, total
from rigbench.model.reason import Reason
from rigbench.model.records import Device
from rigbench.store import samples

_COUNTER_PERIOD_S = 1.0
_SHORTEST_POWER_SPAN_S = 0.009  # Below this, RAPL's millisecond steps show as noise.
_SHORT_RAPL_WINDOW_S = 0.01
_POWER_COLUMNS = {"cpu": samples.CPU_POWER, "dram": samples.DRAM_POWER}


class Mark(NamedTuple):
    """Every meter's total at one moment."""

    moment: float
    rapl: list[float]
    gpus: list[GpuMark]
    moved_from: float | None = None

    def moved(self, since: Mark, until: Mark) -> Mark:
        """This beginning of a span, moved on so that the span leaves out a pause."""
        moment = self.moment + until.moment - since.moment
        rapl = [value + new - old for value, old, new in zip(self.rapl, since.rapl, until.rapl)]
        gpus = [
            GpuMark(value.moment, None, value.integrated_j + new.integrated_j - old.integrated_j)
            for value, old, new in zip(self.gpus, since.gpus, until.gpus)
        ]
        return Mark(moment, rapl, gpus, self.moved_from or self.moment)


def gpu_prefix(index: int) -> str:
    return f"gpu{index}"


class Energy:
    """Counts from its construction, so construct it just before the window opens."""

    def __init__(self, hardware: Hardware, selection: Selection) -> None:
        self._hardware, self._selection = hardware, selection
        metered = any(gpu.uuid not in hardware.unmetered for gpu in selection.gpus)
        self.parts = hardware.rapl_parts + (["gpu"] if metered or selection.in_doubt else [])
        self.gpus = [GpuEnergyMeter(g, hardware.nvml.power_reader(g)) for g in selection.gpus]
        self._gpu_columns = [(f"{gpu_prefix(m.gpu.index)}_power_w", m) for m in self.gpus]
        self._zones = [RaplMeter(zone) for zone in hardware.rapl.zones]
        now = time.monotonic()
        by_kind: dict[str, list[RaplMeter]] = {}
        for meter in self._zones:
            by_kind.setdefault(meter.zone.kind, []).append(meter)
        self._groups = [
            (_POWER_COLUMNS.get(kind), meters, sum(meter.zone.most_watts for meter in meters))
            for kind, meters in by_kind.items()
        ]
        self._last_row = dict.fromkeys(_POWER_COLUMNS.values(), (now, 0.0))
        self._counted = now
        self._phase_readings = Ration(burst=8, per_second=1 / _COUNTER_PERIOD_S)

    def longest_gap_s(self) -> float:
        """How often `poll` must be called, whatever the sampling interval."""
        gaps = [meter.longest_gap_s for meter in self._zones]
        return min(gaps + [meter.longest_gap_s for meter in self.gpus], default=float("inf"))

    def poll(self, row: dict[str, float] | None = None) -> None:
        """Read the meters, and put each one's power since the last row into `row`."""
        for column, meters, most_w in self._groups:
            readings = [meter.poll() for meter in meters]
            if row is not None and column and None not in readings:
                now, joules = time.monotonic(), sum(readings)  # type: ignore[arg-type]
                then, before = self._last_row[column]
                if now - then > _SHORTEST_POWER_SPAN_S:
                    watts = (joules - before) / (now - then)
                    for meter in meters:
                        if meter.sound_since > then or watts > most_w:
                            break
                    else:
                        row[column] = watts
                    self._last_row[column] = (now, joules)
        for column, gpu in self._gpu_columns:
            reading = gpu.poll_power()
            if row is not None and reading is not None:
                row[column] = reading

    def poll_counters(self, now: float, *, phase_edge: bool = False) -> None:
        """Read the GPUs' counters if it is time to. Call it after `poll`."""
        is_due = now - self._counted >= _COUNTER_PERIOD_S
        if is_due or (phase_edge and self._phase_readings.take(now)):
            self._counted = now
            for meter in self.gpus:
                meter.poll_counter()

    def close(self, row: dict[str, float] | None = None) -> None:
        self.poll(row)
        for gpu in self.gpus:
            gpu.poll_counter(edge=True)
            gpu.close()
        for zone in self._zones:
            zone.close()

    def release(self) -> None:
        for zone in self._zones:
            zone.release()

    def first_mark(self, moment: float) -> Mark:
        """The mark at which the window opened. Take it after the first `poll`."""
        rapl = [meter.mark(moment) for meter in self._zones]
        return Mark(moment, rapl, [meter.first_mark(moment) for meter in self.gpus])

    def last_mark(self, moment: float) -> Mark:
        """The mark at which the window closed. Take it after `close`."""
        rapl = [meter.mark(moment) for meter in self._zones]
        return Mark(moment, rapl, [meter.last_mark(moment) for meter in self.gpus])

    def mark(self, moment: float) -> Mark:
        rapl = [meter.mark(moment) for meter in self._zones]
        return Mark(moment, rapl, [meter.mark(moment) for meter in self.gpus])

    def rapl_j(self, part: str, mark: Mark) -> float:
        """The running total, whatever the counters' health."""
        return sum(j for meter, j in zip(self._zones, mark.rapl) if meter.zone.kind == part)

    def totals(self, begin: Mark, end: Mark) -> dict[str, Value]:
        zones = list(zip(self._zones, self._zone_values(begin, end)))
        values: dict[str, Value] = {}
        for part in ("cpu", "dram"):
            reason = self._hardware.rapl.missing.get(part)
            of_part = (joules for meter, joules in zones if meter.zone.kind == part)
            values[f"{part}_energy_j"] = Reason("unreadable", reason) if reason else total(of_part)
        of_gpus = (m.energy_j(*marks)[0] for m, *marks in zip(self.gpus, begin.gpus, end.gpus))
        problem = self._selection.problem
        values["gpu_energy_j"] = Reason("unreadable", problem) if problem else total(of_gpus)
        of_parts = (values[f"{part}_energy_j"] for part in self.parts)
        values["energy_j"] = total(of_parts) if self.parts else Reason("no_parts", NO_ENERGY)
        return values

    def devices(self, begin: Mark, end: Mark, gpu_states: list[dict[str, Value]]) -> list[Device]:
        devices: list[Device] = []
        for zone, joules in zip((m.zone for m in self._zones), self._zone_values(begin, end)):
            metrics, missing = split({"energy_j": joules})
            devices.append(
                Device(
                    kind=zone.kind,
                    id=zone.id,
                    column=zone.kind,
                    energy_method=None if missing else "counter",
                    metrics=metrics,
                    missing=missing,
                )
            )
        for meter, first, last, state in zip(self.gpus, begin.gpus, end.gpus, gpu_states):
            joules, method = meter.energy_j(first, last)
            values = {
                "energy_j": joules,
                "counter_energy_j": meter.counted_j(first, last),
                "integrated_energy_j": meter.integrated_j(first, last),
                "mean_power_w": ratio(joules, end.moment - begin.moment),
                **state,
            }
            metrics, missing = split(dict.fromkeys(values, joules) if meter.lost else values)
            devices.append(
                Device(
                    kind="gpu",
                    id=meter.gpu.uuid,
                    column=gpu_prefix(meter.gpu.index),
                    energy_method=method,
                    metrics=metrics,
                    missing=missing,
                )
            )
        return devices

    def shortest_window_s(self) -> float:
        """Below this, the counters' steps are a large part of the result."""
        return SHORT_WINDOW_S if self.gpus else _SHORT_RAPL_WINDOW_S if self._zones else 0.0

    def flags(self, begin: Mark, end: Mark) -> list[tuple[str, str]]:
        spans = zip(self.gpus, begin.gpus, end.gpus)
        flags = [flag for meter, *marks in spans for flag in meter.flags(*marks).items()]
        flags += [plausible.flag(meter.impossible) for meter in self._zones if meter.impossible]
        if end.moment - begin.moment < (shortest_s := self.shortest_window_s()):
            detail = f"the trial took under {shortest_s:g} s, too short for its energy to be exact"
            flags.append(("short_window", detail))
        if any(entry.startswith("MIG-") for entry in self._selection.ids or ()):
            flags.append(("gpu_shared", "a MIG slice has no meter: the figures are its board's"))
        return flags

    def _zone_values(self, begin: Mark, end: Mark) -> list[Value]:
        span = (begin.moved_from or begin.moment, end.moment)
        marks = zip(self._zones, begin.rapl, end.rapl)
        return [meter.energy_j(first, last, span) for meter, first, last in marks]
