"""The entry to the measuring core: one host's trials, windows and idle power."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from rigbench.gpu.selection import Selection, resolve
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.idle import IdleReading, read_idle
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.sampler import WindowSetup
from rigbench.measuring.trial import TrialRun
from rigbench.measuring.window import Window
from rigbench.model.meters import NamedMeter
from rigbench.model.plan import MAIN
from rigbench.model.records import Measurement
from rigbench.monitors import Monitor
from rigbench.runtimes.process import ProcessRuntime
from rigbench.runtimes.request import RunAs, TrialRequest


class Bench(Hardware, AbstractContextManager["Bench"]):
    """A context manager. It runs one command at a time, and keeps what its trials share."""

    def __init__(self, named: Sequence[NamedMeter] = ()) -> None:
        super().__init__(named)
        self.host_runtime = ProcessRuntime()
        self._probe: ProbeFolder | None = None

    def __exit__(self, *_: object) -> None:
        self.host_runtime.close()
        if self._probe:
            self._probe.close()
        self.close()

    def prepare(self) -> None:
        """Optional: lets the workloads' parent process start while the caller does other work."""
        self.host_runtime.subreaper(MAIN)

    def run(self, request: TrialRequest, *, measured: bool = True) -> Measurement:
        """A workload's fault is a status, never an exception. A full disk is an OSError.

        Of a step that is not `measured`, only the outcome and the logs are kept.
        """
        return TrialRun(request, self, measured=measured).run()

    def probe_folder(self, user: RunAs | None) -> ProbeFolder:
        """For the next trial."""
        if self._probe and not self._probe.reuse(user):
            self._probe.close()
            self._probe = None
        self._probe = self._probe or ProbeFolder(user)
        return self._probe

    def cancel(self) -> None:
        """Stop what runs, and all later runs. Safe in a signal handler or another thread."""
        self.cancelled.set()

    def window(
        self,
        *,
        interval_s: float = 0.1,
        folder: Path | None = None,
        monitors: Sequence[str | Monitor] = (),
        gpu_uuids: Sequence[str] | None = None,
    ) -> Window:
        selection = resolve(self.driver, gpu_uuids, os.environ)
        # This process is already running, so it cannot be handed UUIDs in place of numbers.
        if gpu_uuids is None and (problem := self.driver.numbering_problem(os.environ)):
            selection = Selection(problem=problem, in_doubt=True)
        return Window(WindowSetup(self, selection, interval_s, folder, monitors))

    def read_idle(self, seconds: float) -> IdleReading:
        return read_idle(self, seconds)
