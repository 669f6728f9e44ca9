"""The keys of run.json, host.json and trial.json."""

from __future__ import annotations

from typing import Any, Literal, Optional, TypedDict, Union

from rigbench.model.reason import Gaps

Scalar = Union[str, int, float, bool, None]
# Each name ends in its unit. None means not measured, and `missing` then says why.
Metrics = dict[str, Optional[float]]
# A list is a series. In it, None stands for a value that was NaN, infinite or text.
Reported = dict[str, Union[float, str, list[float], list[Optional[float]]]]
TrialStatus = Literal["ok", "failed", "timeout", "cancelled", "skipped"]
HostStatus = Literal["pending", "running", "ok", "failed", "unreachable", "cancelled"]


class Phase(Gaps):
    name: str  # A nested phase is "outer/inner". A name may recur.
    start_s: float
    metrics: Metrics
    reported: Reported


class _DeviceExtras(TypedDict, total=False):
    covers: list[str]  # The parts whose energy its reading includes. Where absent: its `kind`.


class Device(Gaps, _DeviceExtras):
    kind: str  # The part of the machine that it measures, such as "cpu", "dram" or "gpu".
    id: str  # "package-0", or a GPU's UUID.
    column: str  # The prefix of this device's columns in samples.csv, such as "gpu0".
    energy_method: Literal["counter", "power"] | None
    metrics: Metrics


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


class _MeasurementExtras(TypedDict, total=False):
    image: dict[str, str]  # name, digest
    profile: Profile


class Measurement(Gaps, _MeasurementExtras):
    """What one run of a command gave."""

    started: str
    status: TrialStatus
    exit_code: int | None
    error: str | None  # Why the status is not ok, as a sentence.
    metrics: Metrics
    energy_parts: list[str]
    reported: Reported
    phases: list[Phase]
    devices: list[Device]
    flags: list[str]
    flag_details: dict[str, str]


class Reduction(TypedDict):
    """Which value of a reported series counts."""

    reduce: str  # last, mean, median, sum, min, max or pNN
    skip: int  # How many values at its start are left out.


class TrialIdle(Gaps):
    """Idle power over a trial's `energy_parts`, measured under the trial's settings."""

    power_w: float | None
    standard_error_w: float | None
    readings: int  # How many intervals the mean and its error come from.


class _TrialExtras(TypedDict, total=False):
    work_phase: str  # As the spec names it.
    reductions: dict[str, Reduction]  # By metric, where the spec asks for other than the last.
    cut_series: list[str]  # Those that lost values. Where absent: any list of 10,000 may have.
    idle: TrialIdle
    profiled: bool  # The extra run under cProfile, which enters no statistic.
    tuning: dict[str, Any]  # governor and gpu_power_limit_w as read back; gpu_clock_mhz as set.


class Trial(Measurement, _TrialExtras):
    """trial.json. Of several attempts at one case and repetition, the last one counts."""

    format: int
    id: str
    case: str
    host: str
    workload: str
    task: str
    params: dict[str, Scalar]
    repetition: int
    attempt: int


class IdlePower(Gaps):
    seconds: float
    cpu_power_w: float | None
    dram_power_w: float | None
    gpu_power_w: dict[str, float | None]  # By UUID.


class Facts(Gaps):
    # cpu_model, cpu_sockets, cpu_cores, cpu_threads, memory_bytes, machine,
    # gpus: [{uuid, index, name, memory_bytes}]
    hardware: dict[str, Any]
    # hostname, os, kernel, python, nvidia_driver, cuda_driver, docker
    software: dict[str, Any]
    # governor, scaling_driver, turbo, smt, gpus: {uuid: {power_limit_w, persistence, ...}}
    settings: dict[str, Any]
    energy_parts: list[str]


class Host(Facts):
    """host.json."""

    format: int
    host: str
    idle: IdlePower | None
    packages: dict[str, dict[str, str]]  # By workload: its pip environment's versions.


class MetricMeaning(TypedDict):
    unit: str | None
    better: Literal["lower", "higher"] | None


class Case(TypedDict):
    case: str
    workload: str
    task: str
    params: dict[str, Scalar]
    metrics: dict[str, MetricMeaning]  # From the spec's `metrics:`.


class _OutcomeExtras(TypedDict, total=False):
    code: str  # "trials_failed" where `message` says no more than that.


class HostOutcome(_OutcomeExtras):
    status: HostStatus
    message: str | None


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
    options: dict[str, Any]  # repetitions, task, only, set, no_skip: what the command line chose.
    files: dict[str, str]  # The digest of each file or folder that the spec ships.
    cases: list[Case]
    versions: dict[str, str]  # rigbench, ansible_core, python
    hosts: dict[str, HostOutcome]
