"""Noticing what else happened on the host while a trial ran."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress

from rigbench.gpu.state import GpuState
from rigbench.linux import cpu_lists, system

# Other processes may use this many cores, and this share of the machine, on average.
_QUIET_CORES = 0.2
_QUIET_SHARE = 0.005
_LEAST_CPU_S = 0.1  # The kernel counts in ticks, so less than this may be rounding.
_QUIET_SWAP_PAGES = 256
_FIRST_PID_NAMESPACE = "pid:[4026531836]"


class Disturbance:
    def __init__(self, cpus: system.Cpus, gpus: Sequence[GpuState], ours: Callable[[], set[int]]):
        self._cpus, self._gpus, self._ours = cpus, gpus, ours
        self._governors = cpus.governors()
        self._throttle_events = cpus.throttle_events()
        self._swapped_pages = system.swapped_pages()
        self._flags: dict[str, str] = {}
        self._pin: set[int] = set()
        self._outside_pin_s = 0.0
        # The driver gives the host's process ids, which mean nothing inside a container.
        self._ids_match = False
        with suppress(OSError):
            self._ids_match = os.readlink("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE

    def check_before_launch(self) -> None:
        """The workload has not begun, so any process on its GPUs is another's."""
        for gpu in self._gpus:
            self._flag_other_users(gpu, gpu.compute_pids())

    def note_pin(self) -> None:
        with suppress(OSError):
            pin = {cpu for pid in self._ours() for cpu in os.sched_getaffinity(pid)}
            if 0 < len(pin) < (os.cpu_count() or 1):
                self._pin, self._outside_pin_s = pin, system.cpu_s_outside(pin)

    def check(self) -> None:
        for before, now in zip(self._governors, self._cpus.governors()):
            if now != before:
                self._flags["governor_changed"] = (
                    f"a CPU's governor went from {before} to {now}, which changes its speed and "
                    "power; stop whatever sets it, such as tuned or a power-saving service"
                )
        for gpu in self._gpus if self._ids_match else ():
            if pids := gpu.compute_pids():
                others = pids - self._ours()
                # One of ours that has just ended is no longer in `ours`.
                self._flag_other_users(gpu, {p for p in others if os.path.exists(f"/proc/{p}")})

    def flags(self, wall_s: float, others_cpu_s: float | None) -> list[tuple[str, str]]:
        flags = list(self._flags.items())
        if others_cpu_s is not None and is_busy(others_cpu_s, wall_s, os.cpu_count() or 1):
            # The kernel's ticks can make more of a short trial than the host has.
            is_possible = round(others_cpu_s / wall_s) <= (os.cpu_count() or 1)
            cores = f"{others_cpu_s / wall_s:.1f}" if is_possible else "an unknown number of"
            effect = "which adds to the energy and may add to the time; measure on a quiet host"
            flags.append(("cpu_busy", f"other processes kept {cores} cores busy, {effect}"))
        elif others_cpu_s is not None and self._pin:
            # What is little for a large host may be half of the few CPUs that the workload has.
            inside_s = others_cpu_s - max(system.cpu_s_outside(self._pin) - self._outside_pin_s, 0)
            if is_busy(inside_s, wall_s, len(self._pin)):
                detail = (
                    f"other processes took {inside_s / wall_s:.1f} of the workload's CPUs "
                    f"({cpu_lists.text(self._pin)}), which adds to the time; pin it to others"
                )
                flags.append(("cpu_busy", detail))
        if (events := self._cpus.throttle_events() - self._throttle_events) > 0:
            detail = f"the CPUs slowed down {events} times for heat; check the cooling"
            flags.append(("cpu_throttled", detail))
        if (pages := system.swapped_pages() - self._swapped_pages) > _QUIET_SWAP_PAGES:
            detail = f"the host swapped {pages} pages in or out, which is slow; free some memory"
            flags.append(("swapping", detail))
        for gpu in self._gpus:
            if gpu.slowdowns:
                causes = ", ".join(sorted(gpu.slowdowns))
                detail = f"GPU {gpu.gpu.index} was slowed ({causes}); check its cooling and supply"
                flags.append(("gpu_throttled", detail))
        return flags

    def _flag_other_users(self, gpu: GpuState, pids: set[int]) -> None:
        if pids:
            detail = (
                f"process {min(pids)}, not the workload's, was using GPU {gpu.gpu.index} and adds "
                "to its figures; end it, or choose another GPU"
            )
            self._flags.setdefault("gpu_busy", detail)


def is_busy(others_cpu_s: float, wall_s: float, cpus: int) -> bool:
    return others_cpu_s > (_QUIET_CORES + _QUIET_SHARE * cpus) * wall_s + _LEAST_CPU_S
