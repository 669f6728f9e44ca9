"""A plan: what one host is to run, as plain JSON with every template already rendered."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union

from rigbench.model.records import CaseIdentity, Load, MetricMeaning, Reduction, Revision

if TYPE_CHECKING:
    from typing import NotRequired  # Python 3.9 lacks it, and never evaluates these annotations.

Command = Union[str, list[str]]  # A string runs under `sh -c`, a list with no shell.
MAIN = "main"  # The name of a case's first process: its server, or else its `command:`.
CLIENT = "client"  # That of its `command:`, where it has a server.


class Upload(TypedDict):
    source: str  # A file or folder on the controller; absolute.
    name: str  # Its relative path in the working directory.
    digest: NotRequired[str]  # Added by the controller when it ships the content.
    project_of: NotRequired[str]  # For a project in `pip`: the name of the spec's file.


class Source(Revision):
    digest: NotRequired[str]  # Of the tracked files; added by the controller, as for an Upload.


class PhasePatterns(TypedDict):
    """Regular expressions for the lines of output at which a phase opens and closes."""

    begin: str | None  # None: as the process starts.
    end: str | None  # None: as it ends.


class Repetitions(TypedDict):
    min: int
    max: int
    precision: float | None  # The 95% interval's half-width over the mean; None runs `max`.


class Cooldown(TypedDict):
    seconds: float  # Always waited.
    below_c: float | None  # Then wait until the CPU and the workload's GPUs are this cool,
    max_s: float  # but no longer than this.


class Requires(TypedDict):
    gpus: int
    max_gpus: int | None
    gpu_memory_bytes: int
    docker: bool
    nvidia: NotRequired[bool]  # Only its GPUs count.
    python: NotRequired[str]  # The oldest that will do, such as "3.10".


class Tuning(TypedDict):
    governor: str | None
    gpu_power_limit: float | str | None  # Watts, or a share of the default such as "70%".
    gpu_clock_mhz: int | None


class MetricRule(MetricMeaning):
    pattern: str | None  # None: the workload or its parser reports this metric.
    min: float | None
    max: float | None
    reduction: NotRequired[Reduction]  # Absent for the last value.


class Build(TypedDict):
    folder: Upload | None
    git: str | None
    commit: str | None
    subfolder: str | None
    dockerfile: str | None
    args: dict[str, str]


class Container(TypedDict):
    image: str | None
    build: Build | None
    volumes: list[str]  # HOST:CONTAINER[:ro]
    # Only those given, of: ipc, network, user (strings), shm_size (bytes),
    # ulimits ({name: [soft, hard]}), devices (strings).
    options: dict[str, Any]


class ProcessSpec(TypedDict):
    """One command of a trial, with all that it starts."""

    name: str
    command: Command
    env: dict[str, str]
    container: Container | None


class Server(TypedDict):
    url: str | None  # Of one that already runs. The case's first process then has no command.
    port: int | None  # None: a free one.
    ready: str  # The path that answers 200 once it can serve.
    start_timeout_s: float


class PlannedLoad(Load):
    request_timeout_s: float


class PlannedCase(CaseIdentity):
    selected: bool  # False: here only because a selected case needs its output.
    keep_output: bool  # Some workload of the spec needs it, in this run or a later one.
    # The first is the one that is measured, and `setup` and `before` run as it does.
    processes: list[ProcessSpec]
    secrets: dict[str, str]  # Environment variable: the inventory variable to take it from.
    files: list[Upload]
    pip: list[str | Upload]
    gpus: int | Literal["all"] | None  # None: whatever CUDA_VISIBLE_DEVICES shows.
    gpu_ids: list[str] | None  # NVML indices or UUIDs.
    warmup: int
    cooldown: Cooldown
    timeout_s: float | None
    setup: Command | None
    before: Command | None
    needs: dict[str, str]  # Workload name: the case whose output this one reads.
    requires: Requires
    tuning: Tuning
    monitors: list[str]
    artifacts: list[str]
    profile: bool
    parser: str  # A format's id, "auto" or "none".
    metrics: dict[str, MetricRule]
    work_phase: NotRequired[str]
    phases: NotRequired[dict[str, PhasePatterns]]
    samples: NotRequired[float]  # The work, as the spec declares it.
    tokens: NotRequired[float]
    source: NotRequired[Source]  # Unpacked in the working directory, beneath `files`.
    ignore: NotRequired[list[str]]  # Patterns of what `files` leaves out.
    cwd: NotRequired[str]  # Where the commands start; relative to the working directory.
    python: NotRequired[str]  # An existing environment. `pip` is then empty.
    cpus: NotRequired[list[int]]
    numa: NotRequired[list[int]]
    server: NotRequired[Server]
    load: NotRequired[PlannedLoad]  # Without it, a server's client is the second process.
    nodes: NotRequired[int]
    launch: NotRequired[Literal["first"]]  # Absent: the command runs on every node.
    # With several nodes, the job's hosts by rank; absent if there are too few, and empty on one
    # that is left over. Only the first has the case `selected`, and stores its trials.
    members: NotRequired[list[str]]


class Plan(TypedDict):
    experiment: str
    repetitions: Repetitions
    idle_s: float
    interval_s: float
    cases: list[PlannedCase]
    # By case: the amendment that added it or started it afresh. It comes from run.json.
    amendments: NotRequired[dict[str, int]]


def main_process(
    command: Command, env: Mapping[str, str] | None = None, container: Container | None = None
) -> ProcessSpec:
    return {"name": MAIN, "command": command, "env": dict(env or {}), "container": container}


def containers(case: PlannedCase) -> list[Container]:
    return [process["container"] for process in case["processes"] if process["container"]]


def reductions_of(rules: Mapping[str, MetricRule]) -> dict[str, Reduction]:
    return {name: rule["reduction"] for name, rule in rules.items() if "reduction" in rule}


def revision(source: Source) -> Revision:
    return {"git": source["git"], "rev": source["rev"], "commit": source["commit"]}


def needs_placeholder(case: str) -> str:
    """Stands for the folder with that case's output, which only the host knows.

    In a shell command it must stand inside single quotes.
    """
    return f"@rigbench-needs:{case}@"
