"""Runs a plan's trials, in order, on a host whose lock is held."""

from __future__ import annotations

import dataclasses
import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from rigbench.agent import requirements
from rigbench.agent.cases import Preparer
from rigbench.agent.channel import Door
from rigbench.agent.faults import contained
from rigbench.agent.idle_power import Baselines
from rigbench.agent.job import summarise
from rigbench.agent.schedule import PROFILE_REPETITION, Schedule, trial_id
from rigbench.agent.undo import UndoLog
from rigbench.agent.users import environment_of
from rigbench.model.plan import Cooldown, PlannedCase
from rigbench.model.records import Measurement, Trial, TrialIdle, TrialStatus
from rigbench.model.work import name_work_phase
from rigbench.runtimes.request import TrialRequest
from rigbench.store.trials import trial_record, unmeasured

GIVE_UP_AFTER = 3
_THERMOMETER_PERIOD_S = 1.0
_SHUTDOWN_GRACE_S = 1.0
_TERMINATED = (None, -signal.SIGTERM, 128 + signal.SIGTERM)


@dataclasses.dataclass(frozen=True)
class _Obstacle:
    """Why a case runs no further."""

    status: TrialStatus
    reason: str


@dataclasses.dataclass
class _Outcome:
    measurement: Measurement
    tuning: dict[str, Any] = dataclasses.field(default_factory=dict)
    idle: TrialIdle | None = None
    out: Path | None = None


class Execution:
    def __init__(
        self,
        preparer: Preparer,
        schedule: Schedule,
        undo: UndoLog,
        baselines: Baselines,
        door: Door,
        between_trials: Callable[[], None],
    ) -> None:
        self._preparer = preparer
        self._schedule = schedule
        self._undo = undo
        self._baselines = baselines
        self._door = door
        self._between_trials = between_trials
        self._job = preparer.job
        self._bench = preparer.bench
        self._outputs = preparer.outputs
        self._interruption = preparer.interruption
        self._cases = {case["case"]: case for case in self._job["plan"]["cases"]}
        self._requests: dict[str, TrialRequest] = {}
        self._obstacles: dict[str, _Obstacle] = {}
        self._failures_in_a_row: Counter[str] = Counter()
        self._failed_warm_ups: dict[str, str] = {}

    def run(self) -> None:
        cases = [c for c in self._schedule.cases if self._schedule.next_repetition(c) is not None]
        # Before any workload has run, since a host is slow to come to rest after one.
        for case in cases:
            self._measure_idle(case)
        # All slow preparation comes next, so that no round is split by an installation.
        for case in cases:
            self._make_ready(case)
        for case, repetition in self._schedule.trials():
            self._run_trial(case, repetition)

    def _measure_idle(self, case: PlannedCase) -> None:
        if not any(case["tuning"].values()) or requirements.unmet(case["requires"], self._bench):
            return
        # If the tuning cannot be set, the case's trials will say so.
        with self._contained(case, "measure idle power", lambda _: None):
            env = {**environment_of(self._preparer.workspace.user), **case["processes"][0]["env"]}
            gpus = self._bench.select_gpus(case["gpus"], case["gpu_ids"], env)
            if self._baselines.lacks(case["tuning"], gpus):
                tuning = ", ".join(f"{k}={v}" for k, v in case["tuning"].items() if v)
                self._preparer.announce(f"measuring idle power with {tuning}")
                with self._tuned(case, gpus):
                    self._baselines.measure(case["tuning"], gpus)

    @contextmanager
    def _tuned(self, case: PlannedCase, gpus: Sequence[str] | None) -> Iterator[dict[str, Any]]:
        try:
            with self._undo.tuned(case["tuning"], gpus) as tuning:
                yield tuning
        finally:
            if any(case["tuning"].values()):
                self._bench.reopen_gpus()

    def _contained(
        self, case: PlannedCase, doing: str, fail: Callable[[str], None] | None = None
    ) -> AbstractContextManager[None]:
        """Without `fail`, a fault fails all of the case's remaining trials."""
        secrets = self._job["secrets"].values()
        return contained(doing, secrets, fail or (lambda why: self._block(case, "failed", why)))

    def _make_ready(self, case: PlannedCase) -> None:
        name = case["case"]
        if name in self._requests or name in self._obstacles:
            return
        if lack := requirements.unmet(case["requires"], self._bench):
            skip = lack.may_skip and not self._job["no_skip"]
            self._block(case, "skipped" if skip else "failed", lack.reason)
            return
        for workload, needed in case["needs"].items():
            if obstacle := self._obtain_output(self._cases[needed]):
                reason = f"needs the output of {workload}: {obstacle.reason}"
                self._block(case, obstacle.status, reason)
                return
        with self._contained(case, "prepare the workload"):
            self._requests[name] = self._preparer.prepare(case, self._outputs.needed_by(case))
        if name in self._requests and case["selected"]:
            self._warm_up(case)

    def _warm_up(self, case: PlannedCase) -> None:
        for _ in range(case["warmup"]):
            measurement = self._measure(case).measurement
            self._interruption.check()
            # One that ran to its end has done its job, even if it was cold enough to miss a `min`.
            ran_through = measurement["status"] == "failed" and measurement["exit_code"] == 0
            if measurement["status"] != "ok" and not ran_through:
                self._failed_warm_ups[case["case"]] = measurement["error"] or "it was stopped"
                return

    def _block(self, case: PlannedCase, status: TrialStatus, reason: str) -> None:
        self._obstacles[case["case"]] = _Obstacle(status, reason)
        self._schedule.end(case)

    def _obtain_output(self, case: PlannedCase) -> _Obstacle | None:
        """Run a needed case ahead of its turn, as recorded trials while it has any left."""
        name = case["case"]
        while not self._outputs.has(case):
            self._make_ready(case)
            if name in self._obstacles:
                given_up = self._failures_in_a_row[name] > 0
                obstacle = self._obstacles[name]
                return _Obstacle("failed", obstacle.reason) if given_up else obstacle
            if repetition := self._schedule.next_repetition(case):
                self._run_trial(case, repetition)
                continue
            with self._contained(case, "make the workload's output"):
                request = self._preparer.with_fresh_folders(self._requests[name])
                self._preparer.run_before(case, request)
                self._preparer.run_step(request, "its run")
                self._outputs.keep(case, request.out)
        return None

    def _run_trial(self, case: PlannedCase, repetition: int) -> None:
        name, profiled = case["case"], repetition == PROFILE_REPETITION
        if obstacle := self._obstacles.get(name):
            self._interruption.check()
            self._preparer.journal.fresh_folder()
            outcome = _Outcome(unmeasured(obstacle.status, obstacle.reason))
        else:
            outcome = self._measure(case, profile=profiled)
            self._preparer.explain(case, outcome.measurement)
        measurement = outcome.measurement
        if measurement["status"] == "ok" and (cold := self._failed_warm_ups.pop(name, None)):
            detail = (
                f"The warm-up failed ({cold}), so this trial may have run cold. "
                "To see the warm-up's output, run again with `warmup: 0`."
            )
            _flag(measurement, "warmup_failed", detail)
        if measurement["status"] == "ok" and case["keep_output"] and outcome.out:
            with self._contained(case, "keep its output", lambda why: _fail(measurement, why)):
                self._keep_first_output(case, outcome.out)

        problems: list[str] = []
        with self._contained(case, "store the trial", problems.append):
            trial = self._commit(case, repetition, outcome)
        if problems:
            self._preparer.journal.fresh_folder()
            trial = self._commit(case, repetition, _Outcome(unmeasured("failed", problems[0])))
        self._schedule.record(summarise(trial))
        if trial["status"] == "cancelled":
            self._interruption.check()
        if not obstacle:
            self._count_failures(case, trial)

    def _commit(self, case: PlannedCase, repetition: int, outcome: _Outcome) -> Trial:
        attempt = self._schedule.attempt(case, repetition)
        trial = trial_record(
            outcome.measurement,
            id=trial_id(case["case"], repetition, attempt),
            case=case["case"],
            host=self._job["host"],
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
        if outcome.tuning:
            trial["tuning"] = outcome.tuning
        if outcome.idle:
            trial["idle"] = outcome.idle
        self._preparer.journal.commit(trial)
        return trial

    def _count_failures(self, case: PlannedCase, measurement: Measurement) -> None:
        name = case["case"]
        failed = measurement["status"] in ("failed", "timeout")
        self._failures_in_a_row[name] = self._failures_in_a_row[name] + 1 if failed else 0
        if self._failures_in_a_row[name] >= GIVE_UP_AFTER:
            self._block(case, "skipped", f"given up after {GIVE_UP_AFTER} failures in a row")

    def _measure(self, case: PlannedCase, *, profile: bool = False) -> _Outcome:
        self._between_trials()
        began = time.monotonic()
        problems: list[str] = []
        idle = unrest = None
        broke_off = False
        with self._contained(case, "run the trial", problems.append):
            request = self._preparer.with_fresh_folders(self._requests[case["case"]])
            self._preparer.run_before(case, request)
            with self._tuned(case, request.gpu_uuids) as tuning:
                still_warm = self._cool_down(case["cooldown"], request)
                limits, opened = self._bench.power_limits(), time.monotonic()
                broke_off = True
                measurement = self._bench.run(dataclasses.replace(request, profile=profile))
                broke_off = False
                _flag_changed_limits(measurement, limits, self._bench.power_limits())
                if measurement["energy_parts"]:
                    idle, unrest = self._baselines.of(
                        measurement, case["tuning"], request.gpu_uuids
                    )
        if broke_off:  # Its files may not have been searched for secrets.
            self._preparer.journal.fresh_folder()
        if problems:
            return _Outcome(unmeasured("failed", problems[0]))
        # A host that shuts down signals the workload and us at once, in either order.
        if measurement["status"] == "failed" and self._interruption.comes_within(
            _SHUTDOWN_GRACE_S if measurement["exit_code"] in _TERMINATED else 0
        ):
            measurement["status"], measurement["error"] = "cancelled", "the runner was stopped"
        if still_warm:
            _flag(measurement, "not_cooled", still_warm)
        if self._door.visited_since(opened):
            _flag(measurement, "controller_contact", "Ansible ran a module on the host meanwhile.")
        if unrest:
            detail = (
                f"The host was not at rest while idle power was measured ({unrest}), so energy net "
                "of idle may be too low. Run again when it is quiet."
            )
            _flag(measurement, "idle_disturbed", detail)
        self._schedule.took(case, time.monotonic() - began)
        return _Outcome(measurement, tuning, idle, request.out)

    def _keep_first_output(self, case: PlannedCase, out: Path) -> None:
        """Only the first, so that every trial that needs it reads the same."""
        if not self._outputs.has(case):
            self._outputs.keep(case, out)

    def _cool_down(self, cooldown: Cooldown, request: TrialRequest) -> str | None:
        """Wait; if the host is not known to be cool enough by then, say so."""
        with self._interruption.allowed():
            if cooldown["seconds"]:
                time.sleep(cooldown["seconds"])
        limit, deadline = cooldown["below_c"], time.monotonic() + cooldown["max_s"]
        while limit is not None:
            impossible: list[str] = []
            temperature = self._bench.temperature_c(request.gpu_uuids, impossible)
            if temperature is None or temperature <= limit:
                why = impossible or (["none is readable here"] if temperature is None else [])
                return f"The cool-down could not wait for a temperature: {why[0]}." if why else None
            if time.monotonic() >= deadline:
                return f"Started at {temperature:g} °C: it did not cool to {limit:g} °C in time."
            with self._interruption.allowed():
                time.sleep(_THERMOMETER_PERIOD_S)
        return None


def _fail(measurement: Measurement, reason: str) -> None:
    measurement["status"], measurement["error"] = "failed", reason


def _flag_changed_limits(
    measurement: Measurement, before: dict[str, float], after: dict[str, float]
) -> None:
    for uuid in (device["id"] for device in measurement["devices"]):
        if uuid in before and uuid in after and before[uuid] != after[uuid]:
            detail = (
                f"A GPU's power limit went from {before[uuid]:g} to {after[uuid]:g} W during the "
                "trial, so its figures are not those of one setting. Stop what else sets it."
            )
            _flag(measurement, "gpu_limit_changed", detail)
            return


def _flag(measurement: Measurement, flag: str, detail: str) -> None:
    measurement["flags"].append(flag)
    measurement["flag_details"][flag] = detail
