"""Writes requests.csv, a row as each request ends."""

from __future__ import annotations

import csv
import math

from rigbench.loadgen.request import Request, Window
from rigbench.store.cells import text_cell

_COLUMNS = (
    *("stage", "due_s", "late_s", "status", "ttft_s", "tpot_s", "latency_s"),
    *("input_tokens", "output_tokens", "cached_tokens", "chunks", "chunks_in_window"),
    *("finish_reason", "error"),
)


class RequestTable:
    def __init__(self, path: str, window: Window) -> None:
        self._file = open(path, "w", encoding="utf-8", errors="replace", newline="")  # noqa: SIM115
        self._writer = csv.writer(self._file, lineterminator="\n")
        self._writer.writerow(_COLUMNS)
        self._window = window
        self._early: list[Request] = []  # Times count from the window's opening.

    def add(self, request: Request) -> None:
        self._early.append(request)
        if self._window.begin < math.inf:
            self._write()

    def close(self) -> None:
        with self._file:
            self._write()

    def _write(self) -> None:
        self._writer.writerows(map(self._row, self._early))
        self._early.clear()

    def _row(self, request: Request) -> list[object]:
        due_s = request.due - self._window.begin
        timed = (request.ttft_s, request.tpot_s, request.latency_s)
        return [
            "window" if request.is_counted else "warm-up" if due_s < 0 else "after",
            _seconds(due_s if math.isfinite(due_s) else None),
            _seconds(request.sent and request.sent - request.due),
            "failed" if request.error else "ok",
            *(_seconds(None if request.error else each) for each in timed),
            *(request.input_tokens, request.output_tokens, request.cached_tokens),
            *(request.chunks, request.chunks_in_window),
            *map(text_cell, (request.finish_reason, request.error)),
        ]


def _seconds(value: float | None) -> str:
    return "" if value is None else f"{value:.6f}"
