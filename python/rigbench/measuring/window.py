"""Measuring a span of this process's own time, with no command to launch."""

from __future__ import annotations

import os
import resource
import time
from contextlib import ExitStack, suppress

from rigbench import probe
from rigbench.linux.pipes import PIPE_BYTES
from rigbench.linux.process_tree import ProcessTree
from rigbench.logs.trial_metrics import TrialLogs
from rigbench.measuring.observation import Observation
from rigbench.measuring.open_blocks import open_blocks
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.sampler import WindowSetup
from rigbench.model.records import Measurement
from rigbench.runtimes.outside_work import OutsideWork
from rigbench.runtimes.ranks import shared_node_flags
from rigbench.runtimes.runtime import Usage

_PEAK_TOLERANCE = 1.25
_SAMPLED = (
    "peak memory may be too low, since a process could have peaked between two samples and the "
    "kernel's own mark for it could not be used; shorten `interval`, or use @benchmark"
)
_OVERLAPPING = (
    "another `measure()` block ran at the same time in this process, and each is charged the CPU "
    "time, memory and energy of both; put one block around them, with a `phase` for each"
)


class Window:
    """The workload is this process with its descendants. `phase` and `metric` work inside."""

    def __init__(self, setup: WindowSetup) -> None:
        self._setup = setup
        self._opening_s = 0.0  # The CPU time of the first readings, which precede the window.

    def open(self) -> None:
        with ExitStack() as stack:
            scratch = ProbeFolder()
            stack.callback(scratch.close)
            self.block = open_blocks.add(scratch.events)
            stack.callback(open_blocks.remove, self.block)
            setup = self._setup
            if setup.monitors and not setup.folder:
                setup = setup._replace(folder=scratch.root)
            self._observation = Observation(setup, self, scratch.descriptor)
            stack.callback(self._observation.abandon)
            probe.synchronize()
            self._observation.monitors.start()
            self._outside, self._children_mark = OutsideWork(), _children_mark()
            self.tree = ProcessTree(
                os.getpid(),
                with_root=True,
                on_scan=self._outside.see,
                is_ours=open_blocks.is_descendant,
            )
            began_s = time.thread_time()
            self._older = set(self.tree.processes)
            open_blocks.restart_peaks(self.tree.memory, self._older, self.block)
            with suppress(BlockingIOError):  # Whatever came before the window, its old peak too.
                os.read(scratch.descriptor, PIPE_BYTES)
            self.tree.memory_bytes()
            self._observation.open()
            self._opening_s = time.thread_time() - began_s
            self._cleanup = stack.pop_all()

    def close(self, error: str | None = None) -> Measurement:
        with self._cleanup:
            if error is None:
                probe.synchronize()
            closed = time.monotonic()
            cpu_s = self.usage().cpu_s
            hidden_bytes = self._note_ended_children()
            self._observation.close(closed)
            peak_bytes = self.tree.memory.peak_bytes()
            flags = {**self.tree.flags(), **self._outside.flags(), **shared_node_flags(os.environ)}
            if max(hidden_bytes, self.tree.memory.hidden_bytes()) > peak_bytes * _PEAK_TOLERANCE:
                flags["peak_memory_sampled"] = _SAMPLED
            if self.block.overlaps:
                flags["overlapping_blocks"] = _OVERLAPPING
            usage = Usage(cpu_s, peak_bytes, flags=flags)
            measurement = self._observation.measurement(usage, TrialLogs({}, {}), in_process=True)
        if error is not None:
            measurement["status"], measurement["error"] = "failed", error
        return measurement

    def usage(self) -> Usage:
        observers_s = self._observation.sampler.own_cpu_s + self._observation.monitors.cpu_s()
        ours_s = self._opening_s + observers_s
        return Usage(max(self.tree.cpu_s() - ours_s, 0.0), self.tree.memory_bytes())

    def pids(self) -> set[int]:
        return self.tree.pids()

    def note_peak(self, memory_bytes: int) -> None:
        self.tree.memory.note_high_water(memory_bytes)

    def _note_ended_children(self) -> int:
        """Use their high-water mark if this window set it. Return the peak that may be missed."""
        mark, memory = _children_mark(), self.tree.memory
        unseen = {p: size for p, size in self.tree.unseen_bytes.items() if p in self.tree.processes}
        by_us = unseen.pop(os.getpid(), 0)
        # It cannot be reset, and includes the earlier peaks of children older than the window.
        if mark > self._children_mark and self._older <= self.tree.processes.keys():
            memory.note_high_water(mark)
        return max([min(by_us, memory.less_mapped(mark)), *unseen.values()])


def _children_mark() -> int:
    """The peak of the largest child that this process has ever waited for."""
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
