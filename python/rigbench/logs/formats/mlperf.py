"""MLPerf training events: `:::MLLOG` records, and the `:::MLL` and `:::MLPv0.5.0` lines before."""

from __future__ import annotations

import re

from rigbench.logs.format import Figures, Format
from rigbench.logs.search import matching_lines
from rigbench.model.reason import Reason

_KEYS = "run_start|run_stop|epoch_stop|global_batch_size"
_EVENT = rf'"key": ?"({_KEYS})"'
_OLD_EVENT = rf":::ML(?:L|Pv0\.5\.0 \S+) (\d{{1,12}}\.\d+) (?:\(\S+\) )?({_KEYS})[:\s]"
_VALUE = re.compile(r' ?"?(\d{1,18}(?:\.\d+)?(?:[eE][-+]?\d\d?)?)[",}]')
# The inference benchmarks' LoadGen writes such records too, in a namespace of its own.
_RECORD = r':::ML(?:LOG \{(?!"key": .*"mlperf::logging")|L \d|Pv0)'


class Reader(Format):
    ID = "mlperf"
    MARKERS = (":::ML",)

    def __init__(self) -> None:
        self._batch: float | None = None
        self._start_run(None)

    def _start_run(self, time_ms: float | None) -> None:
        self._start_ms = time_ms
        self._stop_ms: float | None = None
        self._status: str | None = None
        self._epochs = 0
        self._last_epoch = -1.0
        self._whole_epochs = True

    def feed(self, text: str) -> None:
        self.recognised = self.recognised or bool(re.search(_RECORD, text))
        for event, line in matching_lines(text, _EVENT):
            if ":::MLLOG" in line:
                self._take(event[1], line)
        for event, line in matching_lines(text, _OLD_EVENT):
            self._take(event[2], line, float(event[1]) * 1000)

    def _take(self, key: str, line: str, time_ms: float | None = None) -> None:
        if key == "run_start":  # Of several runs in one file, the last counts.
            self._start_run(time_ms or _field(line, "time_ms"))
        elif key == "global_batch_size":
            self._batch = _field(line, "value") or self._batch
        elif key == "run_stop" and self._stop_ms is None:
            self._stop_ms = time_ms or _field(line, "time_ms")
            status = re.search(r'"status": ?"(\w+)"', line)
            self._status = status[1] if status else None
        elif key == "epoch_stop" and line.rstrip().endswith("}"):
            epoch = _field(line, "epoch_num")
            if epoch is None or epoch > self._last_epoch:  # Several ranks may log each one.
                self._epochs += 1
            if epoch is not None:
                self._last_epoch = max(epoch, self._last_epoch)
                self._whole_epochs &= epoch.is_integer()

    def figures(self) -> Figures:
        elapsed_s: float | Reason
        if self._start_ms is None or self._stop_ms is None:
            absent = "run_start" if self._start_ms is None else "run_stop"
            elapsed_s = Reason("incomplete_log", f"it has no {absent}")
        elif self._stop_ms < self._start_ms:
            elapsed_s = Reason("bad_value", "its run_stop is earlier than its run_start")
        else:
            elapsed_s = round(self._stop_ms - self._start_ms, 3) / 1000
        return {
            "elapsed_s": elapsed_s,
            "batch_size": int(self._batch) if self._batch else None,
            "epochs": self._epochs if self._epochs and self._whole_epochs else None,
            # An aborted run has a time too, but not a time to train.
            "run_status": self._status,
        }


def _field(line: str, name: str) -> float | None:
    match = _VALUE.match(line.partition(f'"{name}":')[2])
    return float(match[1]) if match else None
