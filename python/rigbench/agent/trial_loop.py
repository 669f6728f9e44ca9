"""Goes through a plan: prepares each case after those it needs, then runs and stores the trials."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from rigbench.agent.cases import Preparer
from rigbench.agent.faults import contained
from rigbench.agent.job import followed
from rigbench.agent.measurer import Measurer, TrialOutcome
from rigbench.agent.peers import Peers
from rigbench.agent.ranks import Follower, Leader
from rigbench.agent.schedule import (
    PROFILE_REPETITION,
    Obstacle,
    Schedule,
    amendment_of,
    summarise,
    trial_id,
)
from rigbench.agent.steps import Activity, activity
from rigbench.agent.storing import commit
from rigbench.model.nodes import is_job
from rigbench.model.plan import PlannedCase
from rigbench.model.records import Trial, TrialIdentity
from rigbench.runtimes.request import TrialRequest
from rigbench.store.trials import unmeasured


@dataclass
class TrialLoop:
    preparer: Preparer
    measurer: Measurer
    schedule: Schedule
    between_trials: Callable[[], None]
    before_trial: Callable[[float | None], None]  # As the agent's.
    peers: Peers | None

    def __post_init__(self) -> None:
        self._job, self._outputs = self.preparer.job, self.preparer.outputs
        self._cases = {case["case"]: case for case in self._job["plan"]["cases"]}
        self._requests: dict[str, TrialRequest] = {}
        self._failed_warm_ups: dict[str, str] = {}
        self._launch_s = 0.0  # Of the next trial's server, for the estimate of the time left.
        self._leader = self.peers and Leader(self.measurer, self.peers)
        self._follower = self.peers and Follower(self.measurer, self.peers)

    def run(self) -> None:
        cases = [c for c in self.schedule.cases if self.schedule.next_repetition(c) is not None]
        # Before any workload has run, since a host is slow to come to rest after one.
        for case in (*cases, *followed(self._job)):
            self.measurer.measure_idle(case)
        # All slow preparation comes next, so that no round is split by an installation.
        for case in cases:
            self._serve_peers()
            self._make_ready(case)
        for case, repetition in self.schedule.trials():
            self._serve_peers()
            self._run_trial(case, repetition)
        self._serve_peers(to_the_end=True)

    def _serve_peers(self, *, to_the_end: bool = False) -> None:
        if not self.peers or not self._follower:
            return
        jobs = filter(is_job, self.schedule.cases)
        if to_the_end or all(self.schedule.next_repetition(job) is None for job in jobs):
            self.peers.release_followers()
        self._follower.serve(self._prepare_rank, self._begin_rank, to_the_end=to_the_end)

    def _prepare_rank(self, name: str) -> Obstacle | None:
        self._make_ready(self._cases[name])
        return self.schedule.obstacle(self._cases[name])

    def _begin_rank(self, name: str) -> tuple[PlannedCase, TrialRequest]:
        self.measurer.servers.stop()
        self.between_trials()
        return self._cases[name], self._requests[name]

    def _make_ready(self, case: PlannedCase) -> None:
        name = case["case"]
        if name in self._requests or self.schedule.obstacle(case):
            return
        lack = self.measurer.unmet_for(case)
        if is_job(case) and "members" not in case:
            fewer = "Slurm allows this job fewer" if "node" in self._job else "there are fewer"
            lack = "skipped", f"requires {case['nodes']} nodes, and {fewer}"
        if lack:
            status, reason = lack
            self.schedule.block(case, "failed" if self._job.get("no_skip") else status, reason)
            return
        for workload, needed in case["needs"].items():
            if obstacle := self._obtain_output(self._cases[needed]):
                status = "failed" if obstacle.given_up else obstacle.status
                reason = f"needs the output of {workload}: {obstacle.reason}"
                self.schedule.block(case, status, reason)
                return
        self.preparer.journal.steps.begin(activity("preparation", case))
        with self._preparing_followers(case), self._blocking(case, "prepare the workload"):
            self._requests[name] = self.preparer.prepare(case)
        if not self.schedule.obstacle(case) and case["selected"] and "server" not in case:
            self._warm_up(case)

    def _preparing_followers(self, case: PlannedCase) -> AbstractContextManager[None]:
        def block(obstacle: Obstacle) -> None:
            if not self.schedule.obstacle(case):
                self.schedule.block(case, obstacle.status, obstacle.reason)

        if self._leader and is_job(case) and case["selected"]:
            return self._leader.preparing(case, block)
        return nullcontext()

    def _obtain_output(self, case: PlannedCase) -> Obstacle | None:
        """Run a needed case ahead of its turn, as recorded trials while it has any left."""
        while not self._outputs.has(case):
            self._make_ready(case)
            if obstacle := self.schedule.obstacle(case):
                return obstacle
            if repetition := self.schedule.next_repetition(case):
                self._run_trial(case, repetition)
                continue
            doing: Activity = {**activity("preparation", case), "detail": "making its output"}
            self.preparer.journal.steps.begin(doing)
            with self._blocking(case, "make the workload's output"):
                request = self.preparer.with_fresh_folders(self._requests[case["case"]])
                request = self.measurer.with_place(case, request)
                self.preparer.run_before(case, request)
                self.preparer.run_step(request, "its run")
                self._outputs.keep(case, request.out)
        return None

    def _warm_up(self, case: PlannedCase) -> None:
        for number in range(1, case["warmup"] + 1):
            self.before_trial(self.schedule.expected_s(case))
            doing: Activity = {**activity("warm-up", case), "repetition": number}
            measurement = self._measure(case, doing).measurement
            self._check_going_on()
            # One that ran to its end has done its job, even if it was cold enough to miss a `min`.
            ran_through = measurement["status"] == "failed" and measurement["exit_code"] == 0
            if measurement["status"] != "ok" and not ran_through:
                self._failed_warm_ups[case["case"]] = measurement["error"] or "it was stopped"
                return

    def _provide_server(self, case: PlannedCase, repetition: int) -> None:
        """A server is cold after each launch. Our own load warms it up within each trial."""
        request, began = self._requests[case["case"]], time.monotonic()
        with self._blocking(case, "start the server"):
            is_new = self.measurer.servers.provide(case, request, repetition, self.between_trials)
            if is_new and "load" not in case:
                self._warm_up(case)
        self._launch_s = time.monotonic() - began

    def _measure(self, case: PlannedCase, doing: Activity) -> TrialOutcome:
        self.between_trials()
        began, self._launch_s = time.monotonic() - self._launch_s, 0.0
        measurer = self._leader if self._leader and is_job(case) else self.measurer
        outcome = measurer.measure(case, self._requests[case["case"]], doing)
        if outcome.out:  # It ran.
            self.schedule.took(case, time.monotonic() - began)
        return outcome

    def _run_trial(self, case: PlannedCase, repetition: int) -> None:
        if not self.schedule.obstacle(case):
            self.before_trial(self.schedule.expected_s(case))
            self._provide_server(case, repetition)
        if obstacle := self.schedule.obstacle(case):
            self.preparer.interruption.check()
            self.preparer.journal.fresh_folder()
            outcome = TrialOutcome(unmeasured(obstacle.status, obstacle.reason))
        else:
            doing = activity("profile" if repetition == PROFILE_REPETITION else "trial", case)
            doing["repetition"], doing["trial"] = repetition, self._trial_id(case, repetition)
            outcome = self._measure(case, doing)
            if step := self.preparer.left_running.get(case["case"]):
                _flag_ended_server(outcome, step)
        if outcome.measurement["status"] == "ok":
            if cold := self._failed_warm_ups.pop(case["case"], None):
                outcome.flag(
                    "warmup_failed",
                    f"The warm-up failed ({cold}), so this trial may have run cold. "
                    "To see the warm-up's output, run again with --show-output or `warmup: 0`.",
                )
            with contained("keep its output", self._job, outcome.fail):
                # Only the first, so that every trial that needs it reads the same.
                if case["keep_output"] and outcome.out and not self._outputs.has(case):
                    self._outputs.keep(case, outcome.out)

        problems: list[str] = []
        with contained("store the trial", self._job, problems.append):
            trial = self._commit(case, repetition, outcome)
        if problems:
            self.preparer.journal.fresh_folder()
            trial = self._commit(case, repetition, TrialOutcome(unmeasured("failed", problems[0])))
        self.schedule.record(summarise(trial))
        if trial["status"] == "cancelled":
            self._check_going_on()
        if not obstacle:
            self.schedule.count_failures(case, trial["status"])

    def _check_going_on(self) -> None:
        self.preparer.interruption.check()
        if self.peers:
            self.peers.check()

    def _trial_id(self, case: PlannedCase, repetition: int) -> str:
        name, attempt = case["case"], self.schedule.attempt(case, repetition)
        return trial_id(name, repetition, attempt, amendment_of(self._job["plan"], name))

    def _commit(self, case: PlannedCase, repetition: int, outcome: TrialOutcome) -> Trial:
        name = case["case"]
        identity = TrialIdentity(
            id=self._trial_id(case, repetition),
            case=name,
            host=self._job["host"],
            workload=case["workload"],
            task=case["task"],
            params=case["params"],
            repetition=repetition,
            attempt=self.schedule.attempt(case, repetition),
        )
        return commit(self.preparer.journal, self._job, case, identity, outcome)

    def _blocking(self, case: PlannedCase, doing: str) -> AbstractContextManager[None]:
        """A fault in the block fails all of the case's remaining trials."""
        return contained(doing, self._job, lambda why: self.schedule.block(case, "failed", why))


def _flag_ended_server(outcome: TrialOutcome, step: str) -> None:
    """It is likely to be why a trial failed."""
    sentence = (
        f"The {step} left a process running, and it was ended with that step. If it is a server "
        "that the workload needs, start it under `server:`."
    )
    outcome.flag("step_left_processes", sentence)
    if outcome.measurement["status"] in ("failed", "timeout"):
        first, newline, rest = str(outcome.measurement["error"]).partition("\n")
        outcome.measurement["error"] = f"{first}. {sentence}{newline}{rest}"
