"""What a runtime must offer."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from rigbench.errors import RigbenchError
from rigbench.model.plan import Container, ProcessSpec
from rigbench.model.reading import Value
from rigbench.model.records import Image
from rigbench.runtimes.request import RunAs, TrialRequest

if TYPE_CHECKING:
    from rigbench.gpu.base import Passthrough
    from rigbench.runtimes.artifacts import Artifacts

UNBUFFERED = "PYTHONUNBUFFERED"  # Set for every workload whose environment does not say.
RUNTIME_VARIABLE = "RIGBENCH_CONTAINER_RUNTIME"  # Carries the inventory's choice to the host.
_ONLY_APPTAINER = re.compile(r"~?/|(oras|library|shub)://|(docker-archive|oci-archive|oci):~?/")


class LaunchError(RigbenchError):
    """The workload could not be started."""


class Launch(NamedTuple):
    """One process of a trial, with what the measuring core adds to it."""

    request: TrialRequest
    process: ProcessSpec
    env: Mapping[str, str]  # All of it: the inherited, the process's own, secrets and ours.
    gpu_ids: Sequence[str] = ()  # For NVIDIA's container tools.
    output: Sequence[int] = ()  # The writing ends of the pipes for stdout and stderr.
    shared: Sequence[Path] = ()  # Our folders that it needs, at the same paths.
    artifacts: Artifacts | None = None
    grace_s: float | None = None  # Between SIGTERM and SIGKILL, in place of the runtime's own.
    port: int | None = None  # The host's loopback must reach it there.
    passthrough: Passthrough | None = None  # A container's GPUs, where they are AMD's.

    @property
    def argv(self) -> list[str]:
        command = self.process["command"]
        return ["/bin/sh", "-c", command] if isinstance(command, str) else list(command)


class Usage(NamedTuple):
    """CPU time so far and memory now; or, at the end, the total and the peak."""

    cpu_s: Value
    memory_bytes: Value
    flags: Mapping[str, str] = {}  # Name: what happened.
    client_cpu_s: Value = 0.0  # Where the rest is a server's.


class Measurable(Protocol):
    def usage(self) -> Usage:
        """A cheap reading, from any thread."""

    def pids(self) -> set[int]:
        """Its processes as the host numbers them."""

    def note_peak(self, memory_bytes: int) -> None:
        """One of its processes is about to reset the kernel's record of this peak."""


class Launcher(Measurable, Protocol):
    """One run of a process, made ready outside the measured window and held until `start`."""

    ended: float | None = None  # By `time.monotonic()`, once `wait` has returned.
    pipes: Sequence[int] = ()  # Its own, for stdout and stderr, in place of `Launch.output`.
    image: Image | None = None

    def start(self) -> None:
        """Let the command run; the window opens just before this call."""

    def wait(self) -> int:
        """Block until the command ends; return its exit code, negative for a signal."""

    def stop(self) -> None:
        """From any thread: ask the command to end, then force it, so that `wait` returns."""

    def flags(self) -> Mapping[str, str]:
        """Those of `close` that are known while it runs."""
        return {}

    def close(self) -> Usage:
        """End and remove whatever is left, and return the totals. Always called."""


class Runtime(Protocol):
    def inherited(self, request: TrialRequest) -> dict[str, str]:
        """The variables that a process has before its own are added."""

    def launch(self, launch: Launch) -> Launcher: ...

    def remove_orphans(self, owner: str) -> None:
        """End and remove what the trials with this `owner` left when rigbench was killed."""


class ImageCache(NamedTuple):
    """For a runtime that has no store of its own."""

    folder: Path
    as_owner: Callable[[], AbstractContextManager[None]]  # Files there are touched inside this.


class ContainerRuntime(Runtime, Protocol):
    def prepare_image(
        self, container: Container, source: Path | None, user: RunAs | None, scratch: Path
    ) -> str:
        """Pull or build the image, before any trial; return the name that it has here.

        `source` is the folder of a `build`, or the working directory that has a shipped image.
        """

    def image_id(self, name: str) -> str | None:
        """What this name stands for here; None if the image is absent."""


def checked_runtime(name: object) -> str:
    """The inventory's choice, which is empty if it has made none."""
    chosen = "" if name is None else str(name).strip().lower()
    if chosen not in ("", "docker", "apptainer"):
        raise RigbenchError(
            f"rigbench_container_runtime is {name!r}, but must be docker or apptainer (which also "
            "runs singularity); without it, the one that the host has is used"
        )
    return chosen


def uses_apptainer(image: str | None = None) -> bool:
    """The inventory decides, then the kind of image, then what works here, Docker first."""
    if chosen := checked_runtime(os.environ.get(RUNTIME_VARIABLE)):
        return chosen == "apptainer"
    if needs_apptainer(image):
        return True
    from rigbench.runtimes.apptainer.program import find
    from rigbench.runtimes.docker.engine import engine_problem

    return bool(find() and engine_problem())


def needs_apptainer(image: str | None) -> bool:
    return bool(_ONLY_APPTAINER.match(image or "")) or is_shipped_image(image)


def is_shipped_image(image: str | None) -> bool:
    """Whether it names a SIF in the working directory."""
    return bool(re.fullmatch(r"[^/~:][^:]*\.(sif|simg)", image or ""))


def runtime_version() -> str:
    """The name and version of the runtime for a registry's images. Raises `Unavailable`."""
    from rigbench.runtimes.apptainer.program import version
    from rigbench.runtimes.docker.engine import engine_version

    return version() if uses_apptainer() else f"Docker {engine_version()}"


def container_runtime(
    image: str | None = None, cache: ImageCache | None = None
) -> ContainerRuntime:
    """Imported only when used, which keeps `rigbench measure` quick to start."""
    if uses_apptainer(image):
        from rigbench.runtimes.apptainer.runtime import ApptainerRuntime

        return ApptainerRuntime(cache)
    from rigbench.runtimes.docker import DockerRuntime

    return DockerRuntime()


def runtime_of(prepared: Container) -> Runtime:
    """The one that prepared this image, even if Docker's engine has stopped or started since."""
    from rigbench.runtimes.apptainer.runtime import ApptainerRuntime
    from rigbench.runtimes.docker import DockerRuntime

    return ApptainerRuntime(None) if needs_apptainer(prepared["image"]) else DockerRuntime()
