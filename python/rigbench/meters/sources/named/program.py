"""A meter's program, which ends with all its children when it is done, or when we are killed."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from rigbench.linux.orphans import end_marked
from rigbench.linux.pipes import Watch
from rigbench.linux.process_tree import cpu_s_of, with_descendants

_MOST_BYTES = 2**16
# The text comes in a variable, as it may hold a secret. $1 is a pipe that only we can write to, so
# it ends when we do. The shell reaps the guard on that pipe, since a container's init may not.
_SHELL = """
_rigbench_text=$RIGBENCH_METER_TEXT; unset RIGBENCH_METER_TEXT
{ read -r _ <"/proc/self/fd/$1"; kill -KILL 0; } >/dev/null 2>&1 &
(shift; eval "$_rigbench_text")
_rigbench_status=$?
{ kill -KILL $!; wait $!; } 2>/dev/null
echo "$RIGBENCH_METER_MARK $_rigbench_status."
kill -KILL 0
"""


class Said(NamedTuple):
    stdout: bytes
    stderr: bytes
    is_whole: bool  # Not cut short by the time limit, a flood of output, or a kill.
    exit_code: int | None = None


class Program:
    """Runs one shell text at a time. Only `kill` and `cpu_s` are for other threads."""

    def __init__(self) -> None:
        self._mark = os.urandom(12).hex()
        self._ending = re.compile(self._mark.encode() + rb" (\d+)\.\n")
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._ended_cpu_s = self._cpu_s = 0.0

    @property
    def is_started(self) -> bool:
        return self._process is not None

    def start(
        self, text: str, env: Mapping[str, str], *, stdin: bool = False, fds: Sequence[int] = ()
    ) -> None:
        own = {"RIGBENCH_METER_TEXT": text, "RIGBENCH_METER_MARK": self._mark}
        guarded, self._lifeline = os.pipe()
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SHELL, "sh", str(guarded)],
                bufsize=0,
                stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **env, **own},
                pass_fds=[guarded, *fds],
                start_new_session=True,
            )
        except BaseException:
            os.close(self._lifeline)
            raise
        finally:
            os.close(guarded)

    def send(self, line: str) -> None:
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):  # `read` then tells how it ended.
            self._process.stdin.write(f"{line}\n".encode())

    def read(self, timeout_s: float, prompt: bytes | None = None) -> Said:
        """Up to its end or its next prompt. A child that it left may hold the pipes open."""
        assert self._process and self._process.stdout and self._process.stderr
        out, err = self._process.stdout.fileno(), self._process.stderr.fileno()
        data, still_open = {out: b"", err: b""}, {out, err}
        deadline = time.monotonic() + timeout_s
        while out in still_open and len(data[out]) < _MOST_BYTES:
            ending = self._ending.search(data[out])
            is_whole = bool(ending or (prompt and data[out].endswith(prompt)))
            left_s = deadline - time.monotonic()
            ready = Watch(*still_open).wait(0 if is_whole else left_s)
            for descriptor, _ in ready:
                if chunk := os.read(descriptor, _MOST_BYTES):
                    data[descriptor] += chunk
                else:
                    still_open.remove(descriptor)
            data[err] = data[err][-_MOST_BYTES:]
            if ending:
                return Said(data[out][: ending.start()], data[err], True, int(ending[1]))
            if is_whole:
                return Said(data[out], data[err], True)
            if left_s <= 0:
                break
        self.cpu_s()  # Now, as nobody gets the time of children that are killed.
        return Said(data[out], data[err], False)

    def kill(self) -> None:
        with self._lock, suppress(OSError):
            if self._process:
                os.killpg(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        with self._lock:
            process, self._process = self._process, None
            if not process:
                return
            with suppress(ChildProcessError):  # If SIGCHLD is ignored.
                usage = os.wait4(process.pid, 0)[2]
                self._ended_cpu_s += usage.ru_utime + usage.ru_stime
            self._ended_cpu_s = max(self._ended_cpu_s, self._cpu_s)
        process.returncode = 0
        os.close(self._lifeline)
        for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
            pipe.close()

    def end_daemons(self) -> None:
        """Those that left its process group, such as ssh's master connection."""
        end_marked(self._mark)

    def cpu_s(self) -> float:
        """Of all that it has run so far."""
        with self._lock:
            running = set(with_descendants(self._process.pid)) if self._process else set()
            self._cpu_s = max(self._cpu_s, self._ended_cpu_s + cpu_s_of(running))
            return self._cpu_s
