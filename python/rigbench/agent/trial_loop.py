"""Goes through a plan: prepares each case after those it needs, then runs and stores the trials."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from rigbench.agent import requirements
from rigbench.agent.cases import Preparer
from rigbench.agent.faults import contained
from rigbench.agent.job import summarise
from rigbench.agent.measurer import Measurer
from rigbench.agent.outcome import TrialOutcome
from rigbench.agent.schedule import PROFILE_REPETITION, Obstacle, Schedule
from rigbench.model.plan import PlannedCase
from rigbench.model.records import Trial
from rigbench.runtimes.request import TrialRequest


class TrialLoop:
    def __init__(
        self,
        preparer: Preparer,
        measurer: Measurer,
        schedule: Schedule,
        between_trials: Callable[[], None],
    ) -> None:
        self._preparer = preparer
        self._measurer = measurer
        self._schedule = schedule
        self._between_trials = between_trials
        self._job = preparer.job
        self._outputs = preparer.outputs
        self._interruption = preparer.interruption
        self._cases = {case["case"]: case for case in self._job["plan"]["cases"]}
        self._requests: dict[str, TrialRequest] = {}
        self._failed_warm_ups: dict[str, str] = {}

    def run(self) -> None:
        cases = [c for c in self._schedule.cases if self._schedule.next_repetition(c) is not None]
        # Before any workload has run, since a host is slow to come to rest after one.
        for case in cases:
            self._measurer.measure_idle(case)
        # All slow preparation comes next, so that no round is split by an installation.
        for case in cases:
            self._make_ready(case)
        for case, repetition in self._schedule.trials():
            self._run_trial(case, repetition)

    def _make_ready(self, case: PlannedCase) -> None:
        name = case["case"]
        if name in self._requests or self._schedule.obstacle(case):
            return
        if lack := requirements.unmet(case["requires"], self._preparer.bench):
            skip = lack.may_skip and not self._job["no_skip"]
            self._schedule.block(case, "skipped" if skip else "failed", lack.reason)
            return
        for workload, needed in case["needs"].items():
            if obstacle := self._obtain_output(self._cases[needed]):
                status = "failed" if obstacle.given_up else obstacle.status
                reason = f"needs the output of {workload}: {obstacle.reason}"
                self._schedule.block(case, status, reason)
                return
        with self._blocking(case, "prepare the workload"):
            self._requests[name] = self._preparer.prepare(case, self._outputs.needed_by(case))
        if name in self._requests and case["selected"]:
            self._warm_up(case)

    def _obtain_output(self, case: PlannedCase) -> Obstacle | None:
        """Run a needed case ahead of its turn, as recorded trials while it has any left."""
        while not self._outputs.has(case):
            self._make_ready(case)
            if obstacle := self._schedule.obstacle(case):
                return obstacle
            if repetition := self._schedule.next_repetition(case):
                self._run_trial(case, repetition)
                continue
            with self._blocking(case, "make the workload's output"):
                request = self._preparer.with_fresh_folders(self._requests[case["case"]])
                self._preparer.run_before(case, request)
                self._preparer.run_step(request, "its run")
                self._outputs.keep(case, request.out)
        return None

    def _warm_up(self, case: PlannedCase) -> None:
        for _ in range(case["warmup"]):
            measurement = self._measure(case).measurement
            self._interruption.check()
            # One that ran to its end has done its job, even if it was cold enough to miss a `min`.
            ran_through = measurement["status"] == "failed" and measurement["exit_code"] == 0
            if measurement["status"] != "ok" and not ran_through:
                self._failed_warm_ups[case["case"]] = measurement["error"] or "it was stopped"
                return

    def _measure(self, case: PlannedCase, *, profile: bool = False) -> TrialOutcome:
        self._between_trials()
        began = time.monotonic()
        outcome = self._measurer.measure(case, self._requests[case["case"]], profile=profile)
        if outcome.out:  # It ran.
            self._schedule.took(case, time.monotonic() - began)
        return outcome

    def _run_trial(self, case: PlannedCase, repetition: int) -> None:
        secrets = self._job["secrets"].values()
        if obstacle := self._schedule.obstacle(case):
            self._interruption.check()
            self._preparer.journal.fresh_folder()
            outcome = TrialOutcome.not_run(obstacle.status, obstacle.reason)
        else:
            outcome = self._measure(case, profile=repetition == PROFILE_REPETITION)
            self._preparer.explain(case, outcome.measurement)
        if outcome.measurement["status"] == "ok":
            if cold := self._failed_warm_ups.pop(case["case"], None):
                outcome.flag(
                    "warmup_failed",
                    f"The warm-up failed ({cold}), so this trial may have run cold. "
                    "To see the warm-up's output, run again with `warmup: 0`.",
                )
            with contained("keep its output", secrets, outcome.fail):
                # Only the first, so that every trial that needs it reads the same.
                if case["keep_output"] and outcome.out and not self._outputs.has(case):
                    self._outputs.keep(case, outcome.out)

        problems: list[str] = []
        with contained("store the trial", secrets, problems.append):
            trial = self._commit(case, repetition, outcome)
        if problems:
            self._preparer.journal.fresh_folder()
            trial = self._commit(case, repetition, TrialOutcome.not_run("failed", problems[0]))
        self._schedule.record(summarise(trial))
        if trial["status"] == "cancelled":
            self._interruption.check()
        if not obstacle:
            self._schedule.count_failures(case, trial["status"])

    def _commit(self, case: PlannedCase, repetition: int, outcome: TrialOutcome) -> Trial:
        attempt = self._schedule.attempt(case, repetition)
        trial = outcome.record(case, self._job["host"], repetition, attempt)
        self._preparer.journal.commit(trial)
        return trial

    def _blocking(self, case: PlannedCase, doing: str) -> AbstractContextManager[None]:
        """A fault in the block fails all of the case's remaining trials."""
        secrets = self._job["secrets"].values()
        return contained(doing, secrets, lambda why: self._schedule.block(case, "failed", why))
