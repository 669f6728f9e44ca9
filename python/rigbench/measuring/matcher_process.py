"""Our end of line_matcher.py. Nothing that is handed to it waits for it."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from rigbench.linux.pipes import PIPE_BYTES, Watch, enlarge
from rigbench.linux.process_tree import cpu_s_of
from rigbench.measuring import line_matcher
from rigbench.measuring.line_matcher import HEADER, Found
from rigbench.model.plan import PhasePatterns
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import LaunchError

MOST_WAITING_BYTES = 2**27
_LONGEST_WAIT_S = 20.0  # After the window, for what is still to be matched.
_START = (
    f"import sys; sys.path.append(sys.argv[1]); from {line_matcher.__name__} import main; main()"
)
TOO_SLOW = Reason(
    "held_up",
    "the patterns could not keep up with the output; make them simpler, or have it print less",
)


class MatcherProcess:
    def __init__(self, phases: Mapping[str, PhasePatterns]) -> None:
        self.problem: Reason | None = None
        self._queue: SimpleQueue[bytes | None] = SimpleQueue()
        self._queued = self._sent = 0
        self._partial = b""
        reader, self._writer = os.pipe()
        # We keep the writing end too, so that the sampler never finds this pipe closed.
        self.descriptor, self._replies = os.pipe()
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _START, Path(__file__).parents[2]],
            stdin=reader,
            stdout=self._replies,
            cwd="/",
            start_new_session=True,
        )
        os.close(reader)
        os.set_blocking(self.descriptor, False)
        for pipe in (self._writer, self.descriptor):
            enlarge(pipe)
        self._thread = threading.Thread(target=self._send, name="rigbench-lines", daemon=True)
        self._thread.start()
        self._queue.put(json.dumps(phases).encode() + b"\n")
        while not Watch(self.descriptor).wait(0.1):  # Its start must not fall in the window.
            if self._process.poll() is not None:
                self.close()
                raise LaunchError("the patterns under `phases:` cannot be used on this host")

    def put(self, stream: int, data: bytes, moment: float, lag_s: float) -> None:
        if self._queued - self._sent > MOST_WAITING_BYTES:
            self.give_up()
        if not self.problem:
            self._queued += HEADER.size + len(data)
            self._queue.put(HEADER.pack(stream, len(data), moment, lag_s) + data)

    def cpu_s(self) -> float:
        return cpu_s_of({self._process.pid})

    def give_up(self) -> None:
        self.problem = TOO_SLOW
        self._process.kill()

    def read(self) -> list[Found]:
        with suppress(BlockingIOError):
            self._partial += os.read(self.descriptor, PIPE_BYTES)
        *lines, self._partial = self._partial.split(b"\n")
        return [Found(*each) for line in lines if line for each in json.loads(line)]

    def finish(self) -> list[Found]:
        self._queue.put(None)
        found, deadline = [], time.monotonic() + _LONGEST_WAIT_S
        while (code := self._process.poll()) is None:
            Watch(self.descriptor).wait(0.005)
            found += self.read()
            if time.monotonic() > deadline:
                self.give_up()
        if code and not self.problem:
            died = Reason("unreadable", f"the process that matches lines ended with code {code}")
            self.problem = TOO_SLOW if code == -signal.SIGALRM else died
        return found + self.read()

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._queue.put(None)
        self._thread.join()
        os.close(self.descriptor)
        os.close(self._replies)

    def _send(self) -> None:
        # `finish` learns why, if the process has gone.
        with suppress(OSError), open(self._writer, "wb") as pipe:
            for piece in iter(self._queue.get, None):
                pipe.write(piece)
                pipe.flush()
                self._sent += len(piece)
