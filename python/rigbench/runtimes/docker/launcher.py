"""One run of a workload in a container."""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rigbench.errors import RigbenchError
from rigbench.runtimes.docker import cleanup, entrypoint, options, transfer
from rigbench.runtimes.docker.cgroup import Cgroup
from rigbench.runtimes.docker.engine import connect, explained, has_security_option
from rigbench.runtimes.runtime import UNBUFFERED, Launch, Launcher, LaunchError, Usage
from rigbench.runtimes.scratch import Scratch

if TYPE_CHECKING:
    from docker.models.containers import Container

_GRACE_S = 5.0
_KILLED = -9
# For an engine's message, what the user should do.
_ADVICE = {
    "could not select device driver": "run `rigbench provision --tags nvidia`, or set `gpus: 0`",
    '"/bin/sh"': "the image needs /bin/sh, which holds the workload until measuring begins",
    "bind source path does not exist": "create it on the host, or correct `volumes`",
}


class ContainerLauncher(Launcher):
    """The constructor starts the container, whose entrypoint holds the command until `start`."""

    def __init__(self, launch: Launch) -> None:
        self._launch, request = launch, launch.request
        self._created = time.time()
        self._finished = threading.Event()
        self._totals: Usage | None = None
        self._client = connect()
        with explained("cannot start the container", LaunchError, _ADVICE), ExitStack() as undo:
            undo.enter_context(closing(self._client))
            scratch = undo.enter_context(Scratch()).path
            # A shell can export only these names; the others go by way of the engine.
            piped = {k: v for k, v in request.secrets.items() if k.isascii() and k.isidentifier()}
            env = {name: value for name, value in launch.env.items() if name not in piped}
            self._entrypoint = undo.enter_context(
                closing(entrypoint.Entrypoint(scratch / "control", piped))
            )
            self._container = self._create(env, scratch)
            undo.callback(cleanup.remove, self._client, self._container)
            self._workdir = self._container.attrs["Config"]["WorkingDir"] or "/"
            mounts = self._container.attrs["Mounts"]
            mounted = [mount["Destination"] for mount in mounts if mount["Type"] == "bind"]
            transfer.copy_in(self._container, request.cwd, self._workdir, mounted)
            self._container.start()
            if not self._entrypoint.await_ready(self._is_running):
                said = self._container.logs().decode(errors="replace").strip()[-500:]
                raise LaunchError(f"the container ended before its workload began: {said}")
            self.pipes = [pipe.fileno() for pipe in self._entrypoint.output]  # stdout and stderr
            self._container.reload()
            self._cgroup = Cgroup(self._container.attrs["State"]["Pid"], str(self._container.id))
            self._undo = undo.pop_all()

    def start(self) -> None:
        self._entrypoint.release()

    def wait(self) -> int:
        code = self._entrypoint.await_exit_code()
        self.ended = time.monotonic()
        self._finished.set()
        return _KILLED if code is None else code

    def usage(self) -> Usage:
        return self._cgroup.usage()

    def pids(self) -> set[int]:
        return self._cgroup.pids()

    def note_peak(self, memory_bytes: int) -> None:
        """The cgroup keeps its own record, which the workload cannot reset."""

    def stop(self) -> None:
        if self._finished.is_set():
            return
        self._entrypoint.terminate()
        if not self._finished.wait(_GRACE_S):
            self._totals = self._cgroup.totals()  # They vanish with the container.
            self._entrypoint.hang_up()
            # The entrypoint cannot kill a workload that has become another user.
            with suppress(RigbenchError), explained("cannot kill the container"):
                self._container.kill()

    def close(self) -> Usage:
        totals = self._totals or self._cgroup.totals()
        self._finished.set()
        flags = dict(totals.flags)
        if left := self._entrypoint.left:
            flags["left_processes"] = (
                f"the command left {left} running in the background; they were ended"
            )
        # The measurement is complete, and trouble in tidying up must not lose it.
        try:
            with explained("cannot tidy up after the container"), self._undo:
                if artifacts := self._launch.artifacts:
                    transfer.copy_out(self._container, self._workdir, artifacts, self._created)
        except RigbenchError as error:
            flags["container_cleanup"] = str(error)
        return Usage(totals.cpu_s, totals.memory_bytes, flags)

    def _create(self, env: Mapping[str, str], scratch: Path) -> Container:
        launch, container = self._launch, self._launch.process["container"]
        request, run_as, gpus = launch.request, launch.request.run_as, launch.gpu_ids
        assert container and container["image"]
        name = container["image"]
        image, info = self._client.images.get(name).attrs, self._client.info()
        self.image = {"name": name, "digest": _digest(name, image)}
        config = image.get("Config") or {}
        if UNBUFFERED not in launch.process["env"] and UNBUFFERED in options.variables(config):
            env = {k: v for k, v in env.items() if k != UNBUFFERED}  # The image's setting wins.
        given = options.option_arguments(container["options"])

        folders = {"RIGBENCH_OUT": request.out, "RIGBENCH_DATA": request.data}
        written = {variable: folder for variable, folder in folders.items() if folder}
        # Fixed paths, since the host's may lie under a home that the image's user cannot enter.
        inside = {variable: f"/{variable.lower().replace('_', '/')}" for variable in written}
        home = run_as.home if run_as else os.path.expanduser("~")
        mounts = [
            options.bind(scratch / "control", entrypoint.MOUNT, read_only=True),
            *(options.bind(folder, inside[variable]) for variable, folder in written.items()),
            *(mount for folder in launch.shared for mount in options.shared_mounts(folder)),
            *(options.bind(folder, folder, read_only=True) for folder in set(request.inputs)),
            *(options.volume_mount(volume, home) for volume in container["volumes"]),
        ]
        uid, gid = (run_as.uid, run_as.gid) if run_as else (os.geteuid(), os.getegid())
        if not options.is_root(given.get("user") or config.get("User")):
            given["group_add"] = ["0" if has_security_option(info, "rootless") else str(gid)]
            for folder in written.values():
                os.chown(folder, -1, gid)
                folder.chmod(folder.stat().st_mode | stat.S_IRWXG)
        leftovers: cleanup.CleanupNote = {
            "scratch": str(scratch),
            "written": [str(folder) for folder in written.values()],
            "uid": uid,
            "gid": gid,
            "since": self._created,
        }
        given.update(
            mounts=mounts,
            device_requests=options.gpu_requests(gpus, info),
            log_config={"type": "json-file"},  # Readable by us, whatever the engine's default.
        )
        return self._client.containers.create(
            image["Id"],
            entrypoint=entrypoint.ENTRYPOINT,
            command=[*(config.get("Entrypoint") or ()), *launch.argv],
            environment={**options.environment(env, config, gpus), **inside},
            labels=cleanup.labels(request.owner, leftovers),
            init=False,
            healthcheck={"test": ["NONE"]},  # Its checks would be charged to the workload.
            # Remapped users could not write to the host's folders.
            userns_mode="host" if has_security_option(info, "userns") else None,
            **given,
        )

    def _is_running(self) -> bool:
        self._container.reload()
        return self._container.status == "running"


def _digest(name: str, image: Mapping[str, Any]) -> str:
    """The registry's digest, by which others can pull the same image; else the image's own id."""
    pinned = [entry.partition("@") for entry in image.get("RepoDigests") or ()]
    ours = [digest for repository, _, digest in pinned if repository in name]
    return str(ours[0] if ours else image["Id"])
