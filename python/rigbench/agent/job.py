"""What the controller and a host's agent tell each other."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

from rigbench.model.meters import NamedMeter
from rigbench.model.nodes import Rendezvous, follows
from rigbench.model.plan import Plan, PlannedCase
from rigbench.model.records import TrialStatus

if TYPE_CHECKING:
    from typing import NotRequired

State = Literal["waiting", "running", "done", "cancelled", "broken"]
ACTIVE: tuple[State, ...] = ("waiting", "running")


class Work(TypedDict):
    phase: str
    wall_s: float | None
    energy_j: float | None


class Finished(TypedDict):
    """As much of a finished trial as it takes to decide what runs next."""

    id: str
    case: str
    repetition: int
    attempt: int
    status: TrialStatus
    wall_s: float | None
    energy_j: float | None
    amendment: NotRequired[int]
    work: NotRequired[Work]  # Absent if the trial has no work phase.
    load: NotRequired[list[float | None]]  # Under `load:`, its throughput, latency and energy.


class JobOptions(TypedDict, total=False):
    retry_failed: bool
    no_skip: bool
    followed: bool  # A controller is about to wait for news, so the first trial waits for it.
    cwd: str  # In place of a fresh working directory.
    rendezvous: Rendezvous  # Where the plan has jobs on several nodes.
    node: str  # Under Slurm, the compute node's name. `host` is then the login node's.
    slot: int  # Under Slurm, that node's place among the job's, from 0.
    variables: dict[str, dict[str, str]]  # By case: what it inherits in place of the agent's own.
    meters: list[NamedMeter]  # The inventory's. They are as private as the secrets.


class Submission(JobOptions):
    """The controller's part of a job. It holds secrets, so it travels only through pipes."""

    run: str
    host: str
    plan: Plan
    seed: int
    finished: list[Finished]  # The trials that the controller already has.
    secrets: dict[str, str]  # By inventory variable.


class Job(Submission):
    """All that an agent is told."""

    home: str  # Where the host keeps shipped files, environments and data.
    user: str | None  # Who connected; under become, workloads run as this user.
    user_home: str | None  # That user's rigbench_home, as configured.


def node_name(job: Submission) -> str:
    return job.get("node", job["host"])


def followed(job: Submission) -> list[PlannedCase]:
    """The cases of which this node runs a rank for another."""
    cases = job["plan"]["cases"] if "rendezvous" in job else []
    return [case for case in cases if follows(case, node_name(job))]


class Progress(TypedDict):
    """Stored in the journal. An agent of an older release may be its writer."""

    state: State
    message: str | None
    done: int
    total: int
    left_s: float | None
