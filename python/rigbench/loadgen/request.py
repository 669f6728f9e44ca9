"""One chat request: what its streamed reply says, and when."""

from __future__ import annotations

import json
import math
from array import array
from dataclasses import dataclass
from typing import Any

from rigbench.loadgen.response import Response

NO_CONTENT = "the reply had no content"
_CONTENT = ("content", "reasoning", "reasoning_content", "tool_calls", "function_call", "refusal")
_BAD_FINISHES = ("error", "abort", "aborted", "cancelled")
_MOST_QUOTED_BYTES = 2**16
_decode_json = json.JSONDecoder().raw_decode  # Quicker than `loads`, and called for each token.


@dataclass
class Window:
    """By the monotonic clock. Both edges are infinite until it opens."""

    begin: float = math.inf
    end: float = math.inf

    def holds(self, moment: float) -> bool:
        return self.begin <= moment < self.end


class Request:
    """A chunk, here, is one with content, reasoning or a tool call."""

    def __init__(self, due: float, window: Window) -> None:
        self.due, self.is_counted = due, window.holds(due)
        self.sent: float | None = None
        self.first = self.last = due  # When those chunks came.
        self.gaps = array("d")  # Between the chunks, in seconds.
        self.chunks = self.chunks_in_window = 0
        self.input_tokens: int | None = None
        self.output_tokens: int | None = None
        self.cached_tokens: int | None = None
        self.finish_reason: str | None = None
        self.error: str | None = None
        self.is_over = False
        self.response = Response()
        self._window = window
        self._other_text = b""  # All that is not an event, which an error may be in.

    @property
    def ttft_s(self) -> float:
        return self.first - self.due

    @property
    def latency_s(self) -> float:
        return self.last - self.due

    @property
    def is_spread(self) -> bool:
        """False if all of the reply came at once."""
        return self.last > self.first

    @property
    def tpot_s(self) -> float | None:
        later_tokens = (self.output_tokens or 1) - 1
        return (self.last - self.first) / later_tokens if later_tokens and self.is_spread else None

    def receive(self, data: bytes, now: float) -> None:
        """Empty data means that the connection has closed."""
        try:
            for line in filter(None, self.response.lines(data)):
                if self.is_over:
                    return
                if line.startswith(b"data:") and self.response.status == 200:
                    self._read_line(line[5:].strip(), now)
                elif line.startswith(b"error:"):
                    self.fail(f"an error in the stream: {_message(line[6:])}")
                elif line.strip() and len(self._other_text) < _MOST_QUOTED_BYTES:
                    self._other_text += line
        except ValueError as error:
            self.fail(f"the reply cannot be read: {error}")
        if self.response.is_complete:
            self._end()

    def fail(self, error: str) -> None:
        if not self.is_over:
            self.is_over, self.error = True, error

    def _read_line(self, data: bytes, now: float) -> None:
        try:
            if data == b"[DONE]":
                self._end()
            elif data:
                self._read_event(data, now)
        except (ValueError, TypeError, AttributeError, RecursionError):
            self.fail(f"the stream holds something other than a chunk: {_message(data)}")

    def _read_event(self, data: bytes, now: float) -> None:
        event, end = _decode_json(text := data.decode(errors="replace"))
        if end < len(text):
            raise ValueError
        if event.get("error") or event.get("object") == "error":
            self.fail(f"an error in the stream: {_message(data)}")
            return
        for choice in event.get("choices") or ():
            if any(map((choice.get("delta") or {}).get, _CONTENT)) or choice.get("text"):
                self._count_chunk(now)
            if reason := choice.get("finish_reason"):
                self.finish_reason = str(reason)
        if usage := event.get("usage"):
            self.input_tokens = _count(usage.get("prompt_tokens"), 1)
            self.output_tokens = _count(usage.get("completion_tokens"), 1)
            details = usage.get("prompt_tokens_details") or {}
            self.cached_tokens = _count(details.get("cached_tokens"), 0)

    def _count_chunk(self, now: float) -> None:
        if self.chunks:
            self.gaps.append(now - self.last)
        else:
            self.first = now
        self.last = now
        self.chunks += 1
        self.chunks_in_window += self._window.holds(now)

    def _end(self) -> None:
        status = self.response.status
        if not status:
            self.fail("the server closed the connection without an answer")
        elif status != 200:
            self.fail(f"HTTP {status}: {_message(self._other_text)}".rstrip(": "))
        elif self.finish_reason in _BAD_FINISHES:
            self.fail(f"the reply's finish reason is {self.finish_reason}")
        elif not self.finish_reason and not self.chunks and self._other_text.startswith(b"{"):
            self.fail(f"the reply is not a stream: {_message(self._other_text)}")
        elif not self.finish_reason:
            self.fail("the stream ended without a finish reason")
        elif not self.chunks:
            self.fail(NO_CONTENT)
        self.is_over = True


def _count(value: Any, least: int) -> int | None:
    """A server that does not count may say 0."""
    is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
    return int(value) if is_number and least <= value < 2**53 else None


def _message(data: bytes) -> str:
    """The sentence in any of the forms that servers give their errors."""
    said: Any = data.decode(errors="replace").strip()
    try:
        said = json.loads(said)
    except (ValueError, RecursionError):
        return str(said)
    for key in ("error", "message", "detail"):
        if isinstance(said, dict) and said.get(key):
            said = said[key]
    return str(said)
