"""What the measuring core is asked to run, and what a launcher must offer it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rigbench.errors import RigbenchError
from rigbench.model.plan import Command, Container, MetricRule

if TYPE_CHECKING:
    from rigbench.monitors.base import Monitor

UNBUFFERED = "PYTHONUNBUFFERED"  # Set for every workload whose environment does not say.


@dataclass(frozen=True)
class RunAs:
    """The user that a privileged runner drops to."""

    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


@dataclass(frozen=True)
class TrialRequest:
    command: Command
    folder: Path  # Exists; receives the logs, samples, artifacts and profile.
    cwd: Path
    out: Path  # $RIGBENCH_OUT. Exists, and the workload may write there.
    data: Path | None = None  # $RIGBENCH_DATA
    host_env: Mapping[str, str] = field(default_factory=dict)  # Inherited, but not by containers.
    env: Mapping[str, str] = field(default_factory=dict)  # The workload's own, over host_env.
    secrets: Mapping[str, str] = field(default_factory=dict)  # As env, and kept out of results.
    other_secrets: Sequence[str] = ()  # Of other workloads, whose files this one may print.
    inputs: Sequence[Path] = ()  # Host folders that a container reads, at the same paths.
    timeout_s: float | None = None
    interval_s: float = 0.1
    gpu_uuids: Sequence[str] | None = None  # None: CUDA_VISIBLE_DEVICES decides, else all.
    container: Container | None = None  # With `image` set: it is already pulled or built.
    run_as: RunAs | None = None
    monitors: Sequence[str | Monitor] = ()
    artifacts: Sequence[str] = ()
    profile: bool = False
    parser: str = "auto"
    metrics: Mapping[str, MetricRule] = field(default_factory=dict)
    show_output: bool = False
    # Marks every process and container of the trial, so that they can be found after a crash.
    owner: str = ""


class LaunchError(RigbenchError):
    """The workload could not be started."""


@dataclass(frozen=True)
class Usage:
    """CPU time so far and memory now; or, at the end, the total and the peak."""

    cpu_s: float | None
    memory_bytes: int | None
    missing: Mapping[str, str] = field(default_factory=dict)  # By cpu_s or peak_memory_bytes.
    flags: Mapping[str, str] = field(default_factory=dict)  # Name: what happened.


class Launcher(Protocol):
    """One run of a workload. Its constructor does the slow part, outside the measured window."""

    # When the command ended by `time.monotonic()`, if that is known better than `wait` shows it.
    ended: float | None

    def start(self) -> None:
        """Let the workload go; the window opens just before this call."""

    def wait(self) -> int:
        """Block until the command ends; return its exit code, negative for a signal."""

    def usage(self) -> Usage:
        """A cheap reading, taken from the sampler's thread while `wait` blocks."""

    def pids(self) -> set[int]:
        """The workload's processes as the host numbers them."""

    def stop(self) -> None:
        """From any thread: ask the workload to end, then force it, so that `wait` returns."""

    def close(self) -> Usage:
        """End and remove whatever is left, and return the totals. Always called."""
