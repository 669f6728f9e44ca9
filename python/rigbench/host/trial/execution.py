"""One run of a command, from setting it up to its finished measurement."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, cast

from rigbench.errors import RigbenchError
from rigbench.host.request import Launcher, LaunchError, RunAs, TrialRequest, Usage
from rigbench.host.trial.hardware import Hardware
from rigbench.host.trial.observation import Observation
from rigbench.host.trial.outcome import Outcome, outcome
from rigbench.host.trial.output import Output
from rigbench.host.trial.pipes import Latch
from rigbench.host.trial.probe_folder import ProbeFolder
from rigbench.host.trial.process import Keeper, ProcessLauncher
from rigbench.host.trial.redaction import Secrets
from rigbench.host.trial.reported import broken_limit
from rigbench.host.trial.watchdog import Watchdog
from rigbench.probe import EVENTS_VARIABLE
from rigbench.results import layout
from rigbench.results.records import Measurement, Reported
from rigbench.results.trials import unmeasured
from rigbench.sensors.gpu_selection import VISIBLE_DEVICES, numbering_is_unclear, resolve

if TYPE_CHECKING:
    from rigbench.host.profiling import Profiler


class Execution:
    def __init__(
        self,
        request: TrialRequest,
        hardware: Hardware,
        keeper: Callable[[], Keeper],
        probe_folder: Callable[[RunAs | None], ProbeFolder],
        cancelled: Latch,
        *,
        measured: bool,
    ) -> None:
        self._request, self._hardware = request, hardware
        self._keeper, self._cancelled, self._measured = keeper, cancelled, measured
        self._probe_folder = probe_folder
        self._selection = resolve(
            hardware.nvml, request.gpu_uuids, {**request.host_env, **request.env}
        )
        self._observation: Observation | None = None
        self._profiler: Profiler | None = None

    def run(self) -> Measurement:
        request, secrets = self._request, Secrets({})
        since = time.time()
        with ExitStack() as stack:
            try:
                secrets = Secrets(request.secrets)
                measurement = self._run(stack, secrets)
            except RigbenchError as error:
                measurement = unmeasured("failed", str(error))
            else:
                self._add_files(measurement, since)
        for name in (layout.ARTIFACTS, layout.MONITORS):
            secrets.mask_files(request.folder / name)
        return _masked(measurement, secrets)

    def _run(self, stack: ExitStack, secrets: Secrets) -> Measurement:
        request = self._request
        scratch = self._probe_folder(request.run_as)
        if request.profile and self._measured:
            from rigbench.host.profiling import Profiler

            self._profiler = stack.enter_context(Profiler())
        output = Output(request.folder, secrets, show=request.show_output, user=request.run_as)
        try:
            launcher = self._launcher(scratch, output)
            try:
                exit_code, (status, error) = self._follow(launcher, scratch)
            finally:
                usage = launcher.close()
        finally:
            output.close()

        measurement = self._measurement(usage)
        if (
            status == "ok"
            and self._measured
            and (error := broken_limit(measurement, request.metrics))
        ):
            status = "failed"
        measurement["status"], measurement["error"] = status, error
        measurement["exit_code"] = exit_code
        if image := getattr(launcher, "image", None):
            measurement["image"] = image
        return measurement

    def _launcher(self, scratch: ProbeFolder, output: Output) -> Launcher:
        request, selection = self._request, self._selection
        if not request.command:
            raise LaunchError("the command is empty")
        env = scratch.environment(self._environment())
        if not self._measured:
            env[EVENTS_VARIABLE] = os.devnull
        folders: list[Path] = []
        if self._profiler:
            env, folders = self._profiler.environment(env), [self._profiler.folder]
        if request.container is None:
            return ProcessLauncher(
                self._keeper(),
                request,
                env=env,
                stdout=output.stdout,
                stderr=output.stderr,
                scratch=[scratch.root, *folders],
            )
        from rigbench.host.container import ContainerLauncher

        env.pop(VISIBLE_DEVICES, None)  # The container holds only its own GPUs.
        return ContainerLauncher(
            request,
            env=env,
            gpu_uuids=[g.uuid for g in selection.gpus] if selection.ids is None else selection.ids,
            stdout=output.stdout,
            stderr=output.stderr,
            mounts=[scratch.shared, *folders],
        )

    def _environment(self) -> dict[str, str]:
        request = self._request
        env = {} if request.container else dict(request.host_env)
        if request.run_as and not request.container:
            user = request.run_as
            env.update(HOME=user.home, USER=user.name, LOGNAME=user.name)
        if request.show_output:
            env.setdefault("PYTHONUNBUFFERED", "1")
        env.update(request.env)
        env.update(request.secrets)
        if not request.container:
            env["RIGBENCH_OUT"] = os.path.abspath(request.out)
            if request.data:
                env["RIGBENCH_DATA"] = os.path.abspath(request.data)
            # A user's own list is left alone where it can be, as some programs take only numbers.
            pinned = request.gpu_uuids is not None or numbering_is_unclear(self._hardware.nvml, env)
            if pinned and self._selection.ids is not None:
                env[VISIBLE_DEVICES] = ",".join(self._selection.ids)
        return env

    def _follow(self, launcher: Launcher, scratch: ProbeFolder) -> tuple[int, Outcome]:
        """The window: nothing slow may come between `open` and `start`, or `wait` and `close`."""
        request = self._request
        with ExitStack() as stack:
            if self._measured:
                self._observation = Observation(
                    self._hardware,
                    self._selection,
                    launcher,
                    events=scratch.descriptor,
                    interval_s=request.interval_s,
                    folder=request.folder,
                    monitors=request.monitors,
                )
                stack.callback(self._observation.abandon)
                self._observation.sampler.disturbance.check_before_launch()
                self._observation.start_monitors()
            watchdog = Watchdog(launcher, request.timeout_s, self._cancelled)
            stack.callback(watchdog.close)
            opened = self._observation.open() if self._observation else time.monotonic()
            launcher.start()
            watchdog.started(opened)
            exit_code = launcher.wait()
            closed = getattr(launcher, "ended", None) or 0.0
            if closed <= opened:
                closed = time.monotonic()
            if self._observation:
                self._observation.close(closed)
        return exit_code, outcome(request, exit_code, watchdog.verdict(closed))

    def _measurement(self, usage: Usage) -> Measurement:
        if not self._observation:
            return unmeasured("ok", None)
        logged, unlogged = self._read_logs()
        measurement = self._observation.measurement(usage, logged, in_process=False)
        for name, reason in unlogged.items():
            if name not in measurement["metrics"] and name not in measurement["reported"]:
                measurement["missing"].setdefault(name, reason)
        for name in self._request.metrics:
            if name not in measurement["metrics"] and name not in measurement["reported"]:
                measurement["missing"].setdefault(name, "the workload did not report it")
        return measurement

    def _read_logs(self) -> tuple[Reported, dict[str, str]]:
        request = self._request
        paths = [request.folder / layout.STDOUT, request.folder / layout.STDERR]
        rules = {name: rule["pattern"] for name, rule in request.metrics.items() if rule["pattern"]}
        is_silent = not any(path.stat().st_size for path in paths)
        if not rules and (request.parser == "none" or (request.parser == "auto" and is_silent)):
            return {}, {}
        from rigbench.logs import read_trial

        logs = read_trial(paths, request.parser, rules)
        return logs.reported, logs.missing

    def _add_files(self, measurement: Measurement, since: float) -> None:
        request = self._request
        if request.artifacts and self._measured:
            from rigbench.host import artifacts

            measurement["missing"].update(artifacts.collect(request, since=since))
        if self._profiler:
            try:
                measurement["profile"] = self._profiler.finish(request.folder)
            except RigbenchError as error:
                measurement["missing"]["profile"] = str(error)


def _masked(measurement: Measurement, secrets: Secrets) -> Measurement:
    """Only where the workload speaks: a secret such as `failed` must not alter a status."""
    record = cast("dict[str, object]", measurement)
    for key in ("error", "missing", "reported", "phases", "flag_details", "profile"):
        if key in record:
            record[key] = secrets.mask_values(record[key], and_keys=key == "reported")
    return measurement
