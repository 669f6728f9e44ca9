"""Caffe's glog output, whose speed follows from the times of its `lr =` lines."""

from __future__ import annotations

import calendar
import re
from datetime import date
from typing import NamedTuple

from rigbench.logs.format import Figures, Format, Match
from rigbench.logs.numbers import COUNT, NUMBER, to_count, to_decimal
from rigbench.logs.search import holds, last_match, lines_backwards, matching_lines
from rigbench.model.reason import Reason

_WARM_UP_ITERATIONS = 5
_DAY_S = 86_400
_NEW_RUN = "Initializing solver from parameters"
_RATE = rf"\] Iteration ({COUNT}), lr ="
_STAMP = r"[IWEF](\d{4})?(\d\d)(\d\d) (\d\d):(\d\d):(\d\d[.,]\d+) +\w+ \w+\.cpp:\d+\] Iteration"
_SETTINGS = ("max_iter", "iter_size", "batch_size")


class _Point(NamedTuple):
    iteration: int
    year: int | None  # glog prints it since version 0.5.
    month: int
    day: int
    seconds: float


class _Run:
    def __init__(self) -> None:
        self.settings: dict[str, int] = {}  # The first of each: test nets come later.
        self.loss: float | None = None
        self.iterations = 0
        self.seconds = 0.0
        self._last: _Point | None = None
        self._in_test_net = False
        self._leap_day = False

    def feed(self, text: str) -> None:
        self._read_settings(text)
        if loss := last_match(text, "loss = ", rf"\] Iteration \d.{{0,80}}?loss = ({NUMBER})"):
            self.loss = to_decimal(loss[1])
        self._leap_day = self._leap_day or holds(text, "I0229 ")
        # Only a block's first and last times are read; that is enough to notice a new year.
        forwards = (line for _, line in matching_lines(text, _RATE))
        for lines in (forwards, lines_backwards(text, ", lr =")):
            if point := next(filter(None, map(self._point, lines)), None):
                self._advance(point)

    def _read_settings(self, text: str) -> None:
        if self._in_test_net or self.loss is not None:
            return
        before, test_net, _ = text.partition("Creating test net")
        self._in_test_net = bool(test_net)
        for name in _SETTINGS:
            pattern = rf"{name}(?<!\w{name}): *({COUNT})"
            if name not in self.settings and (match := re.search(pattern, before)):
                self.settings[name] = to_count(match[1])

    def _point(self, line: str) -> _Point | None:
        rate, stamp = re.search(_RATE, line), re.search(_STAMP, line)
        if not rate or not stamp:
            return None
        iteration, month, day = to_count(rate[1]), int(stamp[2]), int(stamp[3])
        if not _WARM_UP_ITERATIONS <= iteration < (self.settings.get("max_iter") or iteration + 1):
            return None
        if not (1 <= month <= 12 and 1 <= day <= 31):
            return None
        seconds = int(stamp[4]) * 3600 + int(stamp[5]) * 60 + to_decimal(stamp[6])
        return _Point(iteration, int(stamp[1] or 0) or None, month, day, seconds)

    def _advance(self, point: _Point) -> None:
        if self._last:
            if point.iteration <= self._last.iteration:
                return  # Another rank's copy.
            self.iterations += point.iteration - self._last.iteration
            self.seconds += self._days(self._last, point) * _DAY_S
            self.seconds += point.seconds - self._last.seconds
        self._last = point

    def _days(self, first: _Point, second: _Point) -> int:
        if first.year and second.year:
            return _day_number(second.year, second) - _day_number(first.year, first)
        # Without a year, February has 29 days only if something was logged on the 29th.
        year = 2024 if self._leap_day else 2023
        days = _day_number(year, second) - _day_number(year, first)
        return days + 365 + calendar.isleap(year) if days < -1 else days


def _day_number(year: int, point: _Point) -> int:
    return date(year, point.month, 1).toordinal() + point.day


class Reader(Format):
    ID = "caffe"
    MARKERS = ("solver.cpp:", "caffe.cpp:", "max_iter:", "batch_size: ")
    gives_way_to = ("mlperf",)

    def __init__(self) -> None:
        self._run = _Run()
        self._gpus: int | None = None
        self._seen = False

    def feed(self, text: str) -> None:
        self._seen = self._seen or holds(text, "solver.cpp:")
        if gpus := last_match(text, "Using GPUs ", r"Using GPUs (\d+(?:, *\d+)*)"):
            self._gpus = gpus[1].count(",") + 1
        # Of several runs in one file, the last counts.
        start = text.rfind(_NEW_RUN) if holds(text, _NEW_RUN) else -1
        if start >= 0:
            self._run = _Run()
        run_text = text[max(start, 0) :]
        again = run_text.rfind("] Iteration 0, lr =")
        if again >= 0:  # A run without its settings, as in a log that was filtered.
            again = run_text.rfind("\n", 0, again) + 1
            self._run.feed(run_text[:again])
            run_text = run_text[again:]
            before, self._run = self._run, _Run()
            self._run.settings, self._run.loss = before.settings, before.loss
        self._run.feed(run_text)

    def match(self) -> Match:
        run = self._run
        found = run.settings or run.iterations or run.loss is not None
        return Match.YES if self._seen and found else Match.NO

    def figures(self) -> Figures:
        run, batch = self._run, self._run.settings.get("batch_size")
        known = {"batch_size": batch, "gpus": self._gpus, "final_loss": run.loss}
        if run.seconds <= 0:
            reason = f"it needs two `lr =` lines from iteration {_WARM_UP_ITERATIONS} on"
            return {"seconds_per_batch": Reason("incomplete_log", reason), **known}
        seconds = run.seconds / run.iterations
        # The log gives one GPU's batch: NVIDIA's fork, which splits it, does so before printing.
        samples = (batch or 0) * (self._gpus or 1) * run.settings.get("iter_size", 1)
        rate = samples / seconds if samples else None
        return {"seconds_per_batch": seconds, "samples_per_second": rate, **known}
