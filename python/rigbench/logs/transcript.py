"""A trial's two logs as its workload wrote them: in order, and with the masked parts put back.

The order and the masked bytes are kept only in memory, until the trial ends.
"""

from __future__ import annotations

import codecs
import io
import re
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

from rigbench.logs.lines import BLOCK_BYTES, Lines, UnreadableLog, is_plain, text_blocks

MASK = b"***"
_LINE_END = re.compile(rb"\r\n?|\n|")


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.masked: list[tuple[int, bytes]] = []  # Offset of each mask, and the bytes it hides.
        self.turn_ends = array("Q")  # How many bytes had been written when each turn ended.

    def open(self) -> io.BufferedReader:
        file = self.path.open("rb")
        return io.BufferedReader(_Unmasked(file, self.masked)) if self.masked else file


class Transcript:
    """A turn is a stretch of output to one log, or to both in an unknown order (a tie)."""

    def __init__(self, stdout: Path, stderr: Path) -> None:
        self.logs = (Log(stdout), Log(stderr))
        self.has_ties = False
        self._writers = (False, False)

    def add_turn(self, stdout_bytes: int, stderr_bytes: int) -> None:
        writers = (bool(stdout_bytes), bool(stderr_bytes))
        if not any(writers):
            return
        goes_on = writers == self._writers and not all(writers)
        self._writers, self.has_ties = writers, self.has_ties or all(writers)
        for log, size in zip(self.logs, (stdout_bytes, stderr_bytes)):
            ends = log.turn_ends
            ends.append((ends.pop() if goes_on else ends[-1] if ends else 0) + size)

    def blocks(self, *, stderr_first: bool = False) -> Iterator[str]:
        """Whole lines. `stderr_first` says how ties are ordered."""
        block: list[str] = []
        size = 0
        for text in self._texts(self.logs[::-1] if stderr_first else self.logs):
            # The workload has ended, so a last line without its newline is whole.
            block.append(text if text.endswith("\n") else text + "\n")
            size += len(text)
            if size >= BLOCK_BYTES // 2:
                yield "".join(block)
                block, size = [], 0
        if block:
            yield "".join(block)

    def _texts(self, logs: tuple[Log, ...]) -> Iterator[str]:
        with ExitStack() as stack:
            turns = [_turns(stack.enter_context(log.open()), log) for log in logs]
            for texts in zip(*turns):
                for each in texts:
                    with suppress(UnreadableLog):  # Such as an archive on stdout.
                        yield from filter(None, each)


def _turns(stream: io.BufferedReader, log: Log) -> Iterator[Iterator[str]]:
    """The lines of each turn. A line belongs to the turn in which its last character came."""
    decoder, lines = codecs.getincrementaldecoder("utf-8")("replace"), Lines()
    position = 0

    def read_to(end: int) -> Iterator[str]:
        nonlocal position
        while position < end and (data := stream.read(min(end - position, BLOCK_BYTES))):
            if position + len(data) == end:
                line_end = _LINE_END.match(stream.peek(2))
                data += stream.read(line_end.end() if line_end else 0)
            position += len(data)
            is_last = not stream.peek(1)
            yield lines.feed(decoder.decode(data, is_last)) + (lines.rest() if is_last else "")

    in_parts = is_plain(stream.peek(1))
    for end in log.turn_ends:
        if in_parts:
            yield read_to(end)
        else:  # Compressed or UTF-16: it cannot be split at a turn's end, so it is read whole.
            yield text_blocks(stream) if end == log.turn_ends[-1] else iter(())


class _Unmasked(io.RawIOBase):
    def __init__(self, file: IO[bytes], masked: list[tuple[int, bytes]]) -> None:
        self._file, self._masked = file, iter(masked)
        self._next = next(self._masked, None)
        self._ready = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._next and not self._ready and self._file.tell() == self._next[0]:
            self._file.seek(len(MASK), io.SEEK_CUR)
            self._ready, self._next = self._next[1], next(self._masked, None)
        size = len(buffer)
        if self._ready:
            data, self._ready = self._ready[:size], self._ready[size:]
        else:
            data = self._file.read(
                min(size, self._next[0] - self._file.tell()) if self._next else size
            )
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._file.close()
        super().close()
