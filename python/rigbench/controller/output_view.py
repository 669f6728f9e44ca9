"""Turns a host's output into lines that are safe to print, under a heading for each step."""

from __future__ import annotations

import base64
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from rigbench.agent.steps import Activity
from rigbench.agent.tail import Chunk
from rigbench.analysis.cases import params_text
from rigbench.report.document import one_line, printable
from rigbench.store import layout

LONGEST_LINE_BYTES = 2**16
_REDRAW_S = 5.0
_REDRAW = re.compile(rb"[\r\x08]+")
_KINDS = {
    "trial": "repetition {}",
    "profile": "profiled trial",
    "warm-up": "warm-up {}",
    "before": "`before:`",
    "cool-down": "cooling down",
    "start-up": "starting the server",
    "preparation": "preparing",
    "idle": "measuring idle power",
}


def describe(step: Activity) -> str:
    """As in `gpt batch=16, repetition 2`."""
    case = f"{step.get('workload', '')} {params_text(step.get('params', {}))}".strip()
    doing = _KINDS.get(step["kind"], step["kind"]).format(step.get("repetition"))
    return one_line(", ".join(filter(None, [case, step.get("detail") or doing])))


class _Lines:
    """One log. A line that is redrawn, as a progress bar is, shows its state now and then."""

    def __init__(self) -> None:
        self._rest = b""
        self._drawn: str | None = None
        self._drawn_at = float("-inf")

    def add(self, data: bytes) -> list[str]:
        *whole, self._rest = (self._rest + data).split(b"\n")
        lines = [text for line in whole for text in self._finished(line)]
        if len(self._rest) > LONGEST_LINE_BYTES:
            state = _last_state(self._rest)
            self._rest = self._rest[-LONGEST_LINE_BYTES:]
            if len(state) > LONGEST_LINE_BYTES:
                lines.append(_text(state))
                self._rest = b""
        return lines

    def redraw(self) -> list[str]:
        if not _REDRAW.search(self._rest) or time.monotonic() - self._drawn_at < _REDRAW_S:
            return []
        before, self._drawn = self._drawn, _text(_last_state(self._rest))
        self._drawn_at = time.monotonic()
        return [self._drawn] if self._drawn and self._drawn != before else []

    def end(self) -> list[str]:
        rest, self._rest = self._rest, b""
        return [text for text in self._finished(rest) if text]

    def _finished(self, line: bytes) -> list[str]:
        drawn, self._drawn, text = self._drawn, None, _text(_last_state(line))
        return [] if text == drawn else [text]


def _last_state(line: bytes) -> bytes:
    if b"\r" not in line and b"\b" not in line:
        return line
    return next((state for state in reversed(_REDRAW.split(line)) if _text(state).strip()), b"")


def _text(data: bytes) -> str:
    text = printable(data[:LONGEST_LINE_BYTES].decode(errors="replace"))
    more = len(data) - LONGEST_LINE_BYTES
    return f"{text} [{more:,} more bytes]" if more > 0 else text


@dataclass
class OutputView:
    host: str
    is_labelled: bool
    write: Callable[[list[str]], None]

    def __post_init__(self) -> None:
        self._logs = {name: _Lines() for name in layout.LOGS}
        self._step: Activity | None = None
        self._pending: list[str] = []

    def add(self, step: Activity, chunks: list[Chunk]) -> None:
        if step != self._step:
            self.end_output()
            self._step = step
            self._pending.append(f"==> {one_line(self.host)}: {describe(step)} <==")
        for chunk in chunks:
            log = self._logs[chunk["log"]]
            if skipped := chunk["skipped"]:
                self._add([*log.end(), f"[{skipped:,} bytes of {chunk['log']} are not shown]"])
            self._add(log.add(base64.b64decode(chunk["data"])))

    def add_remark(self, text: str) -> None:
        self.end_output()
        self._add([f"[{text}]"])

    def end_output(self) -> None:
        for log in self._logs.values():
            self._add(log.end())

    def flush(self) -> None:
        for log in self._logs.values():
            self._add(log.redraw())
        lines, self._pending = self._pending, []
        if lines:
            self.write(lines)

    def _add(self, lines: list[str]) -> None:
        label = f"{one_line(self.host)} | " if self.is_labelled else ""
        self._pending += (label + line for line in lines)
