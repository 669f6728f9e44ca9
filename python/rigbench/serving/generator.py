"""Our end of the load generator's process."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rigbench.linux.pipes import Watch
from rigbench.linux.subreaper import receive, send
from rigbench.loadgen.job import LoadJob, LoadResult
from rigbench.model.reason import Reason
from rigbench.runtimes.runtime import Launcher, Usage

_ROOT = Path(__file__).parents[2]
_ENTRY = (
    "import sys; sys.path.insert(0, sys.argv[1]); from rigbench.loadgen.main import main; main()"
)
_PATIENCE_S = 2.0
_UNKNOWN = Reason("not_measured", "the load generator did not finish")


class Generator(Launcher):
    """The load runs from construction. `start` and `wait` mark only the window within it.

    It has a process of its own, so that no thread of ours can delay its clock readings.
    """

    def __init__(self, job: LoadJob, output: Sequence[int], cpus: Sequence[int]) -> None:
        self.result: LoadResult | None = None
        self.error: str | None = None
        self.opened = 0.0  # Set it before `wait`.
        self._duration_s = job["load"]["duration_s"]
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _ENTRY, str(_ROOT)],
                stdin=theirs.fileno(),
                stdout=output[0],
                stderr=output[1],
                cwd="/",
                start_new_session=True,
            )
        with suppress(OSError):  # `_receive` reports that it has gone.
            if cpus:
                os.sched_setaffinity(self._process.pid, cpus)
            send(self._channel, job)

    def await_steady(self) -> bool:
        self._receive()
        return not self.error

    def start(self) -> None:
        with suppress(OSError):
            send(self._channel, "open")

    def wait(self) -> int:
        end, watch = self.opened + self._duration_s, Watch(self._channel.fileno())
        while (left_s := end - time.monotonic()) > 0 and not watch.wait(left_s):
            pass
        self.ended = min(end, time.monotonic())
        return 0

    def await_result(self) -> None:
        """Until the requests that were open at the window's end are over."""
        self._receive()

    def usage(self) -> Usage:
        cpu_s = self.result["metrics"]["client_cpu_s"] if self.result else None
        return Usage(_UNKNOWN if cpu_s is None else cpu_s, _UNKNOWN)

    def pids(self) -> set[int]:
        return {self._process.pid}

    def note_peak(self, memory_bytes: int) -> None:
        """It reports none."""

    def stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)

    def close(self) -> Usage:
        self.stop()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE_S)  # It writes the last of requests.csv.
        self._process.kill()
        self._process.wait()
        self._channel.close()
        return self.usage()

    def _receive(self) -> None:
        try:
            (kind, content), _ = receive(self._channel)
        except (EOFError, OSError):
            kind, content = "error", "the load generator ended without a result; see stderr.log"
        if kind == "result":
            self.result, self.error = content, content["error"]
        elif kind == "error":
            self.error = content
