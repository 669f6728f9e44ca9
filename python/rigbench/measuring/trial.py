"""One trial, from setting it up to its finished measurement."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING

from rigbench.errors import RigbenchError
from rigbench.linux.pipes import Latch
from rigbench.logs import Transcript, TrialLogs, read_transcript
from rigbench.masking.redaction import Secrets, check_lengths, mask_record
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.launching import Launching
from rigbench.measuring.observation import Observation
from rigbench.measuring.outcome import CANCELLED, Outcome, ended_early, outcome
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.measuring.watchdog import Watchdog
from rigbench.model.plan import MAIN, ProcessSpec
from rigbench.model.reason import Reason, set_reason
from rigbench.model.records import Measurement
from rigbench.runtimes.group import ProcessGroup
from rigbench.runtimes.process import ProcessRuntime
from rigbench.runtimes.request import RunAs, TrialRequest
from rigbench.runtimes.runtime import (
    Launcher,
    Runtime,
    Usage,
    container_runtime,
)
from rigbench.store import layout
from rigbench.store.trials import unmeasured

if TYPE_CHECKING:
    from rigbench.measuring.profiling import Profiler
    from rigbench.runtimes.artifacts import Artifacts


class TrialRunner:
    """Runs one trial after another, and keeps what they share."""

    def __init__(self, hardware: Hardware, cancelled: Latch) -> None:
        self.hardware, self.cancelled = hardware, cancelled
        self._host = ProcessRuntime()
        self._probe_folder: ProbeFolder | None = None

    def prepare(self) -> None:
        self._host.subreaper(MAIN)

    def run(self, request: TrialRequest, *, measured: bool) -> Measurement:
        if self.cancelled.is_set:
            return unmeasured("cancelled", CANCELLED)
        return _Trial(self, request, measured=measured).run()

    def close(self) -> None:
        self._host.close()
        if self._probe_folder:
            self._probe_folder.close()

    def runtime_of(self, process: ProcessSpec) -> Runtime:
        return container_runtime() if process["container"] else self._host

    def probe_folder(self, user: RunAs | None) -> ProbeFolder:
        if self._probe_folder and not self._probe_folder.reuse(user):
            self._probe_folder.close()
            self._probe_folder = None
        self._probe_folder = self._probe_folder or ProbeFolder(user)
        return self._probe_folder


class _Trial:
    def __init__(self, runner: TrialRunner, request: TrialRequest, *, measured: bool) -> None:
        self._runner, self._request, self._measured = runner, request, measured
        env = {**request.host_env, **request.processes[0]["env"]}
        self._selection = runner.hardware.select(request.gpu_uuids, env)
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
        probe = self._runner.probe_folder(request.run_as)
        if request.profile and self._measured:
            from rigbench.measuring.profiling import Profiler

            self._profiler = stack.enter_context(Profiler(request.run_as))
        if request.artifacts and self._measured:
            from rigbench.runtimes.artifacts import Artifacts

            self._artifacts = Artifacts(request, secrets)
        launching = Launching(
            request,
            self._runner.runtime_of,
            self._runner.hardware,
            self._selection,
            secrets,
            probe,
            self._profiler,
            self._artifacts,
            self._measured,
        )
        with ExitStack() as logs:
            launcher, transcript = launching.launch(logs)
            try:
                exit_code, (status, error) = self._follow(launcher, probe)
            finally:
                usage = launcher.close()

        measurement = self._measurement(usage, transcript)
        if (
            status == "ok"
            and self._measured
            and (error := broken_limit(measurement, request.metrics))
        ):
            status = "failed"
        measurement["status"], measurement["error"] = status, error
        measurement["exit_code"] = exit_code
        if launcher.image:
            measurement["image"] = launcher.image
        return measurement

    def _follow(self, launcher: Launcher, probe: ProbeFolder) -> tuple[int, Outcome]:
        """The window: nothing slow may come between `open` and `start`, or `wait` and `close`."""
        request = self._request
        with ExitStack() as stack:
            if self._measured:
                self._observation = Observation(
                    self._runner.hardware,
                    self._selection,
                    launcher,
                    events=probe.descriptor,
                    interval_s=request.interval_s,
                    folder=request.folder,
                    monitors=request.monitors,
                )
                stack.callback(self._observation.abandon)
                self._observation.sampler.disturbance.check_before_launch()
                self._observation.start_monitors()
            watchdog = Watchdog(launcher, request.timeout_s, self._runner.cancelled)
            stack.callback(watchdog.close)
            opened = self._observation.open() if self._observation else time.monotonic()
            launcher.start()
            watchdog.started(opened)
            exit_code = launcher.wait()
            closed = launcher.ended or 0.0
            if closed <= opened:
                closed = time.monotonic()
            if self._observation:
                self._observation.close(closed)
        stopped = watchdog.cause(closed)
        if isinstance(launcher, ProcessGroup) and launcher.ended_early and not stopped:
            return exit_code, ended_early(*launcher.ended_early)
        return exit_code, outcome(request, exit_code, stopped)

    def _measurement(self, usage: Usage, transcript: Transcript) -> Measurement:
        if not self._observation:
            return _flagged(unmeasured("ok", None), usage.flags)
        logs, flags = self._read_logs(transcript)
        measurement = self._observation.measurement(usage, logs.reported, in_process=False)
        for name, reason in logs.reasons.items():
            if not any(name in measurement[part] for part in ("metrics", "reported", "missing")):
                set_reason(measurement, name, reason)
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
        folder = self._request.folder
        if self._artifacts:
            self._artifacts.collect(since)
            if problems := self._artifacts.problems():
                set_reason(measurement, "artifacts", Reason("unreadable", problems))
        if self._profiler:
            try:
                measurement["profile"] = self._profiler.finish(folder)
            except RigbenchError as error:
                set_reason(measurement, "profile", Reason("unreadable", str(error)))
        if self._secrets:
            from rigbench.masking import secret_files

            secret_files.mask_tables(folder / layout.MONITORS, self._secrets)
            if "profile" in measurement and secret_files.is_in(
                folder / layout.PROFILE, self._secrets
            ):
                (folder / layout.PROFILE).unlink()
                why = Reason("withheld", "it is withheld, since it holds a secret")
                set_reason(measurement, layout.PROFILE, why)


def _flagged(measurement: Measurement, flags: Mapping[str, str]) -> Measurement:
    measurement["flag_details"].update(flags)
    measurement["flags"] = sorted({*measurement["flags"], *flags})
    return measurement
