"""Measuring a span of this process's own time, with no command to launch."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rigbench import probe
from rigbench.host.request import Usage
from rigbench.host.trial.hardware import Hardware
from rigbench.host.trial.observation import Observation
from rigbench.host.trial.probe_folder import ProbeFolder
from rigbench.results.records import Measurement
from rigbench.sensors.gpu_selection import Selection
from rigbench.sensors.process_tree import ProcessTree, own_high_water_bytes

if TYPE_CHECKING:
    from rigbench.sensors.monitors.base import Monitor


class Window:
    """The workload is this process with its descendants. `phase` and `metric` work inside."""

    def __init__(
        self,
        hardware: Hardware,
        selection: Selection,
        *,
        interval_s: float,
        folder: Path | None,
        monitors: Sequence[str | Monitor],
    ) -> None:
        self._hardware, self._selection = hardware, selection
        self._interval_s, self._folder, self._monitors = interval_s, folder, monitors
        self._opening_s = 0.0  # The CPU time of the first readings, which precede the window.

    def open(self) -> None:
        with ExitStack() as stack:
            scratch = ProbeFolder()
            stack.callback(scratch.close)
            probe.listeners.append(scratch.events)
            stack.callback(probe.listeners.remove, scratch.events)
            self._observation = Observation(
                self._hardware,
                self._selection,
                self,
                events=scratch.descriptor,
                interval_s=self._interval_s,
                folder=self._folder or (scratch.root if self._monitors else None),
                monitors=self._monitors,
            )
            stack.callback(self._observation.abandon)
            probe.synchronize()
            self._observation.start_monitors()
            self._high_water_bytes = own_high_water_bytes()
            self._tree = ProcessTree(os.getpid(), with_root=True)
            began_s = time.thread_time()
            self._tree.memory_bytes()
            self._observation.open()
            self._opening_s = time.thread_time() - began_s
            self._cleanup = stack.pop_all()

    def close(self, error: str | None = None) -> Measurement:
        with self._cleanup:
            if error is None:
                probe.synchronize()
            closed = time.monotonic()
            cpu_s = self.usage().cpu_s
            self._observation.close(closed)
            # The kernel's mark is for the process's whole life, so it is ours only if it rose.
            high_water_bytes = own_high_water_bytes()
            rose = high_water_bytes > self._high_water_bytes
            peak_bytes = self._tree.memory.peak_bytes(high_water_bytes if rose else 0)
            measurement = self._observation.measurement(
                Usage(cpu_s, peak_bytes), {}, in_process=True
            )
        if error is not None:
            measurement["status"], measurement["error"] = "failed", error
        return measurement

    def usage(self) -> Usage:
        observers_s = self._observation.sampler.own_cpu_s + self._observation.monitors_cpu_s()
        ours_s = self._opening_s + observers_s
        return Usage(max(self._tree.cpu_s() - ours_s, 0.0), self._tree.memory_bytes())

    def pids(self) -> set[int]:
        return self._tree.pids()
