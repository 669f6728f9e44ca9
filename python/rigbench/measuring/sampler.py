"""The thread that reads the meters and the workload's events while a window is open."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rigbench.gpu.clock import recorded_clock
from rigbench.gpu.health import Health
from rigbench.gpu.selection import Selection
from rigbench.gpu.state import GpuState
from rigbench.linux.pipes import Latch, Watch
from rigbench.measuring.delays import (
    LONGEST_SLEEP_S,
    ON_TIME_S,
    THREAD_NAME,
    DelayDetector,
    WakeTimer,
)
from rigbench.measuring.disturbance import Disturbance
from rigbench.measuring.energy import Energy, Marks
from rigbench.measuring.events import BRIEF_S, EventReader, Line
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.phases import Edge, Phases
from rigbench.measuring.resources import Resources
from rigbench.measuring.token_bucket import TokenBucket
from rigbench.model.reading import RECENT_READINGS
from rigbench.monitors import Monitor
from rigbench.runtimes.runtime import Measurable
from rigbench.store import layout, samples

if TYPE_CHECKING:
    from rigbench.measuring.line_phases import LinePhases

_DISTURBANCE_PERIOD_S = 5.0
# However long the interval, peaks and means are read about once a second: at the end alone, the
# workload would already have exited.
_LONGEST_TICK_S = 0.5
_SLOW_PERIOD_S = 0.9
_EDGE_BURST, _EDGES_PER_S = 32, 10


class WindowSetup(NamedTuple):
    hardware: Hardware
    selection: Selection
    interval_s: float
    folder: Path | None  # For samples.csv and the monitors' files.
    monitors: Sequence[str | Monitor]
    lines: LinePhases | None = None


class Sampler:
    """Holds nothing for each sample, so that its memory stays flat however long a trial runs."""

    def __init__(self, setup: WindowSetup, workload: Measurable, events: int) -> None:
        hardware, selection, interval_s, folder, _, self._lines = setup
        self._hardware, self._selection, self._workload = hardware, selection, workload
        self._interval_s = interval_s
        # Power is read for every row. The rest moves slowly and costs more, so it skips rows.
        self._workload_every = min(max(int(0.5 / interval_s), 1), 5)
        self._slow_every = min(max(int(1 / interval_s), 1), 10)
        self._rows = 0
        self._next_check = self._next_slow = 0.0
        self._waiting: list[Line] = []
        self._lines_wait = False
        self._tick_s = interval_s
        self._edge_readings = TokenBucket(burst=_EDGE_BURST, per_second=_EDGES_PER_S)
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self._begin: Marks | None = None
        self._closed = self._asleep_until = math.inf
        self._thread: threading.Thread | None = None
        self.opened = 0.0
        self._thread_cpu_s = 0.0
        self.events = EventReader(events)
        self.phases = Phases()
        self._health = {gpu: Health(gpu.index, gpu.health) for gpu in selection.gpus}
        self.gpus = [GpuState(g, recorded_clock(g.uuid), h) for g, h in self._health.items()]
        self.disturbance = Disturbance(hardware.cpus, self.gpus, workload.pids)
        columns = samples.columns(
            [samples.gpu_prefix(gpu.index) for gpu in selection.gpus],
            [samples.gpu_prefix(state.gpu.index) for state in self.gpus if state.clock],
            [meter.column for meter in hardware.meters(selection) if not meter.is_device_only],
        )
        self._table = samples.SampleWriter(folder / layout.SAMPLES, columns) if folder else None
        self._done = Latch()

    @property
    def own_cpu_s(self) -> float:
        """Used so far by this thread and those of slow meters."""
        recordings = self.energy.recordings if self.opened else []
        return self._thread_cpu_s + sum(recording.thread_cpu_s for recording in recordings)

    def open(self) -> float:
        """Take the first readings, the quickest last, and return the moment the window opened."""
        self.events.open()
        self.resources = Resources(self._workload, self.gpus)
        self.energy = Energy(self._hardware, self._selection)
        self._delays = DelayDetector()
        self._thread = threading.Thread(target=self._run, name=THREAD_NAME, daemon=True)
        self._thread.start()
        for gpu in self.gpus:
            gpu.begin()
        self.opened = time.monotonic()
        if self._lines:
            self._lines.mark_window(self.opened)
        return self.opened

    def close(self, closed: float) -> tuple[Marks, Marks]:
        """Take the last readings, and return the marks at the window's edges."""
        try:
            with self._lock:
                self._closed = closed
                is_overdue = time.monotonic() - self._asleep_until > ON_TIME_S
                self.events.receive(math.inf if is_overdue else 0.0)
                row: dict[str, float] = {}
                self.energy.close(row)
                self.resources.poll_host(row)
                self.resources.poll_workload(row)
                self.resources.poll_gpus(row)
                self.disturbance.check()
                self._waiting += self.events.read(all_written=True)
                self._waiting += self.events.parse(b"\n", closed)
                begin = self._place_events()
                end = Edge(self.energy.last_marks(closed), self.resources.cpu_s_at(closed))
                self._end = end
                self.phases.close(end)
                if self._table:
                    self._table.write_last(closed - self.opened, row)
        finally:
            self.abandon()
        if self._error:
            raise self._error
        if detail := self._delays.detail(self.opened):
            self.phases.flags["held_up"] = detail
        return begin, end.energy

    def finish_lines(self) -> None:
        """After `close`, once all the output has been read."""
        if self._lines:
            self._lines.finish(self._closed)
            self._place_lines()

    def abandon(self) -> None:
        self._done.set()
        if self._thread:
            self._delays.stop()
            self._thread.join()
            self.energy.release()
        for health in self._health.values():
            health.finish()
        self._done.close()
        self.events.close()
        if self._table:
            self._table.close()

    def sample(self, now: float) -> None:
        """Read what is due, and write one row."""
        rows = self._rows = self._rows + 1
        row: dict[str, float] = {}
        self.energy.poll(row)
        self.events.keep_up()
        if rows % self._workload_every == 0 or rows < 5:
            self.resources.poll_workload(row)
            self.events.keep_up()
        if rows % self._slow_every == 0 or rows in (1, 2, 4):
            self.resources.poll_host(row)
            self.resources.poll_gpus(row)
            self._after_slow_readings(now)
        if self._table:
            self._table.write(now - self.opened, row)

    def _between_rows(self, now: float) -> None:
        self.energy.poll()
        if self._interval_s > _LONGEST_TICK_S and now >= self._next_slow:
            self.resources.poll_between_rows()
            self._after_slow_readings(now)

    def _after_slow_readings(self, now: float) -> None:
        self._next_slow = now + _SLOW_PERIOD_S
        if now >= self._next_check:
            early = now - self.opened < _DISTURBANCE_PERIOD_S / 2
            self._next_check = now + (0 if early else _DISTURBANCE_PERIOD_S)
            self.disturbance.check()

    def _run(self) -> None:
        pipes = [pipe for pipe in (self.events.descriptor, self.events.stamped) if pipe is not None]
        listening = Watch(self._done.descriptor, *pipes)
        lines = [self._lines.matcher.descriptor] if self._lines else []
        try:
            with self._delays.timer() as timer:
                self._loop(Watch(self._done.descriptor, *pipes, *lines), timer)
        except Exception as error:
            self._error = error
            # The workload must not block on a pipe that nobody reads.
            while not self._done.is_set:
                listening.wait(None)
                with self._lock:
                    self.events.read(all_written=True)

    def _loop(self, listening: Watch, timer: WakeTimer) -> None:
        # Counters may need reading between rows, or they would wrap unseen.
        longest_s = min(self.energy.longest_gap_s(), _LONGEST_TICK_S)
        ticks_a_row = max(math.ceil(self._interval_s / longest_s), 1)
        tick_s = self._tick_s = self._interval_s / ticks_a_row
        plain_only = Watch(self._done.descriptor, self.events.descriptor)
        start, tick, row = time.monotonic(), 0, 0
        while True:
            now = time.monotonic()
            next_poll = min(start + (tick + 1) * tick_s, self.energy.extra_poll_at())
            wake, watch = min(next_poll, now + LONGEST_SLEEP_S), listening
            if self._waiting or self._lines_wait:
                wake = min(wake, self._edge_readings.next_at)
                watch = plain_only if self.events.trusts_stamps else listening
            self._asleep_until = now if self.events.has_more() else wake
            timer.sleeps_until(self._asleep_until)
            ready = watch.wait(self._asleep_until - time.monotonic())
            late_s = timer.woke(to_input=bool(ready))
            with self._lock:
                if self._done.is_set or self._closed < math.inf:
                    return
                if ready or watch is plain_only or late_s > BRIEF_S:
                    self.events.receive(late_s, late_s if watch is listening else math.inf)
                else:
                    self.events.was_quiet(self._asleep_until)
                if self.events.has_more():
                    self._waiting += self.events.read()
                if self._lines:
                    self._lines_wait = self._lines.receive()
                now = time.monotonic()
                due = int((now - start) / tick_s)
                prompt = bool(self._waiting or self._lines_wait) and self._edge_readings.take(now)
                if not self.opened or (due == tick and not prompt):
                    tick = due
                    self.energy.poll_extra(now)
                    continue
                tick = due
                if tick // ticks_a_row > row:
                    row = tick // ticks_a_row
                    self.sample(now)
                else:
                    self._between_rows(now)
                at_edge = prompt and (
                    self._lines_wait or any(line.verb != "value" for line in self._waiting)
                )
                self.energy.poll_costly(now, phase_edge=at_edge)
                if at_edge:
                    self.events.keep_up()
                    self.resources.poll_workload()
                if prompt or self._begin is None:
                    self._place_events(events=prompt)
                self.events.keep_up()
                self._thread_cpu_s = time.thread_time()

    def _place_events(self, *, events: bool = True) -> Marks:
        """Mark the opening and the waiting events, now that there are readings after them."""
        if self._begin is None:
            self._begin = self.energy.first_marks(self.opened)
        if events:
            lines, self._waiting = self._waiting, []
            self.phases.add(lines, self.events, self._edge_at)
            if self._closed == math.inf:
                self._place_lines()
        return self._begin

    def _place_lines(self) -> None:
        if self._lines:
            remembered_s = (RECENT_READINGS - 2 * _EDGE_BURST) / (1 / self._tick_s + _EDGES_PER_S)
            now = min(time.monotonic(), self._closed)
            self._lines.place(self._line_edge_at, now - remembered_s)
            self._lines_wait = False

    def _line_edge_at(self, moment: float) -> Edge:
        """A phase with no `begin` or no `end` shares that edge with the window."""
        if self._begin and moment <= self.opened:
            return Edge(self._begin, self.resources.cpu_s_at(self.opened))
        return self._end if moment >= self._closed else self._edge_at(moment)

    def _edge_at(self, moment: float) -> Edge:
        moment = min(max(moment, self.opened), self._closed)
        return Edge(self.energy.marks(moment), self.resources.cpu_s_at(moment))
