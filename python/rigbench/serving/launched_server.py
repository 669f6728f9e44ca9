"""A server that rigbench launches, measures until it is ready, and ends."""

from __future__ import annotations

import dataclasses
import socket
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import psutil

from rigbench.errors import RigbenchError
from rigbench.linux.pipes import Latch, Watch
from rigbench.linux.ports import free_port
from rigbench.logs.trial_metrics import TrialLogs
from rigbench.masking.redaction import check_lengths
from rigbench.measuring.bench import Bench
from rigbench.measuring.launching import Launches
from rigbench.measuring.observation import Observation
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.measuring.sampler import WindowSetup
from rigbench.measuring.watchdog import Watchdog
from rigbench.model import plan
from rigbench.model.metrics import metric
from rigbench.model.outcome import CANCELLED, failure
from rigbench.model.reason import gaps, reason_of
from rigbench.model.records import Measurement, Startup
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launcher, LaunchError, Usage
from rigbench.serving.logs import ServerLogs
from rigbench.serving.server import Server

GRACE_S = 15.0  # After SIGTERM. Workers that are killed at once may keep a GPU's memory.
_LOOPBACK = "127.0.0.1"
_PROCESS = "server"


class LaunchedServer(Server):
    def __init__(self, spec: plan.Server, request: TrialRequest, bench: Bench) -> None:
        super().__init__(spec, f"http://{_LOOPBACK}:{spec['port'] or free_port()}", request)
        self._request = dataclasses.replace(request, variables=self.variables)
        self._bench, self.out = bench, request.out
        self._logs: ServerLogs | None = None
        self._running = ExitStack()  # Closing it ends the server. Its logs last longer.
        self._ended = Latch()
        self._exit_code: int | None = None
        self._how_it_ended = ""
        self._startup_flags: dict[str, str] = {}

    def start(self, cancelled: Latch) -> None:
        try:
            self._measure_startup(self._launch(), cancelled)
        except RigbenchError as error:
            self.failure = str(error)
        if self.failure:
            self._running.close()
        if self._logs:
            self._logs.end_startup()

    def usage(self) -> Usage:
        return self._launcher.usage()

    def pids(self) -> set[int]:
        return self._launcher.pids()

    def flags(self) -> Mapping[str, str]:
        return {**self._startup_flags, **self._launcher.flags()}

    def check(self, patience_s: float) -> None:
        if not self.failure and Watch(self._ended.descriptor).wait(patience_s):
            self._running.close()
            self.failure = f"the server died: {self._how_it_ended}"

    def save_logs(self, trial_folder: Path) -> str:
        return self._logs.save(trial_folder) if self._logs else ""

    def close(self) -> None:
        try:
            self._running.close()
        finally:
            self._ended.close()
            if self._logs:
                self._logs.close()

    def _launch(self) -> Launches:
        request, stack, port = self._request, self._running, self.endpoint.port
        check_lengths(request.secrets)
        with socket.socket() as probe:
            if not probe.connect_ex((_LOOPBACK, port)):
                raise LaunchError(
                    f"another program listens on port {port}; end it, have the server listen on "
                    "$RIGBENCH_PORT and remove `port:`, or measure that one with `url:`"
                )
        # The bench's own folder does not last from one trial to the next.
        folder = stack.enter_context(closing(ProbeFolder(request.run_as)))
        launches = Launches(request, self._bench, self._bench.host_runtime, folder)
        output = stack.enter_context(closing(launches.output()))
        self._logs = ServerLogs(request.folder)
        process: plan.ProcessSpec = {**request.processes[0], "name": _PROCESS}
        launch = launches.prepare(process, output, with_events=False)
        self._launcher = launches.launch(launch._replace(grace_s=GRACE_S, port=port))
        self.image = self._launcher.image
        waiting = threading.Thread(target=self._wait, name="rigbench-server", daemon=True)
        waiting.start()
        stack.callback(self._end, waiting)
        output.start(self._launcher.pipes)
        return launches

    def _wait(self) -> None:
        try:
            self._exit_code = self._launcher.wait()
            self._how_it_ended = failure(self._exit_code)
        except RigbenchError as error:
            self._how_it_ended = str(error)
        self._ended.set()
        if on_end := self.on_end:
            on_end()

    def _end(self, waiting: threading.Thread) -> None:
        self._launcher.stop()
        waiting.join()
        flags = self._launcher.close().flags
        if "out_of_memory" in flags:
            self._how_it_ended += f"; {flags['out_of_memory']}"
        elif "left_processes" in flags and self._exit_code == 0:
            self._how_it_ended += "; keep it in the foreground"

    def _measure_startup(self, launches: Launches, cancelled: Latch) -> None:
        launcher: Launcher = self._launcher
        timeout_s = self._spec["start_timeout_s"]
        setup = WindowSetup(self._bench, launches.selection, self._request.interval_s, None, ())
        observation = Observation(setup, launcher, launches.probe.descriptor)
        with ExitStack() as stack:
            stack.callback(observation.abandon)
            observation.sampler.disturbance.check_before_launch()
            stack.enter_context(closing(Watchdog(launcher, None, cancelled)))
            deadline = observation.open() + timeout_s
            launcher.start()
            is_ready = self._await_ready(self._ended, deadline)
            observation.close(time.monotonic())
        if cancelled.is_set:
            self.failure = CANCELLED
        elif self._ended.is_set:
            self._running.close()
            self.failure = f"the server ended before it was ready: {self._how_it_ended}"
        elif is_ready:
            measured = observation.measurement(self.usage(), TrialLogs({}, {}), in_process=False)
            self.startup = _startup(measured)
            # Only before the launch is every process on its GPUs sure to be another's.
            if detail := measured["flag_details"].get("gpu_busy"):
                self._startup_flags["gpu_busy"] = detail
        else:
            self.timed_out = True
            self.failure = (
                f"the server was not ready within {timeout_s:g} s: {self._answer}; {self._advice()}"
            )

    def _advice(self) -> str:
        port, listening = self.endpoint.port, _listening(self.pids())
        container = self._request.processes[0]["container"]
        is_published = container and container["options"].get("network") != "host"
        host = "0.0.0.0" if is_published else _LOOPBACK
        if listening and {(host, port), ("0.0.0.0", port), ("::", port)}.isdisjoint(listening):
            found = ", ".join(f"{ip} port {number}" for ip, number in sorted(listening)[:4])
            return f"it listens on {found}, but must on {host} at $RIGBENCH_PORT or `port:`"
        return (
            f"it must listen on {host} at $RIGBENCH_PORT or `port:`, and answer `ready:` with 200 "
            "within `start_timeout:`"
        )


def _listening(pids: set[int]) -> set[tuple[str, int]]:
    found: set[tuple[str, int]] = set()
    for pid in pids:
        with suppress(psutil.Error, OSError):
            sockets = psutil.Process(pid).net_connections("tcp")
            found.update(each.laddr for each in sockets if each.status == psutil.CONN_LISTEN)
    return found


def _startup(measured: Measurement) -> Startup:
    metrics = {name: value for name, value in measured["metrics"].items() if metric(name).additive}
    reasons = {name: why for name in metrics if (why := reason_of(measured, name))}
    return {"started": measured["started"], "metrics": metrics, **gaps(reasons)}
