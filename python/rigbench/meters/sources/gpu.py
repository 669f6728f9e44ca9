"""Each GPU's or module's energy, from its counter where that is sound, else from its power."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator, Sequence

from rigbench.gpu.base import UNKNOWN_MODULE, Gpu, optional
from rigbench.meters.base import GPU, Machine, Mark, Meter, Method, NoMeter, Recording
from rigbench.meters.inside import InsideReadings, Reading
from rigbench.meters.power import PowerRecording
from rigbench.model import plausible
from rigbench.model.metrics import MODULE
from rigbench.model.reading import Value, because, ratio
from rigbench.model.reason import Reason, Unavailable
from rigbench.store.samples import gpu_prefix

_SHORT_WINDOW_STEPS = 5
_POWER_LAG_S = 1.0  # Some GPUs give only the mean of the last second.
_AGREEMENT = 0.10
_STEADY = 0.10


def discover(machine: Machine) -> Iterator[Meter | NoMeter]:
    # Beside a discrete GPU, a module cannot stand for all GPUs, so the two are added up.
    has_discrete = not all(gpu.module_parts for gpu in machine.gpus)
    modules = _modules([gpu for gpu in machine.gpus if gpu.module_parts], has_discrete)
    if isinstance(modules, Reason):
        yield NoMeter(MODULE, modules)
    else:
        yield from modules
    for gpu in machine.gpus:
        if gpu.module_parts:
            is_counted = has_discrete and not isinstance(modules, Reason)
            yield GpuInModuleMeter(gpu, is_device_only=is_counted)
        else:
            yield GpuMeter(gpu)


def _modules(gpus: Sequence[Gpu], has_discrete: bool) -> list[ModuleMeter] | Reason:
    """All of the host's, or none: a total of some would lack CPUs that the workload may use."""
    if len(gpus) < (on_host := max((gpu.host_module_gpus for gpu in gpus), default=0)):
        seen = f"only {len(gpus)} of the {on_host} GPUs in this host's modules can be read"
        return Reason("no_device", seen)
    if len(gpus) > 1 and any(gpu.module_id == UNKNOWN_MODULE for gpu in gpus):
        return Reason("unreadable", "it is not known which GPUs share a module")
    firsts: dict[str, Gpu] = {}
    for gpu in gpus:
        firsts.setdefault(gpu.module_id or gpu.uuid, gpu)
    meters = [
        ModuleMeter(gpu, number, [p for p in gpu.module_parts if p != GPU or not has_discrete])
        for number, gpu in enumerate(firsts.values())
    ]
    return next(filter(None, (meter.check() for meter in meters)), meters)


def each_once(meters: Sequence[Meter]) -> list[Meter]:
    """These GPUs' meters. Of several GPUs on one meter, only the first keeps its readings."""
    first: dict[tuple[str, ...], Meter] = {}
    kept: list[Meter] = []
    for meter in meters:
        if isinstance(meter, GpuMeter) and meter.group:
            reader = first.setdefault(meter.group, meter)
            kept.append(meter if reader is meter else CoveredGpuMeter(meter.gpu, reader))
        else:
            kept.append(meter)
    return kept


class GpuMeter(Meter):
    part = GPU

    def __init__(self, gpu: Gpu) -> None:
        self.gpu, self.id, self.column = gpu, gpu.uuid, gpu_prefix(gpu.index)
        self.name, self.label = f"GPU {gpu.index}", f"GPU {gpu.index} ({gpu.name})"
        self.highest_limit_w, self.has_counter = gpu.highest_limit_w, gpu.has_counter
        self.most_watts = plausible.most_watts([gpu.highest_limit_w or 0], plausible.GPU_WATTS.most)
        self.source, self.refresh_s = gpu.source, gpu.refresh_s
        self.shortest_span_s = _SHORT_WINDOW_STEPS * gpu.refresh_s
        self.group = () if gpu.module_parts else tuple(gpu.meter_group)

    def power_reader(self) -> Callable[[], float]:
        return self.gpu.power_reader()

    def check(self) -> Reason | None:
        """A virtual GPU may give neither power nor energy."""
        try:
            self.power_reader()()
        except Unavailable as error:
            if not self.has_counter or optional(self.gpu.energy_mj) is None:
                return because(f"{self.name} gives neither energy nor power", error.reason)
        return None

    def start(self) -> Recording:
        return GpuRecording(self)


class ModuleMeter(GpuMeter):
    """A package of CPU and GPU, read through its GPU, whichever GPUs a workload has."""

    part = MODULE

    def __init__(self, gpu: Gpu, number: int, covers: Sequence[str]) -> None:
        super().__init__(gpu)
        self.id, self.column, self.covers = f"{MODULE}-{number}", MODULE, covers
        self.name, self.label = f"{self.name}'s module", f"the module of {self.label}"
        self.highest_limit_w, self.most_watts = None, plausible.GPU_WATTS.most  # Not the GPU's.


class GpuInModuleMeter(GpuMeter):
    """The GPU's own share of its module. The counter is never that."""

    def __init__(self, gpu: Gpu, *, is_device_only: bool) -> None:
        super().__init__(gpu)
        self.has_counter, self.is_device_only = False, is_device_only
        self._shared = f"{self.name} shares a package with the CPU, so see module_energy_j"

    def power_reader(self) -> Callable[[], float]:
        return self.gpu.own_power_reader()

    def check(self) -> Reason | None:
        try:
            self.power_reader()
        except Unavailable as error:
            return because(self._shared, error.reason)
        return super().check()

    def start(self) -> Recording:
        try:
            return super().start()
        except Unavailable as error:
            return _Unmetered(self, because(self._shared, error.reason))


class CoveredGpuMeter(GpuMeter):
    """A die or a partition whose energy another GPU's figure already has."""

    is_device_only = True

    def __init__(self, gpu: Gpu, reader: Meter) -> None:
        super().__init__(gpu)
        self._why = Reason("not_measured", f"{self.name}'s energy is part of {reader.name}'s")

    def start(self) -> Recording:
        return _Unmetered(self, self._why)


class _Unmetered(Recording):
    """It keeps the GPU's device record, which also has its utilisation and health."""

    period_s = math.inf

    def __init__(self, meter: Meter, why: Reason) -> None:
        self.meter, self._why = meter, why

    def poll(self, for_row: bool = False) -> None:
        return

    def close(self) -> None:
        return

    def mark(self, moment: float) -> Mark:
        return Mark(moment, 0.0)

    def shortest_span_s(self, seconds: float) -> float:
        return 0.0

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        return self._why

    def method(self, begin: Mark, end: Mark) -> Method:
        return "power"


class GpuRecording(PowerRecording):
    """A mark's `joules` are integrated power, and its `counted_j` the counter's."""

    def __init__(self, meter: GpuMeter) -> None:
        super().__init__(meter, meter.power_reader())
        self._gpu, self._limit_w, self._step_s = meter.gpu, meter.highest_limit_w, meter.refresh_s
        self.period_s = self._step_s if self._gpu.checks_counter else 1.0
        self._no_counter: Reason | None = None
        self._no_counter_flag = ""
        self._least_j, self._most_j = 0.0, math.inf  # The window's first and last counted_j.
        self._first_mj: int | None = None
        self._last_mj = 0
        self._first_counted = self._counted = self._moved = self._read_at
        self._integrated_when_first_counted_j = self._integrated_when_counted_j = 0.0
        self._inside = InsideReadings(meter) if self._gpu.power_lags else None
        self._has_counter = meter.has_counter
        if not meter.has_counter:
            self._drop_counter("", Reason("unsupported", f"{meter.name} has no counter of its own"))
        self.poll()
        self._read_counter(at_window_edge=True)

    def poll_costly(self) -> None:
        """On some drivers each reading makes the counter lose energy."""
        self._read_counter(at_window_edge=False)

    def close(self) -> None:
        self._read_counter(at_window_edge=True)
        if self.problem and self.problem is not self.impossible:
            self._stopped = self._stopped or self.problem  # The integral ends before the window.
            if self._no_counter and self._watts is not None and self.problem.code != "unsupported":
                self._lose(self.problem)  # Drivers also say "unknown error" of a lost GPU.
        super().close()
        if self._gpu.checks_counter and not self._no_counter:
            self._check_counter()

    def first_mark(self, moment: float) -> Mark:
        if self._inside:
            self._inside.note_edge(moment)
        joules = self._least_j = self._integral.at(moment)
        return Mark(moment, joules, joules)

    def last_mark(self, moment: float) -> Mark:
        mark = self.mark(moment)
        if not self._has_power_at(moment) and self._counted > self._first_counted:
            # With no power, the counter's mean rate takes its last reading back to the moment.
            watts = self._counter_j() / (self._counted - self._first_counted)
            offset_j = self._integrated_when_first_counted_j - watts * (self._counted - moment)
            mark = mark._replace(counted_j=self._counter_j() + offset_j)
        if mark.counted_j is not None:
            self._most_j = mark.counted_j
        return mark

    def mark(self, moment: float) -> Mark:
        """Integrated power fills in between the counter's last reading and the moment."""
        if self._inside:
            self._inside.note_edge(moment)
        integrated_j = self._integral.at(moment)
        counted_j = self._counter_j() + self._integrated_when_first_counted_j
        if self._has_power_at(moment):
            since_j = integrated_j - self._integrated_when_counted_j
            return Mark(moment, integrated_j, counted_j + since_j)
        is_fresh = abs(moment - self._counted) < self._step_s
        return Mark(moment, integrated_j, counted_j if is_fresh else None)

    def shortest_span_s(self, seconds: float) -> float:
        is_null = seconds < self._gpu.least_span_s
        return 0.0 if is_null and self._gpu.is_integrated else self.meter.shortest_span_s

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        if self.lost:
            return self.lost
        if not isinstance(counted := self._counted_j(begin, end), Reason):
            return counted
        integrated = self._power_j(begin, end)
        if not isinstance(integrated, Reason) or not self._has_counter:
            return integrated
        return Reason(integrated.code, f"{counted.text}; {integrated.text}", integrated.fix)

    def method(self, begin: Mark, end: Mark) -> Method:
        return "power" if isinstance(self._counted_j(begin, end), Reason) else "counter"

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        if isinstance(self._power_j(marks[0], marks[-1]), Reason):
            return [0.0] * (len(marks) - 1)
        return super().by_interval_j(marks)

    def details(self, begin: Mark, end: Mark) -> dict[str, Value]:
        return {
            "counter_energy_j": self._counted_j(begin, end),
            "integrated_energy_j": self._power_j(begin, end),
            "mean_power_w": ratio(self.energy_j(begin, end), end.moment - begin.moment),
        }

    def flags(self, begin: Mark, end: Mark) -> list[tuple[str, str]]:
        if self.lost:
            return [("gpu_lost", self.lost.text)]
        flags = super().flags(begin, end)
        counted, integrated = self._counted_j(begin, end), self._power_j(begin, end)
        if isinstance(integrated, Reason):
            return flags
        if self._no_counter and self._no_counter_flag:
            detail = f"{self._no_counter.text}; its energy is its power integrated over time"
            flags.append((self._no_counter_flag, detail))
        elif not isinstance(counted, Reason):
            # The counter's step and the lag of the power reading explain this much.
            allowed_j = self._step_s * self._most_w + _POWER_LAG_S * (self._most_w - self._least_w)
            if abs(counted - integrated) > _AGREEMENT * integrated + allowed_j:
                used = f"{counted:.1f} J by its counter but {integrated:.1f} J by its power"
                flags.append(("gpu_energy_disagrees", f"{self.meter.name} used {used}"))
        return flags

    def _add(self, watts: float, now: float) -> float | None:
        if (sound_w := super()._add(watts, now)) is not None and self._inside:
            self._inside.add(Reading(now - 2 * self._step_s, now, now, self._integrated_j, 0.0))
        return sound_w

    def _read_counter(self, *, at_window_edge: bool) -> None:
        if self._no_counter:
            return
        try:
            now_mj = self._gpu.energy_mj()
        except Unavailable as error:
            if error.reason.code == "device_lost":
                self._lose(error.reason)
            if at_window_edge:
                why = because(f"{self.meter.name} gave no energy counter", error.reason)
                self._drop_counter("gpu_energy_from_power", why)
            return
        now = time.monotonic()
        # A reading takes milliseconds, so the last of several GPUs is read well after its power.
        integrated_j = self._integrated_j + (self._watts or 0) * (now - self._read_at)
        if self._first_mj is None:
            self._first_mj, self._moved, self._first_counted = now_mj, now, now
            self._integrated_when_first_counted_j = integrated_j
        elif now_mj < self._last_mj:
            self._reject_counter("gpu_counter_backwards", "go backwards")
        elif (joules := (now_mj - self._last_mj) / 1000) > self._most_counted_j(now):
            self._reject_counter("gpu_counter_leapt", f"leap by an impossible {joules:,.0f} J")
        elif now_mj > self._last_mj:
            self._moved = now
        elif now - self._moved > self.meter.shortest_span_s:
            self._reject_counter("gpu_counter_frozen", "stand still")
        self._last_mj, self._counted = now_mj, now
        self._integrated_when_counted_j = integrated_j
        if (
            now - self._read_at > self._step_s
        ):  # That was extrapolated far, so `_end_gap` corrects it.
            self._has_gap = True

    def _check_counter(self) -> None:
        """Over the whole window, since a short phase would let any counter pass."""
        if self._stopped or self._watts is None:
            why = Reason("unreadable", f"{self.meter.name}'s counter cannot be checked")
            self._drop_counter("", why)
            return
        counted_j = self._counter_j()
        integrated_j = self._integrated_when_counted_j - self._integrated_when_first_counted_j
        allowed_j = _AGREEMENT * integrated_j + self._step_s * (2 * self._most_w - self._least_w)
        if abs(counted_j - integrated_j) > allowed_j:
            gave = f"give {counted_j:.1f} J where its power gives {integrated_j:.1f} J"
            self._reject_counter("gpu_energy_from_power", gave)

    def _reject_counter(self, flag: str, what: str) -> None:
        text = f"{self.meter.name} had its energy counter {what}"
        self._drop_counter(flag, Reason("impossible_reading", text))

    def _drop_counter(self, flag: str, reason: Reason) -> None:
        self._no_counter_flag, self._no_counter, self.period_s = flag, reason, self._step_s

    def _most_counted_j(self, now: float) -> float:
        """Since the counter last moved. A board holds to its limit over any longer span."""
        watts = self._ceiling_w
        if self._watts is not None and self._limit_w:
            watts = min(watts, max(1.5 * self._limit_w, 2 * self._most_w))
        return watts * (now - self._moved + 2 * self._step_s)

    def _fail(self, reason: Reason) -> None:
        super()._fail(reason)
        if reason.code == "device_lost":
            self._lose(reason)

    def _lose(self, why: Reason) -> None:
        text = f"{self.meter.name} was lost during the trial: {why.text}"
        self.lost = self.lost or Reason("device_lost", text, why.fix)

    def _end_gap(self, since: float, until: float) -> None:
        """Failed readings are bridged for longer than impossible ones, then end the integral."""
        if self._impossible_at > since:
            super()._end_gap(since, until)
        elif until - since > self._longest_gap_s:
            self._stopped = self._why_gap(until - since)
        if self._counted - since > self._step_s:
            self._integrated_when_counted_j = self._integral.at(self._counted)

    def _counter_j(self) -> float:
        return (self._last_mj - (self._first_mj or 0)) / 1000

    def _has_power_at(self, moment: float) -> bool:
        return (
            self._watts is not None and not self._stopped and moment < self._read_at + self._step_s
        )

    def _counted_j(self, begin: Mark, end: Mark) -> Value:
        if self._no_counter:
            return self._no_counter
        if begin.counted_j is None or end.counted_j is None:
            why = "phases came faster than the GPU's energy counter may be read"
            return Reason("too_short", why)
        # The counter's steps must not give a phase more than its whole trial.
        joules = min(end.counted_j, self._most_j) - max(begin.counted_j, self._least_j)
        if (
            end.moment - begin.moment < 2 * self._step_s
            or joules <= 0
            or self._last_mj == self._first_mj
        ):
            return Reason("too_short", "the window is too short for the GPU's energy counter")
        # Trials of one length mostly catch the same number of steps, so their spread would not show
        # the error. Integrated power is more exact if it is steady and agrees to within a step.
        integrated = self._power_j(begin, end)
        is_steady = self._least_w >= (1 - _STEADY) * self._most_w
        if is_steady and not isinstance(integrated, Reason):
            step_j = 1.1 * self._step_s * self._most_w
            agrees = abs(joules - integrated) <= step_j
            return integrated if agrees or self._gpu.checks_counter else joules
        return joules

    def _power_j(self, begin: Mark, end: Mark) -> Value:
        if fault := self._faults.within(begin.moment, end.moment):
            return fault
        joules, least_s = end.joules - begin.joules, self._gpu.least_span_s
        if not self._stopped and end.moment - begin.moment - begin.paused_s < least_s:
            return Reason("too_short", f"{self.meter.name} needs a span of {least_s:g} s or more")
        if self._stopped or joules <= 0:
            return self.explained(self._stopped or Reason("too_short", "the window is too short"))
        inside_j = self._inside.energy_j(begin, end) if self._inside else joules
        return joules if isinstance(inside_j, Reason) else inside_j
