"""One trial, from setting it up to its finished measurement."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from rigbench.errors import RigbenchError
from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import TrialLogs, read_transcript
from rigbench.masking.redaction import check_lengths, mask_record
from rigbench.measuring.declared import declare
from rigbench.measuring.launching import Launches
from rigbench.measuring.observation import Observation
from rigbench.measuring.output import Output
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.measuring.sampler import WindowSetup
from rigbench.measuring.watchdog import Watchdog
from rigbench.model.outcome import CANCELLED, Outcome, exited
from rigbench.model.reason import Reason, set_reason
from rigbench.model.records import Measurement
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launcher, Usage
from rigbench.store import layout
from rigbench.store.trials import unmeasured

if TYPE_CHECKING:
    from rigbench.measuring.bench import Bench
    from rigbench.measuring.profiling import Profiler
    from rigbench.runtimes.artifacts import Artifacts


class TrialRun:
    _began_earlier = False  # Whether the workload runs before the window opens, as a server does.

    def __init__(self, request: TrialRequest, bench: Bench, *, measured: bool) -> None:
        self.request, self._bench, self._measured = request, bench, measured
        probe = bench.probe_folder(request.run_as)
        self._launches = Launches(request, bench, bench.host_runtime, probe)
        self._secrets, gpus = self._launches.secrets, self._launches.selection
        self._setup = WindowSetup(bench, gpus, request.interval_s, request.folder, request.monitors)
        self._observation: Observation | None = None
        self._profiler: Profiler | None = None
        self._artifacts: Artifacts | None = None
        if request.artifacts and measured:
            from rigbench.runtimes.artifacts import Artifacts

            self._artifacts = Artifacts(request, self._secrets)

    def run(self) -> Measurement:
        if self._bench.cancelled.is_set:
            return unmeasured("cancelled", CANCELLED)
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
        if request.profile and self._measured:
            from rigbench.measuring.profiling import Profiler

            self._profiler = stack.enter_context(closing(Profiler(request.run_as)))
        if request.phases and self._measured:
            from rigbench.measuring.line_phases import LinePhases

            lines = LinePhases(request.phases)
            stack.callback(lines.matcher.close)
            self._setup = self._setup._replace(lines=lines)
        with closing(self._launches.output()) as output:
            if self._setup.lines:
                output.listener = self._setup.lines.matcher.put
            launcher = self._launch(output)
            try:
                output.start(launcher.pipes)
                exit_code, stopped = self._follow(launcher)
            finally:
                usage = launcher.close()

        status, error = stopped or exited(exit_code)
        measurement = self._measurement(usage, output.transcript)
        if self._measured and not error and (error := broken_limit(measurement, request.metrics)):
            status = "failed"
        measurement.update({"status": status, "exit_code": exit_code, "error": error})
        if launcher.image:
            measurement["image"] = launcher.image
        return measurement

    def _launch(self, output: Output) -> Launcher:
        request = self.request
        launch = self._launches.prepare(request.processes[-1], output, with_events=self._measured)
        process, env, shared = launch.process, dict(launch.env), list(launch.shared)
        if self._setup.lines:
            from rigbench.measuring.line_buffering import flushing

            process, env = flushing(process, env, request.start_folder)
        if self._profiler:
            env, shared = self._profiler.environment(env), [*shared, self._profiler.folder]
        return self._launches.launch(
            launch._replace(process=process, env=env, shared=shared, artifacts=self._artifacts)
        )

    def _follow(self, launcher: Launcher) -> tuple[int, Outcome | None]:
        """The window: nothing slow may come between `open` and `start`, or `wait` and `close`."""
        with ExitStack() as stack:
            observation = stack.enter_context(self._observing(launcher)) if self._measured else None
            watchdog = Watchdog(launcher, self.request.timeout_s, self._bench.cancelled)
            stack.callback(watchdog.close)
            opened = observation.open() if observation else time.monotonic()
            launcher.start()
            watchdog.started = opened
            exit_code = launcher.wait()
            closed = launcher.ended or 0.0
            if closed <= opened:
                closed = time.monotonic()
            if observation:
                observation.close(closed)
        return exit_code, watchdog.cause(closed)

    @contextmanager
    def _observing(self, launcher: Launcher) -> Iterator[Observation]:
        observation = Observation(self._setup, launcher, self._launches.probe.descriptor)
        self._observation = observation
        young, middle, old = gc.get_threshold()
        try:
            if not self._began_earlier:
                observation.sampler.disturbance.check_before_launch()
            observation.sampler.disturbance.note_pin()
            observation.monitors.start()
            # A full collection stops every thread, for 0.2 s in a large program, and delays edges.
            gc.set_threshold(young, middle, 2**30)
            yield observation
        finally:
            gc.set_threshold(young, middle, old)
            observation.abandon()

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
        measurement = self._observed(self._observation, usage, logs)
        declare(measurement, self.request.declared, self.request.work_phase)
        apply_rules(measurement, rules)
        return measurement

    def _observed(self, observation: Observation, usage: Usage, logs: TrialLogs) -> Measurement:
        return observation.measurement(usage, logs, in_process=False)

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
