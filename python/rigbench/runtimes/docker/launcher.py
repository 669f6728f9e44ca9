"""One run of a workload in a container."""

from __future__ import annotations

import os
import stat
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

from rigbench.errors import RigbenchError
from rigbench.linux import pinning
from rigbench.runtimes.containers import GRACE_S, mount_point, on_host
from rigbench.runtimes.docker import cleanup, entrypoint, options, transfer
from rigbench.runtimes.docker.cgroup import Cgroup
from rigbench.runtimes.docker.engine import connect, explained, has_security_option
from rigbench.runtimes.request import TrialRequest, expand_home
from rigbench.runtimes.runtime import UNBUFFERED, Launch, Launcher, LaunchError, Usage
from rigbench.runtimes.scratch import Scratch

if TYPE_CHECKING:
    from docker.models.containers import Container

    from rigbench.runtimes.artifacts import Artifacts

_POLL_S = 0.05
_KILLED = -9
# For an engine's message, what the user should do.
_ADVICE = {
    "could not select device driver": "run `rigbench provision --tags nvidia`, or set `gpus: 0`",
    "/kfd": "ROCm needs /dev/kfd on the engine's host; load amdgpu there, or set `gpus: 0`",
    "/dri/renderD": "the engine's host lacks this GPU's file; load amdgpu there, or set `gpus: 0`",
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
        self._kill_at: float | None = None
        self._client = connect()
        with explained("cannot start the container", LaunchError, _ADVICE), ExitStack() as undo:
            undo.enter_context(closing(self._client))
            scratch = undo.enter_context(Scratch()).path
            # A shell can export only these names; the others go by way of the engine.
            piped = {k: v for k, v in request.secrets.items() if k.isascii() and k.isidentifier()}
            env = {name: value for name, value in launch.env.items() if name not in piped}
            assert launch.process["container"] and launch.process["container"]["image"]
            image = self._client.images.get(launch.process["container"]["image"]).attrs
            workdir = (image.get("Config") or {}).get("WorkingDir") or "/"
            wanted = expand_home(request.start_in, request.run_as)
            self._start = PurePosixPath("/", workdir, wanted)
            control = entrypoint.Entrypoint(
                scratch / "control", piped, wanted and str(self._start), waits=bool(launch.grace_s)
            )
            self._entrypoint = undo.enter_context(closing(control))
            self._container = self._create(image, env, scratch)
            undo.callback(lambda: cleanup.remove(self._client, self._container))
            if self._is_from_host(wanted):
                without = self._container
                self._container = self._create(image, env, scratch, options.bind(wanted, wanted))
                without.remove(v=True)
            transfer.copy_in(self._container, request.cwd, workdir, list(self._bound()))
            self._container.start()
            if not self._entrypoint.await_ready(self._is_running):
                with suppress(OSError):  # The engine may not have written its last words yet.
                    self._container.wait(timeout=GRACE_S)
                said = self._container.logs().decode(errors="replace").strip()[-500:]
                raise LaunchError(f"the container ended before its workload began: {said}")
            self.pipes = [pipe.fileno() for pipe in self._entrypoint.output]  # stdout and stderr
            self._container.reload()
            _check_pin(self._container.attrs["State"]["Pid"], request)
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
        if not self._finished.wait(self._terminate()):
            self._totals = self._cgroup.totals()  # They vanish with the container.
            self._entrypoint.hang_up()
            # The entrypoint cannot kill a workload that has become another user.
            with suppress(RigbenchError), explained("cannot kill the container"):
                self._container.kill()

    def close(self) -> Usage:
        # A server's workers, or the server itself behind a shell, may need longer than the command.
        while self._launch.grace_s and self._cgroup.has_workload() and self._terminate() > 0:
            time.sleep(_POLL_S)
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
                    self._fetch(artifacts)
        except RigbenchError as error:
            flags["container_cleanup"] = str(error)
        return Usage(totals.cpu_s, totals.memory_bytes, flags)

    def _terminate(self) -> float:
        """Send SIGTERM, unless it has been sent. Returns the seconds left until SIGKILL."""
        if self._kill_at is None:
            self._kill_at = time.monotonic() + (self._launch.grace_s or GRACE_S)
            self._entrypoint.terminate()
        return self._kill_at - time.monotonic()

    def _bound(self) -> dict[str, str]:
        """The host's folders, by their paths in the container."""
        mounts = self._container.attrs["Mounts"]
        return {each["Destination"]: each["Source"] for each in mounts if each["Type"] == "bind"}

    def _is_from_host(self, folder: str) -> bool:
        """An absolute `cwd:` is the container's own folder if it has one. ~ is the host's."""
        if not os.path.isabs(folder) or not os.path.isdir(folder):
            return False
        if any(map(self._start.is_relative_to, self._bound())):
            return False
        is_home = self._launch.request.start_in.startswith("~")
        return is_home or not transfer.has(self._container, folder)

    def _fetch(self, artifacts: Artifacts) -> None:
        artifacts.folder = on_host(self._start, self._bound())
        if not artifacts.folder:
            transfer.copy_out(self._container, str(self._start), artifacts, self._created)

    def _create(
        self, image: Mapping[str, Any], env: Mapping[str, str], scratch: Path, *more: options.Mount
    ) -> Container:
        launch, container = self._launch, self._launch.process["container"]
        request, run_as, gpus = launch.request, launch.request.run_as, launch.gpu_ids
        assert container and container["image"]
        name = container["image"]
        info = self._client.info()
        self.image = {"name": name, "digest": _digest(name, image)}
        config = image.get("Config") or {}
        if UNBUFFERED not in launch.process["env"] and UNBUFFERED in options.variables(config):
            env = {k: v for k, v in env.items() if k != UNBUFFERED}  # The image's setting wins.
        given = options.option_arguments(container["options"])
        if launch.port and given.get("network_mode") != "host":
            given["ports"] = {f"{launch.port}/tcp": ("127.0.0.1", launch.port)}

        written = request.written
        inside = {variable: mount_point(variable) for variable in written}
        home = run_as.home if run_as else os.path.expanduser("~")
        mounts = [
            options.bind(scratch / "control", entrypoint.MOUNT, read_only=True),
            *(options.bind(folder, inside[variable]) for variable, folder in written.items()),
            *(mount for folder in launch.shared for mount in options.shared_mounts(folder)),
            *(options.bind(folder, folder, read_only=True) for folder in set(request.inputs)),
            *(options.volume_mount(volume, home) for volume in container["volumes"]),
            *more,
        ]
        uid, gid = (run_as.uid, run_as.gid) if run_as else (os.geteuid(), os.getegid())
        if not options.is_root(given.get("user") or config.get("User")):
            given["group_add"] = ["0" if has_security_option(info, "rootless") else str(gid)]
            for folder in written.values():
                os.chown(folder, -1, gid)
                folder.chmod(folder.stat().st_mode | stat.S_IRWXG)
        if launch.passthrough:
            given.update(options.with_devices(given, launch.passthrough.files))
            env = {**env, **launch.passthrough.alone}
        leftovers: cleanup.CleanupNote = {
            "scratch": str(scratch),
            "written": [str(folder) for folder in written.values()],
            "uid": uid,
            "gid": gid,
            "since": self._created,
        }
        given.update(
            options.cpuset(request.cpus, request.numa),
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


def _check_pin(pid: int, request: TrialRequest) -> None:
    """An engine that cannot use cpusets, such as a rootless one, only warns."""
    if (request.cpus and os.sched_getaffinity(pid) != set(request.cpus)) or (
        request.numa and pinning.allowed_nodes(pid) != set(request.numa)
    ):
        raise LaunchError(
            "the engine did not pin the container as `cpus:` or `numa:` asks; "
            "it needs the cpuset controller, which a rootless engine must be delegated"
        )


def _digest(name: str, image: Mapping[str, Any]) -> str:
    """The registry's digest, by which others can pull the same image; else the image's own id."""
    pinned = [entry.partition("@") for entry in image.get("RepoDigests") or ()]
    ours = [digest for repository, _, digest in pinned if repository in name]
    return str(ours[0] if ours else image["Id"])
