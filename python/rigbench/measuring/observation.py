"""Everything that watches one window, and the measurement that comes of it."""

from __future__ import annotations

import time

from rigbench.logs.trial_metrics import TrialLogs
from rigbench.measuring.monitors import Monitors
from rigbench.measuring.reported import energy_per_count
from rigbench.measuring.sampler import Sampler, WindowSetup
from rigbench.model import plausible
from rigbench.model.metrics import GPU_METRICS, METRICS
from rigbench.model.reading import Value, ratio, split
from rigbench.model.reason import Reason, gaps
from rigbench.model.records import Measurement, Phase
from rigbench.model.work import NOT_TIMED_KEY
from rigbench.runtimes.runtime import Measurable, Usage
from rigbench.store.files import utc_now


class Observation:
    def __init__(self, setup: WindowSetup, workload: Measurable, events: int) -> None:
        self._setup, self._workload = setup, workload
        self.sampler = Sampler(setup, workload, events)
        self.monitors = Monitors(setup.monitors, setup.folder, setup.interval_s)

    def open(self) -> float:
        self._started = utc_now()
        self._observers_cpu_s = -self._own_cpu_s()
        return self.sampler.open()

    def close(self, closed: float) -> None:
        self._begin, self._end = self.sampler.close(closed)
        self._observers_cpu_s += self._own_cpu_s() + self.monitors.cpu_s()
        self._meters_cpu_s = self.sampler.energy.programs_cpu_s()
        self.monitors.stop(self.sampler.opened, closed)
        self._workload.note_peak(self.sampler.events.high_water_bytes)

    def _own_cpu_s(self) -> float:
        lines = self._setup.lines
        return time.process_time() + (lines.matcher.cpu_s() if lines else 0.0)

    def abandon(self) -> None:
        """Stop whatever still runs. It does no harm after `close`."""
        self.monitors.stop(self.sampler.opened or time.monotonic(), time.monotonic())
        self.sampler.abandon()

    def measurement(self, usage: Usage, logs: TrialLogs, *, in_process: bool) -> Measurement:
        """With the status `ok`. What `metric()` reported wins over what was found in logs."""
        sampler, begin, end = self.sampler, self._begin, self._end
        energy, reports = sampler.energy, sampler.phases.reports
        energy.settle(begin, end, self._setup.hardware.pause)
        wall_s = end.moment - begin.moment
        cpu_s = usage.cpu_s
        if not isinstance(cpu_s, Reason):
            cpu_s = plausible.cpu_time(wall_s).check(cpu_s, "the workload's CPU time")
        values: dict[str, Value] = {
            "wall_s": wall_s,
            "cpu_s": cpu_s,
            "peak_memory_bytes": usage.memory_bytes,
            **energy.totals(begin, end),
            **sampler.resources.host_values(),
        }
        if problem := self._setup.selection.problem or energy.lost_gpu():
            values.update(dict.fromkeys(GPU_METRICS, problem))
        else:
            values.update(sampler.resources.gpu_values())
            values["gpu_mean_power_w"] = ratio(values["gpu_energy_j"], wall_s)
        reported = {k: v for k, v in logs.reported.items() if k not in reports.missing}
        reported |= reports.values()
        per_count = energy_per_count(values["energy_j"], reported)
        metrics, missing = split({name: values[name] for name in METRICS} | values | per_count)
        metrics |= {k: v for k, v in self.monitors.metrics.items() if k not in metrics}
        reasons = {k: v for k, v in logs.reasons.items() if k not in metrics and k not in reported}
        reasons |= reports.missing | self.monitors.missing | self._setup.hardware.failed_sources
        phases, untimed, phase_flags = self._phases()
        reasons |= {name + NOT_TIMED_KEY: why for name, why in untimed.items()}
        stored = gaps({k: v for k, v in reasons.items() if metrics.get(k) is None} | missing)

        others_cpu_s = None
        client_s = 0.0 if isinstance(usage.client_cpu_s, Reason) else usage.client_cpu_s
        if not isinstance(cpu_s, Reason):
            observers_s = client_s + (sampler.own_cpu_s if in_process else self._observers_cpu_s)
            observers_s += self._meters_cpu_s
            others_cpu_s = sampler.resources.all_processes_cpu_s() - cpu_s - observers_s
        flags = [
            *sampler.disturbance.flags(wall_s, others_cpu_s),
            *energy.flags(begin, end),
            *(flag for gpu in sampler.gpus for flag in gpu.flags()),
            *sampler.phases.flags.items(),
            *phase_flags,
            *usage.flags.items(),
            *([("bad_event", sampler.events.problem)] if sampler.events.problem else []),
        ]
        details: dict[str, str] = {}
        for name, detail in flags:
            details[name] = f"{details[name]}; {detail}" if name in details else detail
        return {
            "started": self._started,
            "status": "ok",
            "exit_code": None,
            "error": None,
            "metrics": metrics,
            "energy_parts": energy.parts,
            "missing": stored["missing"],
            "missing_codes": stored["missing_codes"],
            "reported": reported,
            "phases": phases,
            "devices": energy.devices(begin, end, {s.gpu.uuid: s.values() for s in sampler.gpus}),
            "flags": sorted(details),
            "flag_details": details,
        }

    def _phases(self) -> tuple[list[Phase], dict[str, Reason], list[tuple[str, str]]]:
        """The workload's and the spec's, why any of the spec's has no record, and more flags."""
        sampler, lines = self.sampler, self._setup.lines
        marked = sampler.phases.records(sampler.energy, sampler.opened)
        if not lines:
            return marked, {}, []
        sampler.finish_lines()
        records, untimed, flags = lines.records(sampler.energy, sampler.opened)
        for name in sorted({phase["name"] for phase in marked}.intersection(lines.names)):
            detail = (
                f"the workload marks a phase {name!r} too, which is left out; rename the spec's"
            )
            flags.append(("phase_name_taken", detail))
        records += [phase for phase in marked if phase["name"] not in lines.names]
        return sorted(records, key=lambda phase: phase["start_s"]), untimed, flags
