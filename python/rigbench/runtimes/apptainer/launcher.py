"""One run of a workload in a container of Apptainer's.

A shell keeps the container alive and starts the usual launcher in it, whose held process the
subreaper adopts. So the workload is measured and ended as one on the host is, and Apptainer's own
start, end, CPU time and memory are left out.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from rigbench.linux import subreaper
from rigbench.linux.orphans import OWNER_VARIABLE
from rigbench.linux.sysfs import keyed_number, read_bytes
from rigbench.runtimes.apptainer import options, program
from rigbench.runtimes.apptainer.filesystem import Filesystem
from rigbench.runtimes.apptainer.images import PreparedImage
from rigbench.runtimes.apptainer.layer import Layer
from rigbench.runtimes.containers import GRACE_S, enter, mount_point
from rigbench.runtimes.process import ProcessLauncher, Subreaper
from rigbench.runtimes.runtime import UNBUFFERED, Launch, LaunchError, Usage

_ADOPTION_S = 10
_LIBRARIES = "/.singularity.d/libs"  # Where --nv puts the host's driver.
_NO_DRIVER = "rigbench: no driver"
# Apptainer's own messages come to us on the socket that is its stdin, and not to the trial's logs.
# Those wait at descriptors that a site's script around Apptainer is unlikely to use.
_REDIRECT = 'exec "$@" 7>&1 8>&2 >&0 2>&0'
# It comes on stdin, so no value is evaluated or seen in a process list. As one compound command
# it is read whole before it runs. The last line waits, without a program, for a pipe that never
# has anything to read.
_SCRIPT = """{{
(: >&7 >&8) 2>/dev/null || {{ echo "FATAL: descriptors 7 and 8 were closed by a wrapper"; exit; }}
{enter}
{variables}
exec 2>/dev/null
(exec {command} >&7 2>&8 7>&- 8>&-)
[ $? -gt 128 ] || exit
exec 7>&- 8>&- >/dev/null 0<>{idle}
read -r _; exit
}}
"""


class ApptainerLauncher(ProcessLauncher):
    def __init__(self, launch: Launch) -> None:
        container, user = launch.process["container"], launch.request.run_as
        assert container and container["image"]
        self._launch, self._options = launch, container["options"]
        self._arguments = options.arguments(self._options, user)
        if launch.port and self._options.get("network") == "none":
            raise LaunchError("a server needs the host's network; remove `container.network`")
        try:
            self._image: PreparedImage = json.loads(Path(container["image"]).read_bytes())
        except OSError as error:
            raise LaunchError(f"the prepared image has gone: {error}") from error
        image = self._image
        self.image = {"name": image["name"], "digest": image["digest"], "runtime": image["runtime"]}
        with ExitStack() as undo:
            layer = undo.enter_context(closing(Layer(user)))
            os.mkfifo(idle := layer.path / "idle", 0o600)
            self._files = Filesystem(
                launch._replace(shared=[*launch.shared, idle]), self._image, layer
            )
            self._idle = str(idle)
            # Its own, since closing it is what ends the container.
            parent = undo.enter_context(closing(Subreaper()))
            super().__init__(parent, launch._replace(grace_s=launch.grace_s or GRACE_S))
            self._undo, self._ready = undo.pop_all(), time.time()

    def close(self) -> Usage:
        with self._undo:
            usage = super().close()
            self._parent.close()
            if self._launch.artifacts:
                self._files.collect(self._launch.artifacts, self._ready)
        return usage

    def _program(self, launch: Launch) -> dict[str, Any]:
        user, gpus = launch.request.run_as, ",".join(launch.gpu_ids)
        given = [*self._arguments, *self._files.options, *(["--nv"] if gpus else [])]
        if launch.passthrough and launch.passthrough.files:
            given.append("--rocm")
        shell = program.shell(self._image["root"], given, user)
        # The second is for a site whose Apptainer passes GPUs through NVIDIA's container tool.
        env = {OWNER_VARIABLE: self._owner, "NVIDIA_VISIBLE_DEVICES": gpus or "void"}
        return {
            "argv": ["/bin/sh", "-c", _REDIRECT, "rigbench", program.path(), *shell],
            "env": {**program.environment(user), **program.setting("SILENT"), **env},
            "cwd": "/",
            "container": True,
        }

    def _await_held(self) -> int:
        said = b""
        self._barrier.settimeout(program.START_S)
        with suppress(OSError):  # It has ended, and what it said tells why.
            self._barrier.sendall(os.fsencode(self._script()))
        with suppress(OSError):
            while not re.search(rb"(^|\n)\d+\n$", said) and (more := self._barrier.recv(4096)):
                said += more
        if not (held := re.search(rb"(^|\n)(\d+)\n$", said)):
            why = program.fault(os.fsdecode(said)) or "it gave no reason"
            raise LaunchError(f"the container ended before its workload began: {why}")
        if _NO_DRIVER.encode() in said:
            self._flags["no_gpu_driver"] = (
                "Apptainer found no libcuda on the host to give to the container, so the workload "
                "may have run on the CPU; `ldconfig -p` must list the NVIDIA driver's libraries"
            )
        pid, deadline = int(held[2]), time.monotonic() + _ADOPTION_S
        while _parent_of(pid) != self._parent.pid:
            if time.monotonic() > deadline:
                raise LaunchError(
                    "rigbench cannot follow the workload's processes; Apptainer must be started "
                    "as a child, and without --pid or --containall"
                )
            time.sleep(0.001)
        options.set_limits(pid, self._options)
        return pid

    def _script(self) -> str:
        launch, own = self._launch, self._image["env"]
        env, gpus = dict(launch.env), ",".join(launch.gpu_ids)
        env.update({name: mount_point(name) for name in launch.request.written})
        env[OWNER_VARIABLE] = self._owner
        # The container has all of the host's device files.
        amd = launch.passthrough
        env.update(amd.among_all if amd else {"CUDA_VISIBLE_DEVICES": gpus})
        lines = [f"export HOME={self._files.home}"]
        if own is not None:  # Apptainer's own script for them breaks on quotes.
            lines.append("unset LANG")
            lines += _exports(own)
        if UNBUFFERED not in launch.process["env"] and UNBUFFERED in env:  # The image's wins.
            lines.append(
                f"export {UNBUFFERED}=${{{UNBUFFERED}-{shlex.quote(env.pop(UNBUFFERED))}}}"
            )
        if search_path := env.pop("PYTHONPATH", None):
            lines.append(
                f'export PYTHONPATH={shlex.quote(search_path)}"${{PYTHONPATH:+:$PYTHONPATH}}"'
            )
        command, env = subreaper.held([*self._image["entrypoint"], *launch.argv], env)
        lines += _exports(env)
        if gpus:
            lines += [
                f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}{_LIBRARIES}"',
                f"[ -e {_LIBRARIES}/libcuda.so.1 ] || echo {_NO_DRIVER} >&2",
            ]
        return _SCRIPT.format(
            enter=enter(str(self._files.start)),
            variables="\n".join(lines),
            command=shlex.join(command),
            idle=shlex.quote(self._idle),
        )


def _exports(env: dict[str, str]) -> list[str]:
    """With `command`, bash does not exit at a name that it keeps read-only, such as UID."""
    names = (name for name in env if name.isascii() and name.isidentifier())
    return [f"command export {name}={shlex.quote(env[name])}" for name in names]


def _parent_of(pid: int) -> int | None:
    with suppress(OSError):
        return keyed_number(read_bytes(f"/proc/{pid}/status"), b"\nPPid:")
    return None
