"""How far a host's cases have come, by the trials that count."""

from __future__ import annotations

from collections.abc import Collection

from rigbench.agent.job import Finished
from rigbench.agent.schedule import Schedule, last_attempts
from rigbench.analysis.cases import grouped
from rigbench.model.plan import Plan
from rigbench.model.records import HostOutcome

_FAILED = ("failed", "timeout")


class CaseProgress:
    def __init__(self, plan: Plan, trials: list[Finished]) -> None:
        self._cases = {case["case"]: case for case in plan["cases"]}
        self._resumed = Schedule(plan, 0, trials, retry_failed=False)
        self._retried = Schedule(plan, 0, trials, retry_failed=True)
        self._last = last_attempts(trials, plan).values()
        self._by_case = grouped(self._last, lambda trial: trial["case"])

    def setback(self, case: str) -> str | None:
        statuses = {trial["status"] for trial in self._by_case.get(case, ())}
        if statuses.intersection(_FAILED):
            return "failed"
        return "skipped" if "skipped" in statuses else None

    def has_trials_left(self, case: str) -> bool:
        return self._resumed.next_repetition(self._cases[case]) is not None

    def is_finished(self, case: str) -> bool:
        """Neither a resume nor a retry would add a trial."""
        is_settled = self._retried.next_repetition(self._cases[case]) is None
        return is_settled and not self.has_trials_left(case) and not self.setback(case)

    def outcome(self) -> HostOutcome:
        if not self._resumed.is_complete():
            return {"status": "pending", "message": None}
        return outcome_of(self._last)


def outcome_of(trials: Collection[Finished]) -> HostOutcome:
    """Of a host that has no trial left, by its last attempts."""
    if failed := sum(trial["status"] in _FAILED for trial in trials):
        message = f"{failed} of {len(trials)} trials failed"
        return {"status": "failed", "message": message, "code": "trials_failed"}
    return {"status": "ok", "message": None}
