"""What one run of a case gave, and the trial record that is made of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from rigbench.agent.schedule import PROFILE_REPETITION, trial_id
from rigbench.model.plan import PlannedCase
from rigbench.model.records import AppliedTuning, Measurement, Trial, TrialIdle, TrialStatus
from rigbench.model.work import name_work_phase
from rigbench.store.trials import trial_record, unmeasured


@dataclass
class TrialOutcome:
    measurement: Measurement
    tuning: AppliedTuning = field(default_factory=AppliedTuning)
    idle: TrialIdle | None = None
    out: Path | None = None  # The workload's $RIGBENCH_OUT.

    @classmethod
    def not_run(cls, status: TrialStatus, reason: str) -> TrialOutcome:
        return cls(unmeasured(status, reason))

    def flag(self, name: str, detail: str) -> None:
        self.measurement["flags"].append(name)
        self.measurement["flag_details"][name] = detail

    def fail(self, reason: str, status: TrialStatus = "failed") -> None:
        self.measurement["status"], self.measurement["error"] = status, reason

    def record(self, case: PlannedCase, host: str, repetition: int, attempt: int) -> Trial:
        trial = trial_record(
            self.measurement,
            id=trial_id(case["case"], repetition, attempt),
            case=case["case"],
            host=host,
            workload=case["workload"],
            task=case["task"],
            params=case["params"],
            repetition=repetition,
            attempt=attempt,
        )
        if repetition == PROFILE_REPETITION:
            trial["profiled"] = True
        if "work_phase" in case:
            name_work_phase(trial, case["work_phase"])
        rules = case["metrics"].items()
        if reductions := {name: rule["reduction"] for name, rule in rules if "reduction" in rule}:
            trial["reductions"] = reductions
        if self.tuning:
            trial["tuning"] = self.tuning
        if self.idle:
            trial["idle"] = self.idle
        return trial
