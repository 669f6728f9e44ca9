"""Carrying a workload's stdout and stderr to their logs, and to the terminal if asked.

Through pipes, since a script's `echo > /dev/stderr` would empty a log that it was given directly.
Two pipes keep no common order, so we note what we can know of it as we read them.
"""

from __future__ import annotations

import codecs
import os
import re
import select
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from queue import Queue
from typing import TextIO

from rigbench.linux.pipes import PIPE_BYTES, Latch, Watch, enlarge
from rigbench.logs.transcript import MASK, Log, Transcript
from rigbench.masking.redaction import Secrets, masked
from rigbench.measuring.delays import LONGEST_SLEEP_S, WakeTimer
from rigbench.runtimes.request import RunAs
from rigbench.store import layout

_READ_BYTES = 2**16
_TRICKLE_BYTES = 4096
_TRICKLE_BYTES_PER_S = 2**23
_PAUSE_S = 0.01  # Lets a steady trickle of lines gather, so that each does not wake us.
_TIMED_PAUSE_S = 0.003  # In its place, where lines are timed.
_BURST = 200  # So many small writes are read at once before the pauses begin.
_MOST_UNWRITTEN = 2048  # Pieces that may wait for the disk, where lines are timed.
_FIRST_LINE = re.compile(rb"[\r\n]*[^\r\n]*[\r\n]*")


class _Stream:
    def __init__(self, log: Log, secrets: Secrets, terminal: TextIO | None) -> None:
        self._log, self._file = log, log.path.open("wb")
        self._secrets, self._terminal = secrets, terminal
        self._held, self._written = b"", 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._read_at = self._busy_until = 0.0
        self.emptied = 0.0  # Kept up only where lines are timed.
        self.error: OSError | None = None
        self.reader, self.writer = os.pipe()

    def read(self, most: int) -> bytes:
        try:
            return os.read(self.reader, most)
        except BlockingIOError:
            return b""

    def is_trickling(self, size: int) -> bool:
        """Whether it keeps waking us for so little that a pause cannot fill its pipe."""
        now = time.monotonic()
        is_little = size < max(_TRICKLE_BYTES, (now - self._read_at) * _TRICKLE_BYTES_PER_S)
        self._read_at, limit = now, now + _BURST * _PAUSE_S
        if size and is_little:
            self._busy_until = min(max(self._busy_until, now), limit) + _PAUSE_S
        return is_little and size < _READ_BYTES and self._busy_until > limit

    def close(self) -> None:
        self.write(b"", more_follows=False)
        os.close(self.reader)
        os.close(self.writer)
        with suppress(OSError):  # Every write was flushed, or has left its error.
            self._file.close()

    def write(self, data: bytes, *, more_follows: bool = True) -> None:
        clean = self._mask(self._held + data, more_follows) if self._secrets else data
        if not self.error:  # After an error we still read, or the workload would block.
            try:
                self._file.write(clean)
                self._file.flush()
            except OSError as error:
                self.error = error
        if self._terminal:
            text = self._decoder.decode(clean, not more_follows)
            encoding = getattr(self._terminal, "encoding", None) or "utf-8"
            try:
                self._terminal.write(text.encode(encoding, "replace").decode(encoding))
                self._terminal.flush()
            except (OSError, ValueError):
                self._terminal = None  # Its reader has left; the log is still wanted.

    def _mask(self, data: bytes, more_follows: bool) -> bytes:
        spans, safe = self._secrets.split(data, more_follows=more_follows)
        for start, end in spans:
            self._log.masked.append((self._written + start, data[start:end]))
            self._written += len(MASK) - (end - start)
        self._written += safe
        self._held = data[safe:]
        return masked(data[:safe], spans)


class Output:
    def __init__(self, folder: Path, secrets: Secrets, show: bool, user: RunAs | None) -> None:
        self.transcript = Transcript(folder / layout.STDOUT, folder / layout.STDERR)
        terminals = (sys.stdout, sys.stderr) if show else (None, None)
        self._streams = [
            _Stream(log, secrets, terminal)
            for log, terminal in zip(self.transcript.logs, terminals)
        ]
        self.stdout, self.stderr = (stream.writer for stream in self._streams)
        if user and os.geteuid() == 0:
            for stream in self._streams:  # Or that user could not open /dev/stdout.
                os.fchown(stream.writer, user.uid, user.gid)
        # Set before `start`, it gets each piece unmasked and must not block. With it come the
        # stream's number, the moment of reading, and the longest that it may have waited.
        self.listener: Callable[[int, bytes, float, float], None] | None = None
        self._unwritten: Queue[tuple[_Stream, bytes] | None] = Queue(_MOST_UNWRITTEN)
        self._done = Latch()
        # Counted once the workload has ended, since a process may outlive every signal.
        self._reads_left = 6 * PIPE_BYTES // _READ_BYTES
        # Unlike poll, it lists the pipes in the order in which they were first written to.
        self._arrivals = select.epoll()
        self._thread = threading.Thread(target=self._pump, name="rigbench-output", daemon=True)

    def start(self, pipes: Sequence[int] = ()) -> None:
        """Begin to read. A launcher with two pipes of its own has them read in place of ours."""
        for stream, pipe in zip(self._streams, pipes):
            os.dup2(pipe, stream.reader, inheritable=False)
        for descriptor in (self._done.descriptor, *(stream.reader for stream in self._streams)):
            os.set_blocking(descriptor, False)
            self._arrivals.register(descriptor, select.EPOLLIN)
        self._may_pause = sum(enlarge(stream.reader) for stream in self._streams) == 2
        for stream in self._streams:  # The workload has not begun, however long its launch took.
            stream.emptied = time.monotonic()
        self._thread.start()

    def close(self) -> None:
        """Raises OSError if a log could not be written."""
        self._done.set()
        if self._thread.ident:
            self._thread.join()
        self._arrivals.close()
        self._done.close()
        for stream in self._streams:
            stream.close()
        for stream in self._streams:
            if stream.error:
                raise stream.error

    def _pump(self) -> None:
        if not self.listener:
            self._loop(_PAUSE_S, lambda: self._ready(None))
            return
        # A write can wait for the disk, as behind a checkpoint, and no line must wait with it.
        writer = threading.Thread(target=self._write_queued, name="rigbench-logs", daemon=True)
        writer.start()
        try:
            with closing(WakeTimer()) as timer:
                self._loop(_TIMED_PAUSE_S, lambda: self._ready(0) or self._sleep(timer))
        finally:
            self._unwritten.put(None)
            writer.join()

    def _write(self, stream: _Stream, data: bytes) -> None:
        if not self.listener:
            stream.write(data)
            return
        for start in range(0, len(data), _READ_BYTES):
            self._unwritten.put((stream, data[start : start + _READ_BYTES]))

    def _write_queued(self) -> None:
        for stream, data in iter(self._unwritten.get, None):
            stream.write(data)

    def _loop(self, pause_s: float, wait: Callable[[], list[int]]) -> None:
        trickling: list[_Stream] = []
        while self._reads_left > 0:
            is_over = self._done.is_set
            # A pipe that we have emptied keeps its old place in the list until this poll.
            waiting = self._ready(0)
            if is_over and not waiting:
                return
            if trickling and self._may_pause:
                others = (stream.reader for stream in self._streams if stream not in trickling)
                Watch(self._done.descriptor, *others).wait(pause_s)
            if ready := waiting or wait():
                sizes = self._carry(ready[0], began_first=len(waiting) < 2)
                trickling = [each for each, n in zip(self._streams, sizes) if each.is_trickling(n)]

    def _ready(self, seconds: float | None) -> list[int]:
        readers = [stream.reader for stream in self._streams]
        events = self._arrivals.poll(seconds, len(readers) + 1)
        return [readers.index(descriptor) for descriptor, _ in events if descriptor in readers]

    def _sleep(self, timer: WakeTimer) -> list[int]:
        """Wait for output, noting until when there surely was none."""
        asleep = time.monotonic()
        timer.sleeps_until(asleep + LONGEST_SLEEP_S)
        ready = self._ready(LONGEST_SLEEP_S)
        quiet_until = max(time.monotonic() - timer.woke(to_input=bool(ready)), asleep)
        for stream in self._streams:
            stream.emptied = quiet_until
        return ready

    def _read(self, place: int) -> bytes:
        stream = self._streams[place]
        if not self.listener:
            return stream.read(_READ_BYTES)
        since, stream.emptied = stream.emptied, time.monotonic()
        if data := stream.read(PIPE_BYTES):  # All of it, so that no line waits behind others.
            now = time.monotonic()
            self.listener(place, data, now, now - since)
        return data

    def _carry(self, first: int, *, began_first: bool) -> list[int]:
        """Read the pipes by turns, until all that was read must be older than all that was not."""
        sizes, place = [0, 0], first
        opening = data = self._read(place)
        while self._reads_left > 0:
            self._reads_left -= self._done.is_set
            # Before the slow writing, so that little can be written in between.
            following = self._read(1 - place)
            if data:
                self._write(self._streams[place], data)
                sizes[place] += len(data)
            if not following and (len(data) < _READ_BYTES or not sizes[1 - place]):
                break
            place, data = 1 - place, following
        known = [0, 0]
        if began_first and all(sizes) and (line := _FIRST_LINE.match(opening)):
            known[first] = line.end()
        self.transcript.add_turn(*known)
        self.transcript.add_turn(*(size - part for size, part in zip(sizes, known)))
        return sizes
