"""The runtime for plain processes of this host."""

from __future__ import annotations

import os
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rigbench.linux import subreaper
from rigbench.linux.orphans import OWNER_VARIABLE, end_orphans
from rigbench.linux.process_tree import ProcessTree, cpu_s_of
from rigbench.model.reason import Reason
from rigbench.runtimes.outside_work import OutsideWork
from rigbench.runtimes.ranks import shared_node_flags
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launch, Launcher, LaunchError, Usage

_ENDED = Reason("not_measured", "the command has ended")


class ProcessRuntime:
    def __init__(self) -> None:
        self._subreapers: dict[str, Subreaper] = {}  # One each, so that their use is told apart.

    def inherited(self, request: TrialRequest) -> dict[str, str]:
        env = dict(request.host_env)
        if user := request.run_as:
            env.update(HOME=user.home, USER=user.name, LOGNAME=user.name)
        return env

    def launch(self, launch: Launch) -> Launcher:
        return ProcessLauncher(self.subreaper(launch.process["name"]), launch)

    def remove_orphans(self, owner: str) -> None:
        end_orphans(owner)

    def close(self) -> None:
        for each in self._subreapers.values():
            each.close()

    def subreaper(self, name: str) -> Subreaper:
        if name in self._subreapers and not self._subreapers[name].is_alive():
            self._subreapers.pop(name).close()
        if name not in self._subreapers:
            self._subreapers[name] = Subreaper()
        return self._subreapers[name]


class Subreaper:
    """Our end of the subreaper, which serves one trial after another."""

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

    def send(self, verb: str, content: object = None, descriptors: Sequence[int] = ()) -> None:
        with self._sending, suppress(OSError):  # `receive` reports that it has gone.
            subreaper.send(self._channel, (verb, content), descriptors)

    def receive(self) -> Any:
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


class ProcessLauncher(Launcher):
    def __init__(self, parent: Subreaper, launch: Launch) -> None:
        self._parent, request = parent, launch.request
        self._owner = request.owner or os.urandom(8).hex()
        self._cpu_s: float | None = None
        self._outside = OutsideWork(launch.process["command"], request.start_folder)
        self._flags = shared_node_flags(request.host_env)
        spawn = {
            **self._program(launch),
            "cpus": list(request.cpus),
            "numa": list(request.numa),
            "grace_s": launch.grace_s or subreaper.GRACE_S,
            "identity": request.run_as.for_popen() if request.run_as else {},
        }
        self._barrier, theirs = socket.socketpair()
        try:
            with theirs:
                parent.send("spawn", spawn, [theirs.fileno(), *launch.output])
            if problem := parent.receive():
                raise LaunchError(f"the command could not be started: {problem}")
            parent.send("follow", pid := self._await_held())
            self._tree = ProcessTree(
                parent.pid, with_root=False, without=parent.receive(), on_scan=self._outside.see
            )
            self._launcher_s = cpu_s_of({pid})  # Spent before the window opens.
        except BaseException:
            self._barrier.close()
            parent.close()
            raise

    def _program(self, launch: Launch) -> dict[str, Any]:
        """What the subreaper starts."""
        paths = {name: os.path.abspath(path) for name, path in launch.request.written.items()}
        return {
            "argv": launch.argv,
            "env": {**launch.env, **paths, OWNER_VARIABLE: self._owner},
            "cwd": os.path.abspath(launch.request.start_folder),
            "container": False,
        }

    def _await_held(self) -> int:
        """The process that becomes the command at `start`."""
        if not (pid := self._barrier.recv(32).strip()).isdigit():
            raise LaunchError("the command could not be started: /proc is not mounted")
        return int(pid)

    def start(self) -> None:
        with suppress(OSError):  # Already stopped, as `wait` will tell.
            self._barrier.send(b"\n")

    def wait(self) -> int:
        exit_code, self.ended, others_run, cpu_s = self._parent.receive()
        cpu_s, sampled_s = cpu_s - self._launcher_s, self._tree.cpu_s()
        # What those others burn from now on is outside the window.
        self._cpu_s = max(cpu_s, sampled_s) if others_run else cpu_s + self._tree.discarded_s
        return int(exit_code)

    def usage(self) -> Usage:
        if self._cpu_s is not None:
            return Usage(self._cpu_s, _ENDED)
        return Usage(self._tree.cpu_s(), self._tree.memory_bytes())

    def pids(self) -> set[int]:
        return self._tree.pids()

    def note_peak(self, memory_bytes: int) -> None:
        self._tree.memory.note_high_water(memory_bytes)

    def stop(self) -> None:
        if self.ended is None:
            self._parent.send("stop")

    def flags(self) -> dict[str, str]:
        return {**self._flags, **self._tree.flags(), **self._outside.flags()}

    def close(self) -> Usage:
        self._barrier.close()
        try:
            if self._cpu_s is None:
                raise LaunchError("the workload was not followed to its end")
            self._parent.send("clean_up")
            reaped_s, high_water_bytes, left, stuck = self._parent.receive()
        except LaunchError as error:
            self._parent.close()
            end_orphans(self._owner)
            reason = Reason("unreadable", str(error))
            return Usage(reason, reason)
        except BaseException:
            self._parent.close()
            raise
        flags = self.flags()
        cpu_s = self._cpu_s if left else reaped_s - self._launcher_s + self._tree.discarded_s
        if left:
            fate = f"{stuck} could not be ended" if stuck else "they were ended"
            flags["left_processes"] = (
                f"the command left {left} running in the background, and {fate}; "
                "if they are part of the work, make it wait for them"
            )
        if stuck:
            self._parent.close()  # The next trial must not wait for them.
        self._tree.memory.note_high_water(high_water_bytes)
        return Usage(round(max(cpu_s, 0.0), 6), self._tree.memory.peak_bytes(), flags=flags)
