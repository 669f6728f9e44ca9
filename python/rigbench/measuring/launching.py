"""Making a trial's processes ready to start, each in its runtime and with its own logs."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rigbench.gpu.selection import Selection
from rigbench.logs import Transcript
from rigbench.masking.redaction import Secrets
from rigbench.measuring import line_hook
from rigbench.measuring.hardware import Hardware
from rigbench.measuring.output import Output
from rigbench.measuring.probe_folder import ProbeFolder
from rigbench.model.plan import ProcessSpec
from rigbench.probe import EVENTS_VARIABLE
from rigbench.runtimes.group import ProcessGroup
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import UNBUFFERED, Launch, Launcher, LaunchError, Runtime
from rigbench.store import layout

if TYPE_CHECKING:
    from rigbench.measuring.profiling import Profiler
    from rigbench.runtimes.artifacts import Artifacts


@dataclass
class Launching:
    request: TrialRequest
    runtime_of: Callable[[ProcessSpec], Runtime]
    hardware: Hardware
    selection: Selection
    secrets: Secrets
    probe: ProbeFolder
    profiler: Profiler | None
    artifacts: Artifacts | None
    measured: bool

    def launch(self, logs: ExitStack) -> tuple[Launcher, Transcript]:
        """The launcher of all the processes, and the main one's output. Close `logs` last."""
        request = self.request
        members: dict[str, Launcher] = {}
        transcripts = []
        with ExitStack() as on_failure:
            for process in request.processes:
                folder = request.folder
                if members:
                    folder = folder / layout.PROCESSES / layout.folder_name(process["name"])
                    folder.mkdir(parents=True)
                output = Output(folder, self.secrets, show=request.show_output, user=request.run_as)
                logs.callback(output.close)
                member = members[process["name"]] = self._launch(process, output)
                on_failure.callback(member.close)
                output.start(member.pipes)
                transcripts.append(output.transcript)
            launcher = ProcessGroup(members) if len(members) > 1 else member
            on_failure.pop_all()
        return launcher, transcripts[0]

    def _launch(self, process: ProcessSpec, output: Output) -> Launcher:
        request, selection, runtime = self.request, self.selection, self.runtime_of(process)
        if not process["command"]:
            raise LaunchError("the command is empty")
        # Or what it printed would be lost at a timeout, and come out of order with stderr.
        env = {UNBUFFERED: line_hook.BY_LINES, **runtime.inherited(request)}
        env = self.probe.environment({**env, **process["env"], **request.secrets})
        if not self.measured:
            env[EVENTS_VARIABLE] = os.devnull
        is_main = process is request.processes[0]
        folders: list[Path] = []
        if self.profiler and is_main:
            env, folders = self.profiler.environment(env), [self.profiler.folder]
        launch = Launch(
            request,
            process,
            env,
            gpu_ids=[g.uuid for g in selection.gpus] if selection.ids is None else selection.ids,
            gpu_variable=self.hardware.driver.visibility_variable,
            gpu_env=self.hardware.visibility(selection, env, pinned=request.gpu_uuids is not None),
            output=(output.stdout, output.stderr),
            shared=[self.probe.shared, *folders],
            temporary=[self.probe.root, *folders],
            artifacts=self.artifacts if is_main else None,
        )
        return runtime.launch(launch)
