"""All the energy meters of one window, and their totals."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Optional

from rigbench.gpu.selection import Selection, sharing
from rigbench.measuring.hardware import NO_ENERGY, NO_METER, Hardware
from rigbench.measuring.token_bucket import TokenBucket
from rigbench.meters.base import GPU, Mark, Pause, Recording
from rigbench.meters.discovery import summed_parts
from rigbench.model import plausible
from rigbench.model.metrics import NODE
from rigbench.model.reading import Value, ratio, split, total
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import Device
from rigbench.store.samples import power_column

_COSTLY_PERIOD_S = 1.0
_IN_MODULE = Reason("unsupported", "the GPU shares a package with the CPU, so see module_energy_j")
_Poll = Callable[[bool], Optional[float]]


class Marks(NamedTuple):
    """Every meter's mark at one moment."""

    moment: float
    each: list[Mark]

    def skipping(self, since: Marks, until: Marks) -> Marks:
        """This beginning of a span, moved later so that the span leaves out a pause."""
        each = list(map(Mark.skipping, self.each, since.each, until.each))
        return Marks(self.moment + until.moment - since.moment, each)


class Energy:
    """Counts from its construction, so construct it just before the window opens."""

    def __init__(self, hardware: Hardware, selection: Selection) -> None:
        self._hardware, self._selection = hardware, selection
        self.parts = summed_parts(hardware.readable_parts(selection))
        meters = hardware.meters(selection)
        # The finest meters start last, nearest to the window's opening.
        started = {id(m): m.start() for m in sorted(meters, key=lambda meter: -meter.refresh_s)}
        self.recordings = [started[id(meter)] for meter in meters]
        by_column: dict[str | None, list[_Poll]] = {}
        for meter, recording in zip(meters, self.recordings):
            column = None if meter.is_device_only else power_column(meter.column)
            by_column.setdefault(column, []).append(recording.poll)
        self._polls = [(column, _added(polls)) for column, polls in by_column.items()]
        self._costly_at = time.monotonic()
        self._phase_readings = TokenBucket(burst=8, per_second=1 / _COSTLY_PERIOD_S)

    def longest_gap_s(self) -> float:
        """How often `poll` must be called, whatever the sampling interval."""
        return min((recording.period_s for recording in self.recordings), default=math.inf)

    def shortest_span_s(self, seconds: float) -> float:
        """Below this, the meters' steps are a large part of the figures of a span so long."""
        return max((each.shortest_span_s(seconds) for each in self.recordings), default=0)

    def poll(self, row: dict[str, float] | None = None) -> None:
        """Read the meters, and put their power into `row`."""
        for_row = row is not None
        for column, poll in self._polls:
            watts = poll(for_row)
            if row is not None and watts is not None and column:
                row[column] = watts

    def extra_poll_at(self) -> float:
        return min([recording.extra_poll_at for recording in self.recordings], default=math.inf)

    def poll_extra(self, now: float) -> None:
        """Read only those meters that want it by now."""
        for recording in self.recordings:
            if recording.extra_poll_at <= now:
                recording.poll()

    def poll_costly(self, now: float, *, phase_edge: bool = False) -> None:
        """Take the readings that must be rare, if it is time to. Call it after `poll`."""
        is_due = now - self._costly_at >= _COSTLY_PERIOD_S
        if is_due or (phase_edge and self._phase_readings.take(now)):
            self._costly_at = now
            for recording in self.recordings:
                recording.poll_costly()

    def close(self, row: dict[str, float] | None = None) -> None:
        self.poll(row)
        for recording in self.recordings:
            recording.close()
        self.release()

    def release(self) -> None:
        for recording in self.recordings:
            recording.release()

    def programs_cpu_s(self) -> float:
        return sum(recording.programs_cpu_s() for recording in self.recordings)

    def first_marks(self, moment: float) -> Marks:
        """At the window's opening. Take them after the first `poll`."""
        return Marks(moment, [recording.first_mark(moment) for recording in self.recordings])

    def last_marks(self, moment: float) -> Marks:
        """At the window's end. Take them after `close`."""
        return Marks(moment, [recording.last_mark(moment) for recording in self.recordings])

    def marks(self, moment: float) -> Marks:
        return Marks(moment, [recording.mark(moment) for recording in self.recordings])

    def settle(self, begin: Marks, end: Marks, pause: Pause) -> None:
        """Call it with the window's edges, before any figure is asked for."""
        # The chips' meters come first, since the node's is checked against them.
        spans = sorted(self._spans(begin, end), key=lambda span: span[0].meter.part == NODE)
        for recording, first, last in spans:
            chips_j = self._chips_j(begin, end) if recording.meter.part == NODE else NO_ENERGY
            chips_w = ratio(chips_j, end.moment - begin.moment or math.inf)
            recording.settle(first, last, chips_w, pause)

    def totals(self, begin: Marks, end: Marks) -> dict[str, Value]:
        """Each part's energy, and energy_j."""
        values = {part: self._part_j(part, begin, end) for part in self._hardware.parts}
        chips_j = self._summed(values.__getitem__)
        if NODE in values:
            values[NODE] = plausible.node_energy(values[NODE], chips_j)
        return {**{f"{part}_energy_j": j for part, j in values.items()}, "energy_j": chips_j}

    def devices(
        self, begin: Marks, end: Marks, states: Mapping[str, Mapping[str, Value]]
    ) -> list[Device]:
        """`states` has further metrics, by a device's id."""
        devices = []
        for recording, first, last in self._spans(begin, end):
            meter, joules = recording.meter, recording.energy_j(first, last)
            if meter.part == NODE:
                joules = plausible.node_energy(joules, self._chips_j(begin, end))
            method = None if isinstance(joules, Reason) else recording.method(first, last)
            values = {"energy_j": joules, **recording.details(first, last)}
            values.update(states.get(meter.id, {}))
            metrics, reasons = split(dict.fromkeys(values, joules) if recording.lost else values)
            stored = gaps(reasons)
            device: Device = {
                "kind": meter.part,
                "id": meter.id,
                "column": meter.column,
                "source": meter.source,
                "energy_method": method,
                "metrics": metrics,
                "missing": stored["missing"],
                "missing_codes": stored["missing_codes"],
            }
            if meter.covers:
                device["covers"] = list(meter.covers)
            if meter.is_device_only:
                device["device_only"] = True
            devices.append(device)
        return devices

    def lost_gpu(self) -> Reason | None:
        return next((r.lost for r in self.recordings if r.lost and r.meter.part == GPU), None)

    def flags(self, begin: Marks, end: Marks) -> list[tuple[str, str]]:
        flags = [flag for each, *marks in self._spans(begin, end) for flag in each.flags(*marks)]
        wall_s = end.moment - begin.moment
        if wall_s < (shortest_s := self.shortest_span_s(wall_s)):
            detail = (
                f"the trial took under {shortest_s:.4g} s, too short for its energy to be exact"
            )
            flags.append(("short_window", detail))
        if shared := sharing(self._hardware.driver, self._selection):
            flags.append(("gpu_shared", shared))
        return flags

    def _part_j(self, part: str, begin: Marks, end: Marks) -> Value:
        if part == GPU and self._selection.problem:
            return self._selection.problem
        joules = [
            recording.energy_j(first, last)
            for recording, first, last in self._spans(begin, end)
            if recording.meter.part == part and not recording.meter.is_device_only
        ]
        if part == GPU and not joules and any(gpu.module_parts for gpu in self._selection.gpus):
            return _IN_MODULE
        return total(joules or [self._hardware.missing_parts.get(part, NO_METER)])

    def _chips_j(self, begin: Marks, end: Marks) -> Value:
        return self._summed(lambda part: self._part_j(part, begin, end))

    def _summed(self, part_j: Callable[[str], Value]) -> Value:
        return total(map(part_j, self.parts)) if self.parts else NO_ENERGY

    def _spans(self, begin: Marks, end: Marks) -> list[tuple[Recording, Mark, Mark]]:
        return list(zip(self.recordings, begin.each, end.each))


def _added(polls: Sequence[_Poll]) -> _Poll:
    """One column's power, which is unknown unless all of its meters give theirs."""

    def poll_all(for_row: bool) -> float | None:
        sum_w: float | None = 0.0
        for poll in polls:
            watts = poll(for_row)
            sum_w = None if watts is None or sum_w is None else sum_w + watts
        return sum_w

    return polls[0] if len(polls) == 1 else poll_all
