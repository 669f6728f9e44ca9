"""A thread that takes readings at an interval, and keeps them on disk until the window is known."""

from __future__ import annotations

import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any


class Poller:
    def __init__(self, read: Callable[[], object], interval_s: float) -> None:
        self.error: Exception | None = None
        self._read, self._interval_s = read, interval_s
        self._spool = tempfile.TemporaryFile("w+")  # noqa: SIM115 - closed by finish()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._poll, daemon=True)
        self._thread.start()

    def finish(self) -> Iterator[tuple[float, Any]]:
        """Take a last reading, then give each with its monotonic time."""
        self._stopping.set()
        self._thread.join()
        return self._replay()

    def _replay(self) -> Iterator[tuple[float, Any]]:
        with self._spool:
            self._spool.seek(0)
            yield from map(json.loads, self._spool)

    def _poll(self) -> None:
        try:
            self._take()
            while not self._stopping.wait(self._interval_s):
                self._take()
            self._take()
        except Exception as error:  # A monitor never fails a trial.
            self.error = error

    def _take(self) -> None:
        reading = self._read()
        self._spool.write(json.dumps([time.monotonic(), reading]) + "\n")
