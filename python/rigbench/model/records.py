"""The keys of trial.json, host.json and run.json. store/validation.py checks files by these."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, Optional, TypedDict, Union

from rigbench.model.reason import Gaps

if TYPE_CHECKING:
    from typing import NotRequired  # Python 3.9 lacks it, and never evaluates these annotations.

Scalar = Union[str, int, float, bool, None]
# Each name ends in its unit. None means not measured, and `missing` then says why.
Metrics = dict[str, Optional[float]]
# A list is a series. In it, None stands for a value that was NaN, infinite or text.
Reported = dict[str, Union[float, str, list[float], list[Optional[float]]]]
TrialStatus = Literal["ok", "failed", "timeout", "cancelled", "skipped"]
HostStatus = Literal["pending", "running", "ok", "failed", "unreachable", "cancelled"]


class Figures(Gaps):
    metrics: Metrics


class Phase(Gaps):
    name: str  # A nested phase is "outer/inner". A name may recur.
    start_s: float
    metrics: Metrics
    reported: Reported
    in_pieces: NotRequired[bool]  # It sums several spans, so it ended later than `wall_s` says.


class Device(Gaps):
    kind: str  # The part of the machine that it measures, such as "cpu", "dram" or "gpu".
    id: str  # "package-0", or a GPU's UUID.
    column: str  # The prefix of this device's columns in samples.csv, such as "gpu0".
    energy_method: Literal["counter", "power"] | None
    metrics: Metrics
    source: NotRequired[str]  # What was read, for the report's methods.
    covers: NotRequired[list[str]]  # The parts that its reading includes; by default its `kind`.
    device_only: NotRequired[bool]  # It is in no metric of the trial, as a cross-check is.
    node: NotRequired[str]  # In a job's record: whose it is.


class ProfiledFunction(TypedDict):
    name: str
    location: str  # "train.py:12"
    calls: int
    own_s: float
    total_s: float


class ProfiledCall(TypedDict):
    caller: int  # Positions in `functions`.
    callee: int
    calls: int
    total_s: float


class Profile(TypedDict):
    functions: list[ProfiledFunction]
    calls: list[ProfiledCall]


class Image(TypedDict, total=False):
    name: str | None
    digest: str | None
    runtime: str  # Such as "Apptainer 1.4.5". Docker's version is among the host's facts.


class Load(TypedDict):
    """What a spec's `load:` asks for."""

    concurrency: int | None  # Exactly one of these two is given.
    rate: float | None  # Requests a second.
    input_tokens: int | None  # None with `prompts`.
    prompts: str | None  # A file in the working directory.
    output_tokens: int
    duration_s: float
    slo: dict[str, float]  # The limits in seconds, by ttft, tpot and latency.
    model: str | None  # None: the one that the server lists, which a trial then records.
    body: dict[str, Any]


class Startup(Figures):
    """A server's launch, until it was ready. The trials that shared it have the same record."""

    started: str


class Measurement(Figures):
    """What one run of a command gave."""

    started: str
    status: TrialStatus
    exit_code: int | None
    error: str | None  # Why the status is not ok, as a sentence.
    energy_parts: list[str]
    reported: Reported
    phases: list[Phase]
    devices: list[Device]
    flags: list[str]
    flag_details: dict[str, str]
    image: NotRequired[Image]
    profile: NotRequired[Profile]
    load: NotRequired[Load]  # If present, the trial is a window of fixed length under this load.
    startup: NotRequired[Startup]


class Reduction(TypedDict):
    """Which value of a reported series counts."""

    reduce: str  # last, mean, median, sum, min, max or pNN
    skip: int  # How many values at its start are left out.


class TrialIdle(Gaps):
    """Idle power over a trial's `energy_parts`, measured under the trial's settings."""

    power_w: float | None
    standard_error_w: float | None
    readings: int  # How many intervals the mean and its error come from.


class AppliedTuning(TypedDict, total=False):
    governor: str | None  # As read back.
    scaling_driver: str | None
    gpu_power_limit_w: float | dict[str, float | None] | None  # As read back; by UUID if unequal.
    gpu_clock_mhz: float  # As set.


class Revision(TypedDict):
    """The code that a workload's `source:` names."""

    git: str  # A path on the controller, or a URL without credentials.
    rev: str
    commit: NotRequired[str]  # Known once the controller has read the repository.


class CaseIdentity(TypedDict):
    case: str
    workload: str
    task: str
    params: dict[str, Scalar]


class TrialIdentity(CaseIdentity):
    id: str
    host: str
    repetition: int
    attempt: int  # Of several attempts at one case and repetition, the last one counts.


class Trial(TrialIdentity, Measurement):
    """trial.json."""

    format: int
    work_phase: NotRequired[str]  # As the spec names it.
    declared: NotRequired[list[str]]  # Which of `samples` and `tokens` the spec gives.
    reductions: NotRequired[dict[str, Reduction]]  # By metric, where the spec gives one.
    # The series that lost values. Where absent, any list of 10,000 may have.
    cut_series: NotRequired[list[str]]
    idle: NotRequired[TrialIdle]
    profiled: NotRequired[bool]  # The extra run under cProfile, which enters no statistic.
    tuning: NotRequired[AppliedTuning]
    source: NotRequired[Revision]
    amendment: NotRequired[int]  # The one that added its case, or started it afresh.
    node: NotRequired[str]  # Under Slurm, the compute node of a trial that had only one.
    nodes: NotRequired[int]  # As the spec gives it. With several, this is the job's total.
    members: NotRequired[list[str]]  # A job's nodes, by rank.
    group: NotRequired[str]  # The same in a job and in its nodes' own records, and in no other.
    rank: NotRequired[int]  # Only in a node's own record, which enters no statistic.


class IdlePower(Gaps):
    """Any further part has a key of its own, `<part>_power_w`."""

    seconds: float
    cpu_power_w: float | None
    dram_power_w: float | None
    gpu_power_w: dict[str, float | None]  # By UUID.


class GpuFacts(TypedDict, total=False):
    uuid: str
    index: int
    name: str | None
    memory_bytes: int | None


class HardwareFacts(TypedDict, total=False):
    cpu_model: str | None
    cpu_sockets: int | None
    cpu_cores: int | None
    cpu_threads: int | None
    machine: str
    virtual: bool | None
    memory_bytes: int | None
    gpus: list[GpuFacts]


class SoftwareFacts(TypedDict, total=False):
    hostname: str
    os: str
    kernel: str
    python: str
    nvidia_driver: str | None
    cuda_driver: str | None
    amdgpu_driver: str | None
    docker: str | None


class GpuSettings(TypedDict, total=False):
    power_limit_w: float | None
    default_power_limit_w: float | None
    persistence: bool | None
    ecc: bool | None
    mig: bool | None
    performance_level: str | None
    memory_partition: str | None


class HostSettings(TypedDict, total=False):
    governor: str | None
    scaling_driver: str | None
    energy_performance_preference: str | None
    turbo: bool | None
    smt: bool | None
    gpus: dict[str, GpuSettings]  # By UUID.


class Facts(Gaps):
    hardware: HardwareFacts
    software: SoftwareFacts
    settings: HostSettings
    energy_parts: list[str]


class EarlierFacts(TypedDict, total=False):
    """The groups of facts that were different before a resume."""

    hardware: HardwareFacts
    software: SoftwareFacts
    settings: HostSettings
    energy_parts: list[str]
    packages: dict[str, dict[str, str | None]]  # In an entry of its own, with `until`.
    until: str


class SlurmJob(Gaps):
    id: str
    restart: int  # How often it had been requeued.
    partition: str
    nodes: list[str]
    exclusive: bool  # As granted.
    started: str
    ended: str | None
    # Slurm's own figure, of whole nodes over the whole job. It is only a cross-check.
    consumed_energy_j: float | None


class Host(Facts):
    """host.json."""

    format: int
    host: str
    idle: IdlePower | None
    # By workload, and by case where its cases differ in them. A broken one has no version.
    # Those of an existing environment include "python" itself.
    packages: dict[str, dict[str, str | None]]
    packages_noted: NotRequired[dict[str, str]]  # When each of those lists was taken.
    earlier: NotRequired[list[EarlierFacts]]
    nodes: NotRequired[dict[str, Facts]]  # Under Slurm: every compute node that was used.
    slurm_jobs: NotRequired[dict[str, SlurmJob]]  # By ID, or ID.RESTART.


class MetricMeaning(TypedDict):
    unit: str | None
    better: Literal["lower", "higher"] | None


class Case(CaseIdentity):
    metrics: dict[str, MetricMeaning]  # From the spec's `metrics:`.
    source: NotRequired[Revision]


class HostOutcome(TypedDict):
    status: HostStatus
    message: str | None
    code: NotRequired[str]  # "trials_failed" where `message` says no more than that.


class JournalLocation(TypedDict):
    """The settings that decide in which folder a host keeps the run's journal."""

    user: str
    become: bool
    rigbench_home: str
    rigbench_root_home: str


class RunOptions(TypedDict, total=False):
    """What the command line chose, and what a resume needs to find the run again."""

    repetitions: object  # As typed.
    task: str
    only: list[str]
    set: dict[str, object]
    python: str
    no_skip: bool
    inventory: list[str]
    unshipped_logs: list[str]  # Files among those shipped that hold rigbench's own output.
    journals: dict[str, JournalLocation]  # By host, while it may hold uncollected trials.
    ran_on: dict[str, str]  # By host: the one that ran its trials, as with `delegate_to`.


class Versions(TypedDict, total=False):
    rigbench: str
    ansible_core: str
    python: str


class Checkout(TypedDict):
    """The git repository that holds the spec."""

    commit: str
    branch: str | None
    dirty: bool  # Tracked files had changes that were not committed.


class Amendment(TypedDict):
    """One `--amend`, with the keys of run.json as they were before it."""

    time: str
    before: dict[str, Any]


class CaseHistory(TypedDict, total=False):
    """What amending has done to one case on one host."""

    amendment: int  # Only the trials with this `amendment` count; 0 stands for none.
    earlier: dict[str, str]  # By KEY:NAME, the digest or commit that they ran, if it is outdated.
    differences: list[str]  # The same in words, as "an earlier version of train.py".
    restart_if_failed: bool  # Its timeout or the like changed while its trials were on the host.
    removed: str  # The digest of its keys, by which it is known if it returns to the spec.


class Run(TypedDict):
    """run.json."""

    format: int
    id: str
    experiment: str
    started: str
    finished: str | None
    seed: int
    spec_file: str
    spec: dict[str, Any]  # With defaults and overrides applied.
    options: RunOptions
    files: dict[str, str]  # The digest of each file or folder that the spec ships.
    cases: list[Case]
    versions: Versions
    hosts: dict[str, HostOutcome]
    labels: NotRequired[dict[str, str]]
    git: NotRequired[Checkout]
    amendments: NotRequired[list[Amendment]]
    history: NotRequired[dict[str, dict[str, CaseHistory]]]  # By host, then by case.
    # The hosts whose journal, and perhaps agent, is of a plan that has been amended since.
    outdated_agents: NotRequired[list[str]]
    limited_to: NotRequired[dict[str, list[str]]]  # By host: the cases of `--amend --only`.
