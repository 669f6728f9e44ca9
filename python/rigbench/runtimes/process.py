"""Launching a workload as a process of this host."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from rigbench.linux import subreaper
from rigbench.linux.orphans import OWNER_VARIABLE, end_orphans
from rigbench.linux.process_tree import ProcessTree, cpu_s_of
from rigbench.runtimes.outside_work import OutsideWork
from rigbench.runtimes.ranks import shared_node_flags
from rigbench.runtimes.request import LaunchError, RunAs, TrialRequest, Usage


class Keeper:
    """Our end of the keeper process, which serves one trial after another."""

    def __init__(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._sending = threading.Lock()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", subreaper.__file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        self.pid = self._process.pid

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def tell(self, verb: str, content: object = None, descriptors: Sequence[int] = ()) -> None:
        with self._sending, suppress(OSError):  # `hear` reports that it has gone.
            subreaper.send(self._channel, (verb, content), descriptors)

    def hear(self) -> Any:
        try:
            return subreaper.receive(self._channel)[0]
        except (EOFError, OSError):
            self.close()
            raise LaunchError("the workload's parent process was killed") from None

    def close(self) -> None:
        """It ends whatever still runs before it leaves."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)  # Reaches it even if we have been forked.
        self._channel.close()
        self._process.wait()


class ProcessLauncher:
    def __init__(
        self,
        parent: Keeper,
        request: TrialRequest,
        *,
        env: Mapping[str, str],
        stdout: int,
        stderr: int,
        scratch: Sequence[Path] = (),
    ) -> None:
        self.ended: float | None = None
        self._keeper = parent
        self._owner = request.owner or os.urandom(8).hex()
        self._cpu_s: float | None = None
        command = request.command
        self._outside = OutsideWork()
        self._outside.read_command(command, request.cwd)
        self._flags = shared_node_flags(request.host_env)
        order = {
            "argv": ["/bin/sh", "-c", command] if isinstance(command, str) else list(command),
            "env": {**env, OWNER_VARIABLE: self._owner},
            "cwd": os.path.abspath(request.cwd),
            "identity": _identity(request.run_as),
            "scratch": [str(folder) for folder in scratch],
        }
        self._gate, theirs = socket.socketpair()
        try:
            with theirs:
                parent.tell("spawn", order, [theirs.fileno(), stdout, stderr])
            if problem := parent.hear():
                raise LaunchError(f"the command could not be started: {problem}")
            if not (pid := self._gate.recv(32).strip()).isdigit():
                raise LaunchError("the command could not be started: /proc is not mounted")
            parent.tell("watch", int(pid))
            parent.hear()
            self.tree = ProcessTree(parent.pid, with_root=False, on_scan=self._outside.see)
            self._gate_s = cpu_s_of({int(pid)})  # Spent before the window opens.
        except BaseException:
            self._gate.close()
            parent.close()
            raise

    def start(self) -> None:
        with suppress(OSError):  # Already stopped, as `wait` will tell.
            self._gate.send(b"\n")

    def wait(self) -> int:
        exit_code, self.ended, others_run, cpu_s = self._keeper.hear()
        cpu_s, sampled_s = cpu_s - self._gate_s, self.tree.cpu_s()
        # What those others burn from now on is outside the window.
        self._cpu_s = max(cpu_s, sampled_s) if others_run else cpu_s + self.tree.discarded_s
        return int(exit_code)

    def usage(self) -> Usage:
        if self._cpu_s is not None:
            return Usage(self._cpu_s, None)
        return Usage(self.tree.cpu_s(), self.tree.memory_bytes())

    def pids(self) -> set[int]:
        return self.tree.pids()

    def stop(self) -> None:
        if self.ended is None:
            self._keeper.tell("stop")

    def close(self) -> Usage:
        self._gate.close()
        try:
            if self._cpu_s is None:
                raise LaunchError("the workload was not followed to its end")
            self._keeper.tell("sweep")
            reaped_s, high_water_bytes, left, stuck = self._keeper.hear()
        except LaunchError as error:
            self._keeper.close()
            end_orphans(self._owner)
            return Usage(None, None, dict.fromkeys(("cpu_s", "peak_memory_bytes"), str(error)))
        except BaseException:
            self._keeper.close()
            raise
        flags = {**self._flags, **self.tree.flags(), **self._outside.flags()}
        cpu_s = self._cpu_s if left else reaped_s - self._gate_s + self.tree.discarded_s
        if left:
            fate = f"{stuck} could not be ended" if stuck else "they were ended"
            flags["left_processes"] = (
                f"the command left {left} running in the background, and {fate}; "
                "if they are part of the work, make it wait for them"
            )
        if stuck:
            self._keeper.close()  # The next trial must not wait for them.
        self.tree.memory.note_high_water(high_water_bytes)
        return Usage(round(max(cpu_s, 0.0), 6), self.tree.memory.peak_bytes(), flags=flags)


def _identity(user: RunAs | None) -> dict[str, object]:
    if user is None or user.uid == os.geteuid():
        return {}
    return {"user": user.uid, "group": user.gid, "extra_groups": list(user.groups)}
