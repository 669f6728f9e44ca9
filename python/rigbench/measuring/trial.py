"""One run of a command, from setting it up to its finished measurement."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from rigbench.errors import RigbenchError
from rigbench.gpu.selection import VISIBLE_DEVICES
from rigbench.linux.pipes import Latch
from rigbench.logs import Transcript, TrialLogs, read_transcript
from rigbench.masking.redaction import Secrets, check_lengths, mask_record
from rigbench.measuring import line_hook
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.observation import Observation
from rigbench.measuring.outcome import CANCELLED, Outcome, outcome
from rigbench.measuring.output import Output
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.measuring.watchdog import Watchdog
from rigbench.model.records import Measurement
from rigbench.probe import EVENTS_VARIABLE
from rigbench.runtimes.process import Keeper, ProcessLauncher
from rigbench.runtimes.request import UNBUFFERED, Launcher, LaunchError, RunAs, TrialRequest, Usage
from rigbench.store import layout
from rigbench.store.trials import unmeasured

if TYPE_CHECKING:
    from rigbench.measuring.profiling import Profiler
    from rigbench.runtimes.artifacts import Artifacts


class Trials:
    """Runs one trial after another, and keeps what they share."""

    def __init__(self, hardware: Hardware, cancelled: Latch) -> None:
        self._hardware, self._cancelled = hardware, cancelled
        self._keeper: Keeper | None = None
        self._probe_folder: ProbeFolder | None = None

    def prepare(self) -> None:
        self._living_keeper()

    def close(self) -> None:
        if self._keeper:
            self._keeper.close()
        if self._probe_folder:
            self._probe_folder.close()

    def run(self, request: TrialRequest, *, measured: bool) -> Measurement:
        if self._cancelled.is_set:
            return unmeasured("cancelled", CANCELLED)
        return Execution(
            request,
            self._hardware,
            self._living_keeper,
            self._clean_probe_folder,
            self._cancelled,
            measured=measured,
        ).run()

    def _clean_probe_folder(self, user: RunAs | None) -> ProbeFolder:
        if self._probe_folder and not self._probe_folder.reuse(user):
            self._probe_folder.close()
            self._probe_folder = None
        self._probe_folder = self._probe_folder or ProbeFolder(user)
        return self._probe_folder

    def _living_keeper(self) -> Keeper:
        if self._keeper and not self._keeper.is_alive():
            self._keeper.close()
            self._keeper = None
        self._keeper = self._keeper or Keeper()
        return self._keeper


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
        self._selection = hardware.select(request.gpu_uuids, {**request.host_env, **request.env})
        self._observation: Observation | None = None
        self._profiler: Profiler | None = None
        self._artifacts: Artifacts | None = None
        self._secrets = Secrets([*request.secrets.values(), *request.other_secrets])

    def run(self) -> Measurement:
        since = time.time()
        with ExitStack() as stack:
            try:
                check_lengths(self._request.secrets)
                measurement = self._run(stack)
            except RigbenchError as error:
                measurement = unmeasured("failed", str(error))
            else:
                self._add_files(measurement, since)
        mask_record(measurement, self._secrets, self._request.metrics)
        return measurement

    def _run(self, stack: ExitStack) -> Measurement:
        request, secrets = self._request, self._secrets
        scratch = self._probe_folder(request.run_as)
        if request.profile and self._measured:
            from rigbench.measuring.profiling import Profiler

            self._profiler = stack.enter_context(Profiler(request.run_as))
        if request.artifacts and self._measured:
            from rigbench.runtimes.artifacts import Artifacts

            self._artifacts = Artifacts(request, secrets)
        output = Output(request.folder, secrets, show=request.show_output, user=request.run_as)
        try:
            launcher = self._launcher(scratch, output)
            try:
                output.start(getattr(launcher, "pipes", ()))
                exit_code, (status, error) = self._follow(launcher, scratch)
            finally:
                usage = launcher.close()
        finally:
            output.close()

        measurement = self._measurement(usage, output.transcript)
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
        from rigbench.runtimes.docker import ContainerLauncher

        env.pop(VISIBLE_DEVICES, None)  # The container holds only its own GPUs.
        return ContainerLauncher(
            request,
            env=env,
            gpu_uuids=[g.uuid for g in selection.gpus] if selection.ids is None else selection.ids,
            artifacts=self._artifacts,
            mounts=[scratch.shared, *folders],
        )

    def _environment(self) -> dict[str, str]:
        request = self._request
        env = {} if request.container else dict(request.host_env)
        if request.run_as and not request.container:
            user = request.run_as
            env.update(HOME=user.home, USER=user.name, LOGNAME=user.name)
        # Or what it printed would be lost at a timeout, and come out of order with stderr.
        env.setdefault(UNBUFFERED, line_hook.BY_LINES)
        env.update(request.env)
        env.update(request.secrets)
        if not request.container:
            env["RIGBENCH_OUT"] = os.path.abspath(request.out)
            if request.data:
                env["RIGBENCH_DATA"] = os.path.abspath(request.data)
            pinned = request.gpu_uuids is not None
            env.update(self._hardware.visibility(self._selection, env, pinned=pinned))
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

    def _measurement(self, usage: Usage, transcript: Transcript) -> Measurement:
        if not self._observation:
            return _flagged(unmeasured("ok", None), usage.flags)
        logs, flags = self._read_logs(transcript)
        measurement = self._observation.measurement(usage, logs.reported, in_process=False)
        for name, reason in logs.missing.items():
            if name not in measurement["metrics"] and name not in measurement["reported"]:
                measurement["missing"].setdefault(name, reason)
        apply_rules(measurement, self._request.metrics)
        return _flagged(measurement, flags)

    def _read_logs(self, transcript: Transcript) -> tuple[TrialLogs, dict[str, str]]:
        rules = self._request.metrics.items()
        patterns = {name: rule["pattern"] for name, rule in rules if rule["pattern"]}
        counted_from = {
            name: rule["reduction"]["skip"]
            for name, rule in rules
            if "reduction" in rule and rule["reduction"]["reduce"] != "last"
        }
        return read_transcript(transcript, self._request.parser, patterns, counted_from)

    def _add_files(self, measurement: Measurement, since: float) -> None:
        folder, missing = self._request.folder, measurement["missing"]
        if self._artifacts:
            self._artifacts.collect(since)
            if problems := self._artifacts.problems():
                missing["artifacts"] = problems
        if self._profiler:
            try:
                measurement["profile"] = self._profiler.finish(folder)
            except RigbenchError as error:
                missing["profile"] = str(error)
        if self._secrets:
            from rigbench.masking import secret_files

            secret_files.mask_tables(folder / layout.MONITORS, self._secrets)
            if "profile" in measurement and secret_files.is_in(
                folder / layout.PROFILE, self._secrets
            ):
                (folder / layout.PROFILE).unlink()
                missing[layout.PROFILE] = "it is withheld, since it holds a secret"


def _flagged(measurement: Measurement, flags: Mapping[str, str]) -> Measurement:
    measurement["flag_details"].update(flags)
    measurement["flags"] = sorted({*measurement["flags"], *flags})
    return measurement
