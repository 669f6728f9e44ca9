"""One trial, from setting it up to its finished measurement."""

from __future__ import annotations

import gc
import os
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rigbench.errors import RigbenchError
from rigbench.gpu.selection import resolve
from rigbench.linux.pipes import Latch
from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import read_transcript
from rigbench.masking.redaction import Secrets, check_lengths, mask_record
from rigbench.measuring import line_hook
from rigbench.measuring.declared import declare
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.observation import Observation
from rigbench.measuring.outcome import Outcome, ended_early, exited
from rigbench.measuring.output import Output
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.measuring.sampler import WindowSetup
from rigbench.measuring.watchdog import Watchdog
from rigbench.model.plan import ProcessSpec
from rigbench.model.reason import Reason, set_reason
from rigbench.model.records import Measurement
from rigbench.probe import EVENTS_VARIABLE
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import (
    UNBUFFERED,
    Launch,
    Launcher,
    LaunchError,
    Runtime,
    Usage,
    container_runtime,
)
from rigbench.store import layout
from rigbench.store.trials import unmeasured

if TYPE_CHECKING:
    from rigbench.measuring.profiling import Profiler
    from rigbench.runtimes.artifacts import Artifacts


@dataclass
class TrialRun:
    request: TrialRequest
    hardware: Hardware
    host_runtime: Runtime
    probe: ProbeFolder
    cancelled: Latch
    measured: bool

    def __post_init__(self) -> None:
        request, hardware, folder = self.request, self.hardware, self.request.folder
        env = {**request.host_env, **request.processes[0]["env"]}
        gpus = resolve(hardware.driver, request.gpu_uuids, env)
        self._setup = WindowSetup(hardware, gpus, request.interval_s, folder, request.monitors)
        self._observation: Observation | None = None
        self._profiler: Profiler | None = None
        self._artifacts: Artifacts | None = None
        self._secrets = Secrets([*request.secrets.values(), *request.other_secrets])

    def run(self) -> Measurement:
        since = time.time()
        with ExitStack() as stack:
            try:
                check_lengths(self.request.secrets)
                measurement = self._run(stack)
            except RigbenchError as error:
                measurement = unmeasured("failed", str(error))
            else:
                self._add_files(measurement, since)
        mask_record(measurement, self._secrets, self.request.metrics)
        return measurement

    def _run(self, stack: ExitStack) -> Measurement:
        request = self.request
        if request.profile and self.measured:
            from rigbench.measuring.profiling import Profiler

            self._profiler = stack.enter_context(closing(Profiler(request.run_as)))
        if request.artifacts and self.measured:
            from rigbench.runtimes.artifacts import Artifacts

            self._artifacts = Artifacts(request, self._secrets)
        if request.phases and self.measured:
            from rigbench.measuring.line_phases import LinePhases

            lines = LinePhases(request.phases)
            stack.callback(lines.matcher.close)
            self._setup = self._setup._replace(lines=lines)
        with ExitStack() as logs:
            launcher, transcript = self._launch_all(logs)
            try:
                exit_code, stopped = self._follow(launcher)
            finally:
                usage = launcher.close()

        early = usage.ended_early and ended_early(*usage.ended_early)
        status, error = stopped or early or exited(exit_code)
        measurement = self._measurement(usage, transcript)
        if self.measured and not error and (error := broken_limit(measurement, request.metrics)):
            status = "failed"
        measurement.update({"status": status, "exit_code": exit_code, "error": error})
        if launcher.image:
            measurement["image"] = launcher.image
        return measurement

    def _launch_all(self, logs: ExitStack) -> tuple[Launcher, Transcript]:
        """The launcher of all the processes, and the main one's output. Close `logs` last."""
        request = self.request
        members: dict[str, Launcher] = {}
        transcripts = []
        with ExitStack() as on_failure:
            for process in request.processes:
                folder = request.folder
                if members:
                    folder = folder / layout.PROCESSES / layout.folder_name(process["name"])
                    folder.mkdir(parents=True, exist_ok=True)
                output = Output(folder, self._secrets, request.show_output, request.run_as)
                logs.callback(output.close)
                if self._setup.lines and not members:
                    output.listener = self._setup.lines.matcher.put
                member = members[process["name"]] = self._launch(process, output)
                on_failure.callback(member.close)
                output.start(member.pipes)
                transcripts.append(output.transcript)
            if len(members) > 1:
                from rigbench.runtimes.group import ProcessGroup

                member = ProcessGroup(members)
            on_failure.pop_all()
        return member, transcripts[0]

    def _launch(self, process: ProcessSpec, output: Output) -> Launcher:
        request, selection, driver = self.request, self._setup.selection, self.hardware.driver
        if not process["command"]:
            raise LaunchError("the command is empty")
        runtime = container_runtime() if process["container"] else self.host_runtime
        # Or what it printed would be lost at a timeout, and come out of order with stderr.
        env = {UNBUFFERED: line_hook.BY_LINES, **runtime.inherited(request)}
        env = self.probe.environment({**env, **process["env"], **request.secrets})
        if not self.measured:
            env[EVENTS_VARIABLE] = os.devnull
        is_main = process is request.processes[0]
        if self._setup.lines and is_main:
            from rigbench.measuring.line_buffering import flushing

            process, env = flushing(process, env, request.start_folder)
        folders: list[Path] = []
        if self._profiler and is_main:
            env, folders = self._profiler.environment(env), [self._profiler.folder]
        # A user's own list is left alone where it can be, as some programs take only numbers.
        needs_ids = request.gpu_uuids is not None or driver.numbering_problem(env)
        if process["container"]:
            env.pop(driver.visibility_variable, None)  # It holds only its own GPUs.
        elif needs_ids and selection.ids is not None:
            env[driver.visibility_variable] = ",".join(selection.ids)
        launch = Launch(
            request,
            process,
            env,
            gpu_ids=[g.uuid for g in selection.gpus] if selection.ids is None else selection.ids,
            output=(output.stdout, output.stderr),
            shared=[self.probe.shared, *folders],
            artifacts=self._artifacts if is_main else None,
        )
        return runtime.launch(launch)

    def _follow(self, launcher: Launcher) -> tuple[int, Outcome | None]:
        """The window: nothing slow may come between `open` and `start`, or `wait` and `close`."""
        with ExitStack() as stack:
            if self.measured:
                self._observation = Observation(self._setup, launcher, self.probe.descriptor)
                stack.callback(self._observation.abandon)
                self._observation.sampler.disturbance.check_before_launch()
                self._observation.monitors.start()
            # A full collection stops every thread, for 0.2 s in a large program, and delays edges.
            young, middle, old = gc.get_threshold()
            gc.set_threshold(young, middle, 2**30)
            stack.callback(gc.set_threshold, young, middle, old)
            watchdog = Watchdog(launcher, self.request.timeout_s, self.cancelled)
            stack.callback(watchdog.close)
            opened = self._observation.open() if self._observation else time.monotonic()
            launcher.start()
            watchdog.started = opened
            exit_code = launcher.wait()
            closed = launcher.ended or 0.0
            if closed <= opened:
                closed = time.monotonic()
            if self._observation:
                self._observation.close(closed)
        return exit_code, watchdog.cause(closed)

    def _measurement(self, usage: Usage, transcript: Transcript) -> Measurement:
        if not self._observation:
            flags = dict(usage.flags)
            return {**unmeasured("ok", None), "flags": sorted(flags), "flag_details": flags}
        rules = self.request.metrics
        patterns = {name: rule["pattern"] for name, rule in rules.items() if rule["pattern"]}
        counted_from = {
            name: rule["reduction"]["skip"]
            for name, rule in rules.items()
            if "reduction" in rule and rule["reduction"]["reduce"] != "last"
        }
        logs, flags = read_transcript(transcript, self.request.parser, patterns, counted_from)
        usage = usage._replace(flags={**usage.flags, **flags})
        measurement = self._observation.measurement(usage, logs, in_process=False)
        declare(measurement, self.request.declared, self.request.work_phase)
        apply_rules(measurement, rules)
        return measurement

    def _add_files(self, measurement: Measurement, since: float) -> None:
        folder = self.request.folder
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
            profile = folder / layout.PROFILE
            if "profile" in measurement and secret_files.is_in(profile, self._secrets):
                profile.unlink()
                why = Reason("withheld", "it is withheld, since it holds a secret")
                set_reason(measurement, layout.PROFILE, why)
