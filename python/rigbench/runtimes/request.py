"""What the measuring core is asked to run."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from rigbench.model.plan import MetricRule, PhasePatterns, ProcessSpec

if TYPE_CHECKING:
    from rigbench.monitors.base import Monitor


class RunAs(NamedTuple):
    """The user that a privileged agent drops to."""

    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str

    def for_popen(self) -> dict[str, Any]:
        if self.uid == os.geteuid():
            return {}
        return {"user": self.uid, "group": self.gid, "extra_groups": list(self.groups)}


@dataclass(frozen=True)
class TrialRequest:
    processes: Sequence[ProcessSpec]  # A server, if any, then the command. Images are prepared.
    folder: Path  # Exists; receives the logs, samples, artifacts and profile.
    cwd: Path
    out: Path  # $RIGBENCH_OUT. Exists, and the workload may write there.
    data: Path | None = None  # $RIGBENCH_DATA
    start_in: str = ""  # The spec's `cwd:`: below `cwd`, absolute, or under ~.
    cpus: Sequence[int] = ()  # None listed: not pinned.
    numa: Sequence[int] = ()  # The nodes that its memory is bound to. It needs `cpus` too.
    host_env: Mapping[str, str] = field(default_factory=dict)  # Inherited, but not by containers.
    variables: Mapping[str, str] = field(default_factory=dict)  # A server's address and the like.
    secrets: Mapping[str, str] = field(default_factory=dict)  # Variables kept out of results.
    other_secrets: Sequence[str] = ()  # Of other workloads, whose files this one may print.
    inputs: Sequence[Path] = ()  # Host folders that a container reads, at the same paths.
    timeout_s: float | None = None
    interval_s: float = 0.1
    gpu_uuids: Sequence[str] | None = None  # None: the environment decides, else all.
    run_as: RunAs | None = None
    monitors: Sequence[str | Monitor] = ()
    artifacts: Sequence[str] = ()
    profile: bool = False
    parser: str = "auto"
    metrics: Mapping[str, MetricRule] = field(default_factory=dict)
    phases: Mapping[str, PhasePatterns] = field(default_factory=dict)
    declared: Mapping[str, float] = field(default_factory=dict)  # The work's samples and tokens.
    work_phase: str | None = None
    show_output: bool = False
    # Marks every process and container of the trial, so that they can be found after a crash.
    owner: str = ""

    @property
    def written(self) -> dict[str, Path]:
        """The folders that a workload writes to, by the variables that name them."""
        return {"RIGBENCH_OUT": self.out, **({"RIGBENCH_DATA": self.data} if self.data else {})}

    @property
    def start_folder(self) -> Path:
        """Where the command starts on the host."""
        return self.cwd / expand_home(self.start_in, self.run_as)


def expand_home(path: str, user: RunAs | None) -> str:
    if user and path.partition("/")[0] == "~":
        return user.home + path[1:]
    return os.path.expanduser(path)
