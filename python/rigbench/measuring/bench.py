"""The host's meters and GPUs, opened once and used for any number of trials."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rigbench.gpu.base import limit_w, optional
from rigbench.gpu.selection import choose, resolve, resolve_running
from rigbench.gpu.state import GpuState
from rigbench.linux.pipes import Latch
from rigbench.measuring.hardware import NO_ENERGY, Hardware
from rigbench.measuring.idle import IdleReading, read_idle
from rigbench.measuring.trial import TrialRunner
from rigbench.measuring.window import Window
from rigbench.meters.base import GPU
from rigbench.meters.discovery import summed_parts
from rigbench.model.reason import Reason
from rigbench.model.records import IdlePower, Measurement
from rigbench.runtimes.request import TrialRequest

if TYPE_CHECKING:
    from rigbench.monitors.base import Monitor


class Bench:
    """A context manager. It runs one command at a time."""

    def __init__(self) -> None:
        self.hardware = hardware = Hardware()
        self._cancelled = Latch()
        self._trials = TrialRunner(hardware, self._cancelled)
        self.gpus = hardware.driver.gpus
        self._covers = hardware.readable_parts(hardware.all_gpus)
        self.energy_parts = summed_parts(self._covers)
        # The names in an IdleReading that must have a figure: energy_j's, else any that is read.
        gpus = {GPU: [gpu.uuid for gpu in self.gpus if gpu.uuid not in hardware.unmetered]}
        self.metered = [n for p in self.energy_parts or self._covers for n in gpus.get(p, [p])]
        self.missing = hardware.missing()  # By metric: why it cannot be had.
        if not self.energy_parts:
            self.missing["energy_j"] = NO_ENERGY

    def __enter__(self) -> Bench:
        return self

    def __exit__(self, *_: object) -> None:
        self._trials.close()
        self.hardware.driver.close()
        self._cancelled.close()

    def prepare(self) -> None:
        """Optional: lets the workloads' parent process start while the caller does other work."""
        self._trials.prepare()

    def run(self, request: TrialRequest) -> Measurement:
        """A workload's fault is a status, never an exception. A full disk is an OSError."""
        return self._trials.run(request, measured=True)

    def run_unmeasured(self, request: TrialRequest) -> Measurement:
        """For steps that prepare a trial: only the outcome and the logs are kept."""
        return self._trials.run(request, measured=False)

    def cancel(self) -> None:
        """Stop what runs, and all later runs. Safe in a signal handler or another thread."""
        self._cancelled.set()

    def window(
        self,
        *,
        interval_s: float = 0.1,
        folder: Path | None = None,
        monitors: Sequence[str | Monitor] = (),
        gpu_uuids: Sequence[str] | None = None,
    ) -> Window:
        selection = resolve_running(self.hardware.driver, gpu_uuids, os.environ)
        return Window(
            self.hardware, selection, interval_s=interval_s, folder=folder, monitors=monitors
        )

    def idle(self, seconds: float) -> IdlePower:
        return self.read_idle(seconds).of_host()

    def read_idle(self, seconds: float) -> IdleReading:
        return read_idle(self.hardware, seconds, self._cancelled)

    def reopen_gpus(self) -> None:
        """Call it after their settings were put back, which can close them."""
        self.hardware.driver.reopen_gpus()

    def power_limits(self) -> dict[str, float]:
        """In watts, by UUID, of the GPUs that report one."""
        limits = {gpu.uuid: limit_w(optional(gpu.power_limit_mw, "set")) for gpu in self.gpus}
        return {uuid: watts for uuid, watts in limits.items() if watts}

    def settings(self) -> dict[str, object]:
        """What idle power depends on, as it is now: by part, or by a GPU's UUID."""
        chips = {"cpu": self.hardware.cpus.governors(), **self.power_limits()}
        return {**chips, **{part: chips for part, covers in self._covers.items() if covers}}

    def select_gpus(
        self, count: int | Literal["all"] | None, ids: Sequence[str] | None, env: Mapping[str, str]
    ) -> list[str] | None:
        """The UUIDs for a spec's `gpus` and `gpu_ids`; RigbenchError if the host lacks them."""
        return choose(self.hardware.driver, count, ids, env)

    def temperature_c(
        self, gpu_uuids: Sequence[str] | None, impossible: list[str] | None = None
    ) -> float | None:
        """The hottest of the CPU packages and these GPUs; None stands for all GPUs.

        The reason for each reading that was left out is added to `impossible`.
        """
        gpus = resolve(self.hardware.driver, gpu_uuids, {}).gpus
        readings = [
            *self.hardware.cpus.temperatures_c(),
            *(GpuState(g).temperature_c() for g in gpus),
        ]
        if impossible is not None:
            impossible += [each.text for each in readings if isinstance(each, Reason)]
        return max((each for each in readings if isinstance(each, (int, float))), default=None)
