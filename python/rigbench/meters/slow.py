"""Meters that are slow to answer and to follow the load, as a BMC is."""

from __future__ import annotations

import math
import threading
import time
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

from rigbench.meters.base import LEAST_PERIODS, Mark, Meter, Method, Pause, Recording, reason_for
from rigbench.meters.held import span_energy_j
from rigbench.meters.power import (
    BRIDGED_PERIODS,
    FINAL_CODES,
    no_reading,
    why_impossible,
)
from rigbench.meters.slow_history import History
from rigbench.model.meters import ASSUMED_PERIOD_S, AVERAGING, PERIOD_ASSUMED, REFRESH_PERIOD
from rigbench.model.reading import Value
from rigbench.model.reason import Reason

_EXACT_PERIODS = 9.5  # Ten, less the error of a measured period.
_LONGEST_PAUSE_S = 1.0
_UNCHANGED = Reason("not_measured", "its reading changed too seldom to show the period")


class SlowPowerMeter(Meter):
    """One whose reading may block, or lags, as a BMC's does. `read_watts` runs in a thread."""

    refresh_s = ASSUMED_PERIOD_S  # What is assumed until the period has been measured.
    averaging_s: float | None = None  # A reading is the mean of this long. None: it is not known.
    watch_s = 0.0  # A first reading must stand this long before `refresh_s` is believed.

    @cached_property
    def poll_s(self) -> float:
        """Between readings. The refresh period is measured no finer than this."""
        return min(0.25, self.refresh_s / 5)

    @abstractmethod
    def read_watts(self) -> float:
        """May raise. The codes `unsupported` and `device_lost` end its readings for good."""

    def child_cpu_s(self) -> float:
        """Used so far by the programs that `read_watts` runs."""
        return 0.0

    def disconnect(self) -> None:
        """End a session that `read_watts` keeps, even while a reading hangs in it."""
        return

    def check(self) -> Reason | None:
        return None

    def first_reading(self, timeout_s: float) -> Value:
        """Starts the readings, and waits for one, as the first may need a login."""
        self._reader.has_tried.wait(timeout_s)
        with self._reader.lock:
            history = self._reader.history
            why = history.problem or history.outage(0, 0, math.inf)
            return self.explained(why) if why else history.readings.watts[-1]

    def explained(self, reason: Reason) -> Reason:
        return reason if reason.code == "impossible_reading" else no_reading(self, reason)

    def start(self) -> Recording:
        return SlowRecording(self, self._reader)

    def close(self) -> None:
        if "_reader" in vars(self):
            self._reader.done.set()
        self.disconnect()

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self)


class Reader:
    """The thread of one meter. It reads between windows too, since the lag reaches beyond them."""

    def __init__(self, meter: SlowPowerMeter) -> None:
        self._meter = meter
        self.history = History(time.monotonic(), meter.refresh_s, meter.averaging_s, meter.poll_s)
        self.lock = threading.Lock()  # Of the history. It is never held during a reading.
        self.has_tried, self.done = threading.Event(), threading.Event()
        self.impossible: tuple[float, Reason] | None = None  # The latest such reading.
        self.cpu_s = 0.0
        threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        while not self.done.is_set():
            asked = time.monotonic()
            reading = self._read()
            with self.lock:
                if isinstance(reading, Reason):
                    self.history.problem = reading
                else:
                    self.history.add(time.monotonic(), reading, self._meter.poll_s)
            self.has_tried.set()
            if isinstance(reading, Reason) and reading.code in FINAL_CODES:
                return
            self.cpu_s = time.thread_time()
            self.done.wait(asked + self._meter.poll_s - time.monotonic())

    def _read(self) -> Value:
        try:
            watts = float(self._meter.read_watts())
        except Exception as error:
            return reason_for(error)
        if why := why_impossible(self._meter, watts):
            self.impossible = time.monotonic(), why
        return why or watts


class SlowRecording(Recording):
    """A mark is only a moment: the readings that belong to it come later."""

    def __init__(self, meter: SlowPowerMeter, reader: Reader) -> None:
        self.meter: SlowPowerMeter = meter
        self.period_s = math.inf
        self._reader, self._history = reader, reader.history
        self._opened, self._cpu_before_s = time.monotonic(), reader.cpu_s
        self._children_before_s = meter.child_cpu_s()
        self._stale: Reason | None = None
        with reader.lock:
            self._history.forget_old()

    def poll(self, for_row: bool = False) -> float | None:
        history, meter = self._history, self.meter
        self.thread_cpu_s = self._reader.cpu_s - self._cpu_before_s
        age_s = time.monotonic() - history.answered
        is_current = age_s < BRIDGED_PERIODS * max(meter.refresh_s, meter.poll_s)
        watts = history.readings.watts
        return watts[-1] if watts and is_current and not history.problem else None

    def close(self) -> None:
        if (latest := self._reader.impossible) and latest[0] > self._opened:
            self.impossible = latest[1]

    def mark(self, moment: float) -> Mark:
        self._history.edges.append(moment)
        return Mark(moment, 0.0)

    def settle(self, begin: Mark, end: Mark, chips_w: Value, pause: Pause) -> None:
        history = self._history
        while True:
            with self._reader.lock:
                period_s, _, lag = self._timing = history.timing(end.moment)
                is_down = history.problem or history.outage(end.moment, time.monotonic(), period_s)
                left_s = end.moment + lag.settled - history.answered
                if len(history.readings.watts) == 1:
                    stood_s = history.answered - history.readings.moments[0]
                    left_s = max(left_s, self.meter.watch_s - stood_s)
            is_of_use = left_s > 0 and not is_down and not self._too_short(begin, end)
            if not is_of_use or not pause(min(period_s / 4, _LONGEST_PAUSE_S)):
                break
        if not isinstance(chips_w, Reason):
            with self._reader.lock:
                moved_w = history.chips_moved_w(begin.moment, chips_w)
            if moved_w:
                self._stale = Reason(
                    "impossible_reading",
                    f"{self.meter.name} gave the same reading while the chips' power moved by "
                    f"{moved_w:.0f} W: it is stuck, or refreshes too seldom for this trial",
                )

    def energy_j(self, begin: Mark, end: Mark) -> Value:
        if begin.paused_s:
            why = f"{self.meter.name} is too slow for a phase that is summed from pieces"
            return Reason("too_short", why)
        history, (period_s, _, lag) = self._history, self._timing
        with self._reader.lock:
            if outage := history.outage(begin.moment, end.moment, period_s):
                return self.meter.explained(outage)
            why_not = self._too_short(begin, end) or self._stale
            return why_not or span_energy_j(history.readings, begin.moment, end.moment, lag)

    def method(self, begin: Mark, end: Mark) -> Method:
        return "power"

    def by_interval_j(self, marks: Sequence[Mark]) -> list[float]:
        readings = self._history.readings
        with self._reader.lock:
            totals = [readings.joules_at(m.moment) if readings.watts else 0.0 for m in marks]
        return [after - before for before, after in zip(totals, totals[1:])]

    def details(self, begin: Mark, end: Mark) -> dict[str, Value]:
        period_s = self._timing.period_s if self._timing.is_measured else _UNCHANGED
        declared = {AVERAGING: self.meter.averaging_s} if self.meter.averaging_s else {}
        return {REFRESH_PERIOD: period_s, **declared}

    def flags(self, begin: Mark, end: Mark) -> list[tuple[str, str]]:
        flags = super().flags(begin, end)
        if self.meter.is_device_only or isinstance(self.energy_j(begin, end), Reason):
            return flags
        if not self._timing.is_measured:
            detail = (
                f"the reading of {self.meter.name} changed too seldom to show how often it is "
                f"refreshed; its energy holds if that is every {self._timing.period_s:.3g} s or so"
            )
            flags.append((PERIOD_ASSUMED, detail))
        return flags

    def shortest_span_s(self, seconds: float) -> float:
        has_figure = seconds >= LEAST_PERIODS * self._step_s and not self.meter.is_device_only
        return _EXACT_PERIODS * self._step_s if has_figure else 0.0

    def programs_cpu_s(self) -> float:
        return self.meter.child_cpu_s() - self._children_before_s

    @property
    def _step_s(self) -> float:
        return max(self._timing.period_s, self.meter.averaging_s or 0)

    def _too_short(self, begin: Mark, end: Mark) -> Reason | None:
        if end.moment - begin.moment >= LEAST_PERIODS * self._step_s:
            return None
        return Reason(
            "too_short",
            f"{self.meter.name} takes {round(self._step_s, 2):g} s to follow the load, "
            f"so it needs a span of {round(LEAST_PERIODS * self._step_s, 1):g} s or more",
        )
