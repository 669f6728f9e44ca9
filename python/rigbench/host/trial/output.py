"""Carrying a workload's stdout and stderr to their logs, and to the terminal if asked.

Through pipes, since a script's `echo > /dev/stderr` would empty a log that it was given directly.
"""

from __future__ import annotations

import codecs
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from rigbench.host.request import RunAs
from rigbench.host.trial.pipes import PIPE_BYTES, Latch, Watch, enlarge
from rigbench.host.trial.redaction import Secrets
from rigbench.results import layout

_READ_BYTES = 2**16
_TRICKLE_BYTES = 4096
_PAUSE_S = 0.01  # Lets a trickle of lines gather, so that each does not wake us.


class _Stream:
    def __init__(self, log: Path, secrets: Secrets, terminal: TextIO | None) -> None:
        self._log = log.open("wb")
        self._secrets, self._terminal = secrets, terminal
        self._held = b""
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.error: OSError | None = None
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self.is_roomy = enlarge(self.reader)

    def carry(self) -> int:
        try:
            data = os.read(self.reader, _READ_BYTES)
        except BlockingIOError:
            return 0
        self._write(data, more_follows=True)
        return len(data)

    def close(self) -> None:
        # Bounded, in case a process that could not be ended still writes.
        for _ in range(PIPE_BYTES // _READ_BYTES + 1):
            if not self.carry():
                break
        self._write(b"", more_follows=False)
        os.close(self.reader)
        os.close(self.writer)
        with suppress(OSError):  # Every write was flushed, or has left its error.
            self._log.close()

    def _write(self, data: bytes, *, more_follows: bool) -> None:
        clean, self._held = self._secrets.mask(self._held + data, more_follows=more_follows)
        if not self.error:  # After an error we still read, or the workload would block.
            try:
                self._log.write(clean)
                self._log.flush()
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


class Output:
    def __init__(self, folder: Path, secrets: Secrets, *, show: bool, user: RunAs | None) -> None:
        self._streams = [
            _Stream(folder / layout.STDOUT, secrets, sys.stdout if show else None),
            _Stream(folder / layout.STDERR, secrets, sys.stderr if show else None),
        ]
        self.stdout, self.stderr = (stream.writer for stream in self._streams)
        if user and os.geteuid() == 0:
            for stream in self._streams:  # Or that user could not open /dev/stdout.
                os.fchown(stream.writer, user.uid, user.gid)
        self._done = Latch()
        self._thread = threading.Thread(target=self._pump, name="rigbench-output", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Raises OSError if a log could not be written."""
        self._done.set()
        self._thread.join()
        self._done.close()
        for stream in self._streams:
            stream.close()
        for stream in self._streams:
            if stream.error:
                raise stream.error

    def _pump(self) -> None:
        anything = Watch(self._done.descriptor, *(stream.reader for stream in self._streams))
        done = Watch(self._done.descriptor)
        may_pause = all(stream.is_roomy for stream in self._streams)
        was_trickle = False
        while not self._done.is_set:
            anything.wait(None)
            is_trickle = sum(stream.carry() for stream in self._streams) < _TRICKLE_BYTES
            if may_pause and is_trickle and was_trickle:
                done.wait(_PAUSE_S)
            was_trickle = is_trickle
