"""A monitor's outside program: finding, starting and stopping it."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

from rigbench.linux import programs
from rigbench.model.reason import Reason, Unavailable
from rigbench.monitors.base import MonitorResult
from rigbench.monitors.timeline import result

# Plain numbers and times, whatever the host's locale and zone.
PLAIN_OUTPUT = {"LC_ALL": "C", "TZ": "UTC", "S_TIME_FORMAT": "ISO"}
_START_TIMEOUT_S = 60
_STOP_TIMEOUT_S = 15
_PR_SET_PDEATHSIG = 1


def find(names: Sequence[str], folders: Sequence[str], role: str) -> str:
    """The first of these programs that is installed. `role` is the one that installs it."""
    for name in names:
        if found := programs.find(name, *folders):
            return found
    raise Unavailable(
        Reason("not_installed", f"{role} is not installed", f"rigbench provision --tags {role}")
    )


class Program:
    def __init__(self, command: Sequence[str], log: Path) -> None:
        self._log = log
        prctl = ctypes.CDLL(None).prctl
        try:
            with log.open("wb") as output:
                self._process = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,  # PCM may ask a question.
                    stdout=output,
                    stderr=output,
                    env={**os.environ, **PLAIN_OUTPUT},
                    start_new_session=True,
                    # So that it ends, and tidies up, even if we are killed.
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # noqa: PLW1509
                )
        except OSError as error:
            why = f"cannot start {command[0]}: {error.strerror}"
            raise Unavailable(Reason("unreadable", why)) from error
        self.pid = self._process.pid

    def output(self) -> str:
        return self._log.read_text(errors="replace")

    def await_ready(self, is_ready: Callable[[], bool]) -> bool:
        """False if it ended or hung first; it is then stopped."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        ready = False
        try:
            while self._process.poll() is None and time.monotonic() < deadline:
                if ready := is_ready():
                    break
                time.sleep(0.005)
        finally:
            if not ready:
                self.stop()
        return ready

    def stop(self) -> bool:
        """Whether it was still running. SIGKILL is a last resort: PCM must restore the PMU."""
        if self._process.poll() is not None:
            return False
        self._process.terminate()
        try:
            self._process.wait(_STOP_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        return True


class ProgramMonitor(ABC):
    metrics: Sequence[str]
    ended_early: Reason
    _program: Program | None = None
    _problem = Reason("not_measured", "the monitor was not started")

    @abstractmethod
    def _launch(self, interval_s: float) -> Program:
        """Returns once it is recording in `_folder`. Raises Unavailable."""

    @abstractmethod
    def _sum_up(self, opened: float, closed: float) -> MonitorResult: ...

    def start(self, folder: Path, interval_s: float) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        try:
            self._program = self._launch(interval_s)
        except Unavailable as error:
            self._problem = error.reason

    def pids(self) -> set[int]:
        return {self._program.pid} if self._program else set()

    def stop(self, opened: float, closed: float) -> MonitorResult:
        program, self._program = self._program, None
        if program and program.stop():
            return self._sum_up(opened, closed)
        return result(self.metrics, {}, self.ended_early if program else self._problem)
