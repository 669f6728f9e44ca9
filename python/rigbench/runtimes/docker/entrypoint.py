"""The shell that is a container's first process, and our end of the pipes to it.

A container takes about half a second to start, and its cgroup vanishes with its totals when it
stops. So the shell holds the workload until the window opens, reports its exit code, and then
keeps the container alive until the totals are read.
"""

from __future__ import annotations

import os
import select
import shlex
from collections.abc import Callable, Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from rigbench.linux.pipes import enlarge
from rigbench.runtimes.containers import enter
from rigbench.runtimes.runtime import LaunchError

MOUNT = "/rigbench/control"

# `kill -1` reaches everything in the container except the sender and process 1. The subshell
# in the background also ends the workload if we die, since that closes the pipe. The reply is
# the exit code, and how many processes there are besides those two shells. The first command
# exports the secrets, which the engine would write to its disk with a container's environment,
# and may set `_rigbench_waits`.
_SCRIPT = f"""
[ $$ = 1 ] || exit 125
exec 3<{MOUNT}/commands 4>{MOUNT}/replies 5>{MOUNT}/stdout 6>{MOUNT}/stderr
(read -r _ <&3; kill -15 -1; read -r _ <&3; kill -9 -1) 3<{MOUNT}/stop &
_rigbench_newline='
'
IFS= read -r _rigbench_line <&3 && eval "$_rigbench_line" || exit
echo ready >&4
read -r _ <&3 || exit
(exec "$@" </dev/null >&5 2>&6 3<&- 4>&- 5>&- 6>&-)
set -- $? /proc/[0-9]*
echo $1 $(($# - 3)) >&4
[ -z "$_rigbench_waits" ] || read -r _ <&3
kill -9 -1
exec 5>&- 6>&-
read -r _ <&3
"""
ENTRYPOINT = ["/bin/sh", "-c", _SCRIPT, "rigbench"]


class Entrypoint:
    def __init__(
        self, folder: Path, secrets: Mapping[str, str], start_in: str = "", *, waits: bool = False
    ) -> None:
        """If it `waits`, processes that outlive the command are not killed until `hang_up`."""
        folder.mkdir()
        folder.chmod(0o755)
        self._commands, self._stop = (_pipe(folder / name, "r+") for name in ("commands", "stop"))
        self._replies = _pipe(folder / "replies", "r")
        # Straight from the workload, so that the engine does no work during a trial. They are open
        # for writing too, so that they never read as closed.
        self.output = [_pipe(folder / name, "r+") for name in ("stdout", "stderr")]
        self.left = 0  # Processes that outlived the command.
        exports = (f"export {name}={shlex.quote(value)};" for name, value in secrets.items())
        first = "".join(exports) + ("_rigbench_waits=1;" if waits else "")
        first += enter(start_in) if start_in else ":"
        line = os.fsencode(first.replace("\n", "'\"$_rigbench_newline\"'") + "\n")
        if secrets:
            enlarge(self._commands.fileno())
        os.set_blocking(self._commands.fileno(), False)  # Nobody reads it yet.
        if self._commands.write(line) != len(line):
            self.close()
            raise LaunchError("the secrets are too long to be passed to a container")

    def await_ready(self, is_running: Callable[[], bool]) -> bool:
        poller = select.poll()
        poller.register(self._replies, select.POLLIN)
        while not poller.poll(200):
            if not is_running():
                return False
        return self._replies.read(64) == b"ready\n"

    def release(self) -> None:
        with suppress(ValueError):  # Stopped already.
            self._commands.write(b"\n")

    def await_exit_code(self) -> int | None:
        """None if the container was killed."""
        code, _, left = self._replies.read(64).strip().partition(b" ")
        self.left = int(left) if left.isdigit() else 0
        return int(code) if code.isdigit() else None

    def terminate(self) -> None:
        with suppress(ValueError):
            self._stop.write(b"\n")

    def hang_up(self) -> None:
        """Kill the workload and end the container, without the engine's help."""
        self._stop.close()
        self._commands.close()

    def close(self) -> None:
        self.hang_up()
        for pipe in (self._replies, *self.output):
            pipe.close()


def _pipe(path: Path, mode: str) -> FileIO:
    os.mkfifo(path)
    path.chmod(0o666)  # The image may run as any user; the folder above keeps others out.
    pipe = FileIO(path, mode, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK))
    os.set_blocking(pipe.fileno(), True)
    return pipe
