"""The slow-moving readings of one window: the workload's, the host's and the GPUs'."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rigbench.gpu.state import GpuState
from rigbench.linux import system
from rigbench.model import plausible
from rigbench.model.reading import Track, Value, ratio, total
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import Measurable
from rigbench.store import samples

_SHORTEST_CPU_SPAN_S = 0.04  # Below this, the kernel's ticks show as noise.


class Resources:
    def __init__(self, workload: Measurable, gpus: Sequence[GpuState]) -> None:
        self._workload, self._gpus = workload, gpus
        self._prefixes = [f"{samples.gpu_prefix(state.gpu.index)}_" for state in gpus]
        self._cpu = Track()
        self._cpu_is_known = True
        self._host_peak_bytes = system.used_memory_bytes()
        self._gpu_peak_bytes = 0.0
        self._host_first = self._host_last = self._host_row = system.cpu_times()
        self._host_row_time = time.monotonic()
        self._cpu_row = (self._host_row_time, 0.0)
        self._cpu.points.append(self._cpu_row)

    def poll_workload(self, row: dict[str, float] | None = None) -> None:
        now = time.monotonic()
        usage = self._workload.usage()
        cpu_percent, memory_bytes = samples.WORKLOAD
        self._cpu_is_known = not isinstance(usage.cpu_s, Reason)
        if not isinstance(usage.cpu_s, Reason):
            self._cpu.points.append((now, usage.cpu_s))
            then, before = self._cpu_row
            if row is not None and now - then > _SHORTEST_CPU_SPAN_S:
                if plausible.cpu_time(now - then).holds(used_s := max(usage.cpu_s - before, 0.0)):
                    row[cpu_percent] = 100 * used_s / (now - then)
                self._cpu_row = (now, usage.cpu_s)
        if row is not None and not isinstance(usage.memory_bytes, Reason):
            row[memory_bytes] = usage.memory_bytes

    def cpu_s_at(self, moment: float) -> float | None:
        return self._cpu.at(moment) if self._cpu_is_known else None

    def poll_host(self, row: dict[str, float]) -> None:
        cpu_percent, memory_bytes = samples.HOST
        now, self._host_last = time.monotonic(), system.cpu_times()
        if now - self._host_row_time > _SHORTEST_CPU_SPAN_S:
            if not isinstance(percent := self._host_last.busy_since(self._host_row), Reason):
                row[cpu_percent] = percent
            self._host_row, self._host_row_time = self._host_last, now
        if (used := self._host_memory_bytes()) is not None:
            row[memory_bytes] = used

    def poll_between_rows(self) -> None:
        """Updates the peaks and means, without a row."""
        self.poll_workload()
        self._host_memory_bytes()
        self.poll_gpus({})

    def _host_memory_bytes(self) -> int | None:
        if (used := system.used_memory_bytes()) is not None:
            self._host_peak_bytes = max(self._host_peak_bytes or 0, used)
        return used

    def poll_gpus(self, row: dict[str, float]) -> None:
        together: float = 0
        for gpu, prefix in zip(self._gpus, self._prefixes):
            readings = gpu.poll()
            together += readings.get("memory_bytes", 0)
            for name, value in readings.items():
                row[prefix + name] = value
        self._gpu_peak_bytes = max(self._gpu_peak_bytes, together)

    def all_processes_cpu_s(self) -> float:
        return self._host_last.by_processes - self._host_first.by_processes

    def host_values(self) -> dict[str, Value]:
        why = "/proc/meminfo lacks it, or shows more memory available than there is"
        return {
            "host_cpu_percent": self._host_last.busy_since(self._host_first),
            "host_peak_memory_bytes": self._host_peak_bytes or Reason("unreadable", why),
        }

    def gpu_values(self) -> dict[str, Value]:
        """Over the workload's GPUs, of which there must be one."""
        states = [gpu.values() for gpu in self._gpus]

        def mean(name: str) -> Value:
            return ratio(total(state[name] for state in states), len(states))

        def unless_missing(name: str, value: float) -> Value:
            return summed if isinstance(summed := mean(name), Reason) else value

        celsius = [state["peak_temperature_c"] for state in states]
        hottest = max((each for each in celsius if not isinstance(each, Reason)), default=0)
        return {
            "gpu_peak_memory_bytes": unless_missing("peak_memory_bytes", self._gpu_peak_bytes),
            "gpu_utilization_percent": mean("utilization_percent"),
            "gpu_memory_utilization_percent": mean("memory_utilization_percent"),
            "gpu_peak_temperature_c": unless_missing("peak_temperature_c", hottest),
        }
