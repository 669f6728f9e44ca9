"""Measures a prepared case once, under its tuning, and flags what may have spoilt the figures."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from rigbench.agent import requirements
from rigbench.agent.cases import Preparer
from rigbench.agent.channel import ControlServer
from rigbench.agent.faults import contained
from rigbench.agent.idle_power import Baselines
from rigbench.agent.servers import Servers
from rigbench.agent.steps import Activity, activity
from rigbench.agent.undo import UndoLog
from rigbench.agent.users import acting_as
from rigbench.errors import RigbenchError
from rigbench.gpu.tuning import LimitOutOfRange, wanted_settings
from rigbench.model.flags import add_flag
from rigbench.model.plan import Cooldown, PlannedCase
from rigbench.model.records import AppliedTuning, Measurement, TrialIdle, TrialStatus
from rigbench.nodes.variables import Place, with_place
from rigbench.runtimes.request import TrialRequest
from rigbench.store.trials import unmeasured

_COOLING_POLL_S = 1.0
_SHUTDOWN_GRACE_S = 1.0
_SLURM_GRACE_S = 0.05
_TERMINATED = (None, -signal.SIGTERM, 128 + signal.SIGTERM)


@dataclasses.dataclass
class TrialOutcome:
    measurement: Measurement
    tuning: AppliedTuning = dataclasses.field(default_factory=AppliedTuning)
    idle: TrialIdle | None = None
    out: Path | None = None  # The workload's $RIGBENCH_OUT; None if it did not run.
    nodes: dict[str, TrialOutcome] = dataclasses.field(default_factory=dict)  # A job's, by rank.

    def flag(self, name: str, detail: str) -> None:
        add_flag(self.measurement, name, detail)

    def fail(self, reason: str, status: TrialStatus = "failed") -> None:
        self.measurement["status"], self.measurement["error"] = status, reason


@dataclasses.dataclass
class Measurer:
    preparer: Preparer
    undo: UndoLog
    baselines: Baselines
    server: ControlServer
    servers: Servers

    def __post_init__(self) -> None:
        self._bench, self._interruption = self.preparer.bench, self.preparer.interruption
        self._steps = self.preparer.journal.steps

    def unmet_for(self, case: PlannedCase) -> tuple[TrialStatus, str] | None:
        """If the case cannot run here: the status that its trials get, and why."""
        if lack := requirements.unmet_for(case, self._bench):
            return lack
        if limit := case["tuning"]["gpu_power_limit"]:
            try:
                wanted_settings(self.preparer.select_gpus(case), limit)
            except LimitOutOfRange as error:
                # A sweep may overshoot a card. Alone, a limit that is too high is a mistake.
                if error.is_below or _is_swept(case, self.preparer.job["plan"]["cases"]):
                    return "skipped", str(error)
            except RigbenchError:
                pass  # Its trials fail, and say why.
        return None

    def measure_idle(self, case: PlannedCase) -> None:
        """Under the case's tuning, if it has any."""
        if not any(case["tuning"].values()) or self.unmet_for(case):
            return
        # If the tuning cannot be set, the case's trials will say so.
        with contained("measure idle power", self.preparer.job, lambda _: None):
            gpus = self.preparer.select_gpus(case)
            if self.baselines.lacks(case["tuning"], gpus):
                tuning = ", ".join(f"{k}={v}" for k, v in case["tuning"].items() if v)
                self._steps.begin({"kind": "idle"})
                self.preparer.announce(f"measuring idle power with {tuning}")
                with self._tuned(case, gpus):
                    self.baselines.measure(case["tuning"], gpus)

    def with_place(
        self, case: PlannedCase, request: TrialRequest, place: Place | None = None
    ) -> TrialRequest:
        """With the variables of a job's node, which `nodes: 1` has too."""
        if "nodes" not in case:
            return request
        workspace = self.preparer.workspace
        folder = workspace.empty("nodes")
        with acting_as(workspace.user):
            return with_place(request, place or Place.alone(), folder)

    def measure(
        self,
        case: PlannedCase,
        prepared: TrialRequest,
        doing: Activity,
        *,
        place: Place | None = None,
        run: Callable[[TrialRequest], Measurement] | None = None,
    ) -> TrialOutcome:
        """A node of a job gives its `place`, and how to `run` its part."""
        problems: list[str] = []
        idle = unrest = warm = None
        run = run or self._bench.run
        broke_off, will_run = False, not self.servers.has_failed()
        gpus, profile = prepared.gpu_uuids, doing["kind"] == "profile"
        with contained("run the trial", self.preparer.job, problems.append):
            request = self.with_place(case, self.preparer.with_fresh_folders(prepared), place)
            if case["before"] and will_run:
                self._steps.begin(activity("before", case))
                self.preparer.run_before(case, self.servers.with_variables(request))
            with self._tuned(case, gpus) as tuning:
                cooldown = case["cooldown"]
                if will_run and (cooldown["seconds"] or cooldown["below_c"] is not None):
                    self._steps.begin(activity("cool-down", case))
                    warm = self._cool_down(cooldown, gpus)
                self._interruption.check()
                self._steps.begin(doing)
                limits, opened = self._bench.power_limits(), time.monotonic()
                broke_off = True
                if "server" in case:
                    measurement = self.servers.run(case, request)
                else:
                    measurement = run(dataclasses.replace(request, profile=profile))
                broke_off = False
                limits_after = self._bench.power_limits()
                if measurement["energy_parts"]:
                    idle, unrest = self.baselines.of(measurement, case["tuning"], gpus)
        if broke_off:  # Its files may not have been searched for secrets.
            self.preparer.journal.fresh_folder()
        if problems:
            return TrialOutcome(unmeasured("failed", problems[0]))

        outcome = TrialOutcome(measurement, tuning, idle, request.out)
        # A host that shuts down signals the workload and us at once, in either order.
        if measurement["status"] == "failed" and self._interruption.comes_within(
            _SHUTDOWN_GRACE_S if will_run and measurement["exit_code"] in _TERMINATED else 0
        ):
            outcome.fail("the agent was stopped", "cancelled")
        # Slurm's signal reaches the workload too, which may save its state and exit with 0.
        if "node" in self.preparer.job and self._interruption.comes_within(_SLURM_GRACE_S):
            outcome.fail("Slurm stopped the job", "cancelled")
        _flag_changed_limits(outcome, limits, limits_after)
        if warm:
            outcome.flag("not_cooled", warm)
        if self._steps.watched_since(opened):
            outcome.flag(
                "controller_contact",
                "`logs`, `status` or --show-output ran a module on the host meanwhile.",
            )
        elif self.server.contacted_since(opened):
            outcome.flag("controller_contact", "Ansible ran a module on the host meanwhile.")
        if unrest:
            outcome.flag(
                "idle_disturbed",
                f"The host was not at rest while idle power was measured ({unrest}), so energy net "
                "of idle may be too low. Run again when it is quiet.",
            )
        return outcome

    def _cool_down(self, cooldown: Cooldown, gpus: Sequence[str] | None) -> str | None:
        """Returns a warning if the host is not known to be cool enough in the end."""
        self._interruption.sleep(cooldown["seconds"])
        limit, deadline = cooldown["below_c"], time.monotonic() + cooldown["max_s"]
        while limit is not None:
            impossible: list[str] = []
            temperature = self._bench.temperature_c(gpus, impossible)
            if temperature is None or temperature <= limit:
                why = impossible or (["none is readable here"] if temperature is None else [])
                return f"The cool-down could not wait for a temperature: {why[0]}." if why else None
            if time.monotonic() >= deadline:
                return f"Started at {temperature:g} °C: it did not cool to {limit:g} °C in time."
            self._interruption.sleep(_COOLING_POLL_S)
        return None

    @contextlib.contextmanager
    def _tuned(self, case: PlannedCase, gpus: Sequence[str] | None) -> Iterator[AppliedTuning]:
        try:
            with self.undo.tuned(case["tuning"], gpus) as tuning:
                yield tuning
        finally:
            if any(case["tuning"].values()):
                self._bench.reopen_gpus()


def _is_swept(case: PlannedCase, cases: Sequence[PlannedCase]) -> bool:
    own = (one for one in cases if one["workload"] == case["workload"])
    return len({one["tuning"]["gpu_power_limit"] for one in own}) > 1


def _flag_changed_limits(
    outcome: TrialOutcome, before: dict[str, float], after: dict[str, float]
) -> None:
    for uuid in (device["id"] for device in outcome.measurement["devices"]):
        if uuid in before and uuid in after and before[uuid] != after[uuid]:
            outcome.flag(
                "gpu_limit_changed",
                f"A GPU's power limit went from {before[uuid]:g} to {after[uuid]:g} W during the "
                "trial, so its figures are not those of one setting. Stop what else sets it.",
            )
            return
