"""What the controller and a host's runner tell each other."""

from __future__ import annotations

from typing import Literal, TypedDict

from rigbench.model.plan import Plan
from rigbench.model.records import Trial, TrialStatus
from rigbench.model.work import work_phase
from rigbench.store.values import phase_value


class Work(TypedDict):
    phase: str
    wall_s: float | None
    energy_j: float | None


class _FinishedExtras(TypedDict, total=False):
    work: Work  # Absent if the trial has no work phase.


class Finished(_FinishedExtras):
    """As much of a finished trial as it takes to decide what runs next."""

    id: str
    case: str
    repetition: int
    attempt: int
    status: TrialStatus
    wall_s: float | None
    energy_j: float | None


class Job(TypedDict):
    """Reaches the runner through a pipe, and is never stored: it holds secrets."""

    run: str
    host: str
    plan: Plan
    seed: int
    finished: list[Finished]  # The trials that the controller already has.
    retry_failed: bool
    no_skip: bool
    attended: bool  # A controller is about to wait, so the first trial waits for it.
    user: str | None  # Who connected; under become, workloads run as this user.
    user_home: str | None  # rigbench_home as configured.
    cwd: str | None  # In place of a fresh working directory.
    secrets: dict[str, str]  # By inventory variable.


class Progress(TypedDict):
    state: Literal["waiting", "running", "done", "cancelled", "broken"]
    message: str | None
    done: int
    total: int
    left_s: float | None


def summarise(trial: Trial) -> Finished:
    finished: Finished = {
        "id": trial["id"],
        "case": trial["case"],
        "repetition": trial["repetition"],
        "attempt": trial["attempt"],
        "status": trial["status"],
        "wall_s": trial["metrics"].get("wall_s"),
        "energy_j": trial["metrics"].get("energy_j"),
    }
    if phase := work_phase([trial]):
        finished["work"] = {
            "phase": phase,
            "wall_s": phase_value(trial, phase, "wall_s"),
            "energy_j": phase_value(trial, phase, "energy_j"),
        }
    return finished


def last_attempts(trials: list[Finished]) -> dict[tuple[str, int], Finished]:
    ordered = sorted(trials, key=lambda trial: trial["attempt"])
    return {(trial["case"], trial["repetition"]): trial for trial in ordered}
