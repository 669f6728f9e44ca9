"""Measures a prepared case once, under its tuning, and flags what may have spoilt the figures."""

from __future__ import annotations

import contextlib
import dataclasses
import signal
import time
from collections.abc import Iterator, Sequence

from rigbench.agent import requirements
from rigbench.agent.cases import Preparer
from rigbench.agent.channel import ControlServer
from rigbench.agent.cooldown import cool_down
from rigbench.agent.faults import contained
from rigbench.agent.idle_power import Baselines
from rigbench.agent.outcome import TrialOutcome
from rigbench.agent.undo import UndoLog
from rigbench.agent.users import environment_of
from rigbench.model.plan import PlannedCase
from rigbench.model.records import AppliedTuning
from rigbench.runtimes.request import TrialRequest

_SHUTDOWN_GRACE_S = 1.0
_TERMINATED = (None, -signal.SIGTERM, 128 + signal.SIGTERM)


class Measurer:
    def __init__(
        self, preparer: Preparer, undo: UndoLog, baselines: Baselines, server: ControlServer
    ) -> None:
        self._preparer = preparer
        self._undo = undo
        self._baselines = baselines
        self._server = server
        self._bench = preparer.bench
        self._secrets = preparer.job["secrets"].values()

    def measure_idle(self, case: PlannedCase) -> None:
        """Under the case's tuning, if it has any."""
        if not any(case["tuning"].values()) or requirements.unmet(case["requires"], self._bench):
            return
        # If the tuning cannot be set, the case's trials will say so.
        with contained("measure idle power", self._secrets, lambda _: None):
            env = {**environment_of(self._preparer.workspace.user), **case["processes"][0]["env"]}
            gpus = self._bench.select_gpus(case["gpus"], case["gpu_ids"], env)
            if self._baselines.lacks(case["tuning"], gpus):
                tuning = ", ".join(f"{k}={v}" for k, v in case["tuning"].items() if v)
                self._preparer.announce(f"measuring idle power with {tuning}")
                with self._tuned(case, gpus):
                    self._baselines.measure(case["tuning"], gpus)

    def measure(self, case: PlannedCase, prepared: TrialRequest, *, profile: bool) -> TrialOutcome:
        problems: list[str] = []
        idle = unrest = None
        broke_off = False
        interruption = self._preparer.interruption
        with contained("run the trial", self._secrets, problems.append):
            request = self._preparer.with_fresh_folders(prepared)
            self._preparer.run_before(case, request)
            with self._tuned(case, prepared.gpu_uuids) as tuning:
                warm = cool_down(case["cooldown"], prepared.gpu_uuids, self._bench, interruption)
                limits, opened = self._bench.power_limits(), time.monotonic()
                broke_off = True
                measurement = self._bench.run(dataclasses.replace(request, profile=profile))
                broke_off = False
                limits_after = self._bench.power_limits()
                if measurement["energy_parts"]:
                    idle, unrest = self._baselines.of(
                        measurement, case["tuning"], prepared.gpu_uuids
                    )
        if broke_off:  # Its files may not have been searched for secrets.
            self._preparer.journal.fresh_folder()
        if problems:
            return TrialOutcome.not_run("failed", problems[0])

        outcome = TrialOutcome(measurement, tuning, idle, request.out)
        # A host that shuts down signals the workload and us at once, in either order.
        if measurement["status"] == "failed" and interruption.comes_within(
            _SHUTDOWN_GRACE_S if measurement["exit_code"] in _TERMINATED else 0
        ):
            outcome.fail("the agent was stopped", "cancelled")
        _flag_changed_limits(outcome, limits, limits_after)
        if warm:
            outcome.flag("not_cooled", warm)
        if self._server.contacted_since(opened):
            outcome.flag("controller_contact", "Ansible ran a module on the host meanwhile.")
        if unrest:
            outcome.flag(
                "idle_disturbed",
                f"The host was not at rest while idle power was measured ({unrest}), so energy net "
                "of idle may be too low. Run again when it is quiet.",
            )
        return outcome

    @contextlib.contextmanager
    def _tuned(self, case: PlannedCase, gpus: Sequence[str] | None) -> Iterator[AppliedTuning]:
        try:
            with self._undo.tuned(case["tuning"], gpus) as tuning:
                yield tuning
        finally:
            if any(case["tuning"].values()):
                self._bench.reopen_gpus()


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
