"""One trial of a server: under a command of the user's, or under our own load."""

from __future__ import annotations

import dataclasses
import math
import os
import time
from contextlib import ExitStack, closing
from typing import cast

from rigbench.loadgen.job import LoadJob, LoadResult
from rigbench.logs.transcript import Transcript
from rigbench.logs.trial_metrics import TrialLogs
from rigbench.measuring.bench import Bench
from rigbench.measuring.disturbance import is_busy
from rigbench.measuring.observation import Observation
from rigbench.measuring.output import Output
from rigbench.measuring.reported import apply_rules, broken_limit
from rigbench.measuring.trial import TrialRun
from rigbench.measuring.watchdog import Watchdog
from rigbench.model.flags import add_flag
from rigbench.model.outcome import Outcome
from rigbench.model.reading import Value, ratio, set_value, value_of
from rigbench.model.reason import Reason, set_reason
from rigbench.model.records import Load, Measurement
from rigbench.model.serving import CLIENT_BUSY
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launcher, Usage
from rigbench.serving.client_tokens import count_tokens
from rigbench.serving.generator import Generator
from rigbench.serving.served import Served
from rigbench.serving.server import NOT_OURS, Server
from rigbench.store.trials import unmeasured

_DYING_S = 0.5  # A client can see a server go before its exit is known.
_STARTUP = {"startup_s": "wall_s", "startup_energy_j": "energy_j"}


class ServedTrial(TrialRun):
    """Its client is the request's second process."""

    _began_earlier = True

    def __init__(self, request: TrialRequest, bench: Bench, server: Server) -> None:
        # The pin is the server's, and the client keeps off those CPUs if it can.
        others = sorted(os.sched_getaffinity(0).difference(request.cpus)) if request.cpus else ()
        start_in = "" if request.processes[0]["container"] else request.start_in
        request = dataclasses.replace(request, cpus=others, numa=(), start_in=start_in)
        super().__init__(request, bench, measured=True)
        self._server = server

    def _run(self, stack: ExitStack) -> Measurement:
        server, since = self._server, time.time()
        server.check(0)
        if server.failure:
            measurement = unmeasured("failed", server.failure)
        else:
            try:
                measurement = self._run_client(stack)
            finally:
                server.on_end = None
            server.check(_DYING_S if measurement["status"] == "failed" else 0)
        if server.failure and measurement["status"] in ("ok", "failed"):
            measurement["status"], measurement["error"] = "failed", server.failure
        said = server.save_logs(self.request.folder)
        if said and (server.failure or self._is_servers_fault(measurement)):
            measurement["error"] = f"{measurement['error']}\n{said}"
        if self._artifacts and server.out:
            self._artifacts.collect_output(server.out, since)
        return measurement

    def _run_client(self, stack: ExitStack) -> Measurement:
        return super()._run(stack)

    def _is_servers_fault(self, measurement: Measurement) -> bool:
        return False

    def _launch(self, output: Output) -> Launcher:
        return self._served(super()._launch(output))

    def _served(self, client: Launcher) -> Served:
        self._server.on_end = client.stop
        self._server.check(0)
        if self._server.failure:  # It ended while the client was being launched.
            client.stop()
        return Served(client, self._server)

    def _measurement(self, usage: Usage, transcript: Transcript) -> Measurement:
        measurement = super()._measurement(usage, transcript)
        count_tokens(measurement, self.request.work_phase)
        return measurement

    def _observed(self, observation: Observation, usage: Usage, logs: TrialLogs) -> Measurement:
        measurement = super()._observed(observation, usage, logs)
        set_value(measurement, "client_cpu_s", usage.client_cpu_s)
        if detail := _client_busy(usage.client_cpu_s, measurement["metrics"]["wall_s"] or 0.0):
            add_flag(measurement, CLIENT_BUSY, detail)
        startup = self._server.startup
        for name, own in _STARTUP.items():
            set_value(measurement, name, value_of(startup, own) if startup else NOT_OURS)
        if startup:
            measurement["startup"] = startup
        return measurement


class LoadTrial(ServedTrial):
    """Its window opens once the load is steady, and the timeout counts from before that."""

    def __init__(self, request: TrialRequest, bench: Bench, server: Server, job: LoadJob) -> None:
        super().__init__(request, bench, server)
        self._job, self._generator_failed = job, False
        self._load = cast(Load, {key: job["load"][key] for key in Load.__annotations__})  # type: ignore[literal-required]

    def _run(self, stack: ExitStack) -> Measurement:
        measurement = super()._run(stack)
        measurement["load"] = self._load
        return measurement

    def _run_client(self, stack: ExitStack) -> Measurement:
        with closing(self._launches.output()) as output:
            output.start()
            generator = Generator(self._job, (output.stdout, output.stderr), self.request.cpus)
            served = self._served(generator)
            try:
                stopped = self._follow_load(served, generator)
            finally:
                usage = served.close()
        if not generator.result or not self._observation:  # No figure of a broken window is kept.
            self._generator_failed = True
            return unmeasured(*stopped or ("failed", generator.error))
        measurement = self._with_result(self._observation, usage, generator.result)
        self._generator_failed = bool(generator.error)
        if error := generator.error or broken_limit(measurement, self.request.metrics):
            measurement["status"], measurement["error"] = "failed", error
        if served.image:
            measurement["image"] = served.image
        return measurement

    def _is_servers_fault(self, measurement: Measurement) -> bool:
        return self._generator_failed and measurement["status"] != "cancelled"

    def _follow_load(self, served: Served, generator: Generator) -> Outcome | None:
        timeout_s = self.request.timeout_s
        with closing(Watchdog(served, timeout_s, self._bench.cancelled, "the load")) as watchdog:
            watchdog.started = time.monotonic()
            if generator.await_steady():
                with self._observing(served) as observation:
                    generator.opened = observation.open()
                    served.start()
                    served.wait()
                    observation.close(served.ended or time.monotonic())
                generator.await_result()
        return watchdog.cause(math.inf)

    def _with_result(
        self, observation: Observation, usage: Usage, result: LoadResult
    ) -> Measurement:
        measurement = self._observed(observation, usage, TrialLogs({}, {}))
        values = {name: value_of(result, name) for name in result["metrics"]}
        tokens, energy_j = values.pop("tokens"), value_of(measurement, "energy_j")
        power_w = ratio(energy_j, self._load["duration_s"])
        for item in ("token", "request"):
            rate = values[f"{item}s_per_second"]
            values[f"energy_per_{item}_j"] = (
                rate if isinstance(rate, Reason) else ratio(power_w, rate)
            )
        for name, value in values.items():
            set_value(measurement, name, value)
        if isinstance(tokens, Reason):
            set_reason(measurement, "tokens", tokens)
        else:
            measurement["reported"]["tokens"] = tokens
        apply_rules(measurement, self.request.metrics)
        for flag, detail in result["flags"].items():
            add_flag(measurement, flag, detail)
        self._load["model"] = result["model"] and self._launches.secrets.mask_text(result["model"])
        return measurement


def _client_busy(cpu_s: Value, wall_s: float) -> str | None:
    """It may take as much as any other process."""
    if isinstance(cpu_s, Reason) or not is_busy(cpu_s, wall_s, os.cpu_count() or 1):
        return None
    return (
        f"the client kept {cpu_s / wall_s:.1f} cores busy, which adds to the CPU's energy and may "
        "slow the server; keep it off the server's CPUs with `cpus:`, and compare GPU energy"
    )
