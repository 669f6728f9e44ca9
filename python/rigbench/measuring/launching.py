"""Giving a request's processes their environment, their GPUs and a runtime."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from rigbench.gpu.selection import give, resolve, usable_id
from rigbench.masking.redaction import Secrets
from rigbench.measuring import line_hook
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.output import Output
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.model.plan import ProcessSpec
from rigbench.probe import EVENTS_VARIABLE
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import (
    UNBUFFERED,
    Launch,
    Launcher,
    LaunchError,
    Runtime,
    runtime_of,
)


@dataclass
class Launches:
    request: TrialRequest
    hardware: Hardware
    host_runtime: Runtime
    probe: ProbeFolder

    def __post_init__(self) -> None:
        request = self.request
        env = {**request.host_env, **request.processes[0]["env"]}
        self.selection = resolve(self.hardware.driver, request.gpu_uuids, env)
        self.secrets = Secrets([*request.secrets.values(), *request.other_secrets])

    def output(self) -> Output:
        request = self.request
        return Output(request.folder, self.secrets, request.show_output, request.run_as)

    def prepare(self, process: ProcessSpec, output: Output, *, with_events: bool) -> Launch:
        request, selection, driver = self.request, self.selection, self.hardware.driver
        if not process["command"]:
            raise LaunchError("the command is empty")
        if request.variables:
            process = self._with_variables(process)
        # Or what it printed would be lost at a timeout, and come out of order with stderr.
        env = {UNBUFFERED: line_hook.BY_LINES, **self._runtime(process).inherited(request)}
        env = self.probe.environment({**env, **process["env"], **request.secrets})
        if not with_events:
            env[EVENTS_VARIABLE] = os.devnull
        # A user's own list is left alone where it can be, as some programs take only numbers.
        needs_ids = request.gpu_uuids is not None or driver.numbering_problem(env)
        ids, passthrough = selection.ids, None
        if process["container"]:
            give(driver, None, env)  # It holds only its own GPUs.
            passthrough = driver.passthrough(ids)
        elif needs_ids and ids is not None:
            give(driver, ids, env)
        if ids is None:
            ids = [usable_id(gpu) or gpu.uuid for gpu in selection.gpus]
        return Launch(
            request,
            process,
            env,
            gpu_ids=() if passthrough else ids,
            passthrough=passthrough,
            output=(output.stdout, output.stderr),
            shared=[self.probe.shared],
        )

    def launch(self, launch: Launch) -> Launcher:
        return self._runtime(launch.process).launch(launch)

    def _runtime(self, process: ProcessSpec) -> Runtime:
        return runtime_of(process["container"]) if process["container"] else self.host_runtime

    def _with_variables(self, process: ProcessSpec) -> ProcessSpec:
        """No shell expands a list of arguments or `env:`, and no template can know these."""
        variables, command = self.request.variables, process["command"]

        def fill(text: str) -> str:
            return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda m: variables.get(m[1] or m[2], m[0]), text)

        return {
            **process,
            "command": command if isinstance(command, str) else list(map(fill, command)),
            "env": {**{name: fill(value) for name, value in process["env"].items()}, **variables},
        }
