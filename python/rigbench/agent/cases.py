"""Makes a case ready to run: its folders, Python or image, GPUs and setup."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path

from rigbench.agent.environments import PipEnvironment
from rigbench.agent.images import runtime_for
from rigbench.agent.interruption import Interruption
from rigbench.agent.job import Job
from rigbench.agent.journal import Journal
from rigbench.agent.outputs import Outputs
from rigbench.agent.pythons import Pythons
from rigbench.agent.users import acting_as, environment_of
from rigbench.agent.workspace import TEMPORARY, Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.linux.folders import describe_contents, reopen
from rigbench.linux.pinning import usable_cpus
from rigbench.masking import logins
from rigbench.measuring.bench import Bench
from rigbench.model.plan import (
    Command,
    Container,
    PlannedCase,
    ProcessSpec,
    main_process,
    needs_placeholder,
)
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import is_shipped_image
from rigbench.store import layout
from rigbench.store.files import last_lines


@dataclasses.dataclass
class Preparer:
    job: Job
    bench: Bench
    journal: Journal
    workspace: Workspace
    interruption: Interruption
    announce: Callable[[str], None]
    owner: str

    def __post_init__(self) -> None:
        self.outputs = Outputs(self.job, self.workspace)
        self.left_running: dict[str, str] = {}  # By case: the step that left a process running.
        self._images: dict[str, str] = {}
        self._broken: dict[str, RigbenchError] = {}
        self._base = TrialRequest(
            [],
            folder=self.journal.folder,
            cwd=self.workspace.scratch,
            out=self.workspace.scratch,
            host_env=environment_of(self.workspace.user),
            other_secrets=list(self.job["secrets"].values()),
            run_as=self.workspace.user,
            owner=self.owner,
        )
        cases, inherited = self.job["plan"]["cases"], self._base.host_env
        self._pythons = Pythons(
            cases, self.workspace, self.journal, inherited, self._once, self._install
        )

    def select_gpus(self, case: PlannedCase) -> list[str] | None:
        env = {**self._base.host_env, **case["processes"][0]["env"]}
        return self.bench.select_gpus(case["gpus"], case["gpu_ids"], env)

    def prepare(self, case: PlannedCase) -> TrialRequest:
        """The request for this case's trials. The cases that it needs must have their output."""
        outputs, gpus = self.outputs.needed_by(case), self.select_gpus(case)
        cpus = usable_cpus(case.get("cpus", ()), case.get("numa", ()))
        on_host = not all(process["container"] for process in case["processes"])
        host_env = self._pythons.variables(case) if on_host else self._base.host_env
        cwd = self.job.get("cwd") or self.workspace.working_directory(case)
        request = dataclasses.replace(
            self._base,
            processes=[
                self._prepared(case, each, outputs, Path(cwd)) for each in case["processes"]
            ],
            cwd=Path(cwd),
            start_in=case.get("cwd", ""),
            cpus=cpus,
            numa=case.get("numa", ()),
            data=self.workspace.data,
            host_env={**host_env, **self.job.get("variables", {}).get(case["case"], {})},
            secrets={name: self.job["secrets"][key] for name, key in case["secrets"].items()},
            inputs=list(outputs.values()),
            timeout_s=case["timeout_s"],
            interval_s=self.job["plan"]["interval_s"],
            gpu_uuids=gpus,
            monitors=case["monitors"],
            artifacts=case["artifacts"],
            parser=case["parser"],
            metrics=case["metrics"],
            phases=case.get("phases", {}),
            declared={name: case[name] for name in ("samples", "tokens") if name in case},
            work_phase=case.get("work_phase"),
        )
        for needed in case["needs"].values():
            if step := self.left_running.get(needed):
                self.left_running[case["case"]] = step
        if case["setup"]:
            self._set_up(case, fill_command(case["setup"], outputs), request)
        self._pythons.refuse_stand_in(case, request)
        self._pythons.note_packages(case, request)
        if problem := self._missing_folder(request):
            raise RigbenchError(problem)
        return request

    def with_fresh_folders(self, request: TrialRequest, out: str = "out") -> TrialRequest:
        folder, emptied = self.journal.fresh_folder(), self.workspace.empty(out)
        if not self.job.get("cwd"):
            with acting_as(self.workspace.user):
                reopen(request.cwd)
        return dataclasses.replace(request, folder=folder, out=emptied)

    def run_before(self, case: PlannedCase, request: TrialRequest) -> None:
        if case["before"]:
            command = fill_command(case["before"], self.outputs.needed_by(case))
            if self.run_step(_as_step(request, command), "before"):
                self.left_running.setdefault(case["case"], f"`before:` of {case['workload']}")
            self.journal.fresh_folder()

    def run_step(self, request: TrialRequest, label: str) -> bool:
        """Run an unmeasured command, and say whether it left processes that had to be ended.

        If it fails, raise with the end of what it printed.
        """
        folder = self.journal.fresh_folder()
        with self.interruption.deferred():
            result = self.bench.run(dataclasses.replace(request, folder=folder), measured=False)
        self.interruption.check()
        if result["status"] != "ok":
            said = last_lines(folder / layout.STDERR) or last_lines(folder / layout.STDOUT)
            raise RigbenchError(f"{label} failed: {result['error']}\n{said}".strip())
        return "left_processes" in result["flags"]

    def _once(self, key: str, work: Callable[[], None]) -> None:
        """A slow step that failed is not tried again for each case that shares it."""
        if key not in self._broken:
            try:
                return work()
            except RigbenchError as error:
                self._broken[key] = error
        raise self._broken[key]

    def _set_up(self, case: PlannedCase, command: Command, request: TrialRequest) -> None:
        def set_up() -> None:
            self.announce(f"setting up {case['workload']}")
            # `timeout` is sized for a trial; a download may take far longer.
            # Cases with other pins may share its result.
            setup = dataclasses.replace(
                _as_step(request, command), timeout_s=None, cpus=(), numa=()
            )
            label = "setup"
            if problem := self._missing_folder(request):  # It may be about to make the folder.
                setup = dataclasses.replace(setup, start_in="")
                label = f"{problem}. So setup started in the working directory, and"
            with self.workspace.setting_up(self.interruption):
                left = self.run_step(self.with_fresh_folders(setup), label)
            if not request.processes[0]["container"]:
                self._pythons.refuse_shared_install(case, request)
            self.workspace.mark_set_up(request.cwd, "left_processes" if left else "")

        if self.workspace.setup_note(request.cwd) is None:
            self._once(str(request.cwd), set_up)
        if self.workspace.setup_note(request.cwd):
            self.left_running[case["case"]] = f"`setup:` of {case['workload']}"

    def _install(self, environment: PipEnvironment) -> None:
        self.announce(f"installing {environment}")
        with self.interruption.allowed():
            environment.build(self._run_installer)

    def _missing_folder(self, request: TrialRequest) -> str | None:
        """Why the commands cannot start in `cwd:`. A container sees to that itself."""
        if not request.start_in or request.processes[0]["container"]:
            return None
        folder = request.start_folder
        with acting_as(self.workspace.user):
            if _may_enter(folder):
                return None
            above = next(filter(_may_enter, folder.parents))
            named = str(above)
            if above.is_relative_to(request.cwd):
                inside = above.relative_to(request.cwd)
                named = str(inside) if inside.name else "the working directory"
            there = describe_contents(above)
            if above == request.cwd:
                there += "; a folder beside the spec gets there through `files:`"
        return f"cwd: there is no folder {request.start_in} to enter; {named} has {there}"

    def _run_installer(self, command: list[str], label: str) -> None:
        command, env = logins.for_pip(command, self.job["secrets"])
        env["TMPDIR"] = str(self.workspace.empty(TEMPORARY))  # A stopped pip leaves its own.
        processes, out = [main_process(command, env)], self.workspace.empty("out")
        self.run_step(dataclasses.replace(self._base, processes=processes, out=out), label)

    def _prepared(
        self, case: PlannedCase, process: ProcessSpec, outputs: dict[str, Path], cwd: Path
    ) -> ProcessSpec:
        env = {name: _fill(value, outputs) for name, value in process["env"].items()}
        if container := process["container"]:
            volumes = [_fill(volume, outputs) for volume in container["volumes"]]
            container = {**container, "image": self._image(container, cwd), "volumes": volumes}
        return {
            "name": process["name"],
            "command": fill_command(process["command"], outputs),
            "env": env if container else self._pythons.own_variables(case, env),
            "container": container,
        }

    def _image(self, wanted: Container, cwd: Path) -> str:
        shipped_to = cwd if is_shipped_image(wanted["image"]) else None
        key = fingerprint(wanted["image"], wanted["build"], str(shipped_to))

        def fetch() -> None:
            build, user = wanted["build"], self.workspace.user
            self.announce("building the image" if build else f"getting {wanted['image']}")
            folder = shipped_to
            if build and build["folder"]:
                folder = self.workspace.unpack(build["folder"], self.workspace.empty("build"))
            scratch = self.workspace.empty(TEMPORARY)
            given = wanted.copy()
            if build and build["git"]:
                given["build"] = {
                    **build,
                    "git": logins.restored(build["git"], self.job["secrets"]),
                }
            runtime = runtime_for(wanted["image"], self.workspace)
            with self.interruption.allowed():
                self._images[key] = runtime.prepare_image(given, folder, user, scratch)

        if key not in self._images:
            self._once(key, fetch)
        return self._images[key]


def _may_enter(folder: Path) -> bool:
    return os.path.isdir(f"{folder}/.")


def _as_step(request: TrialRequest, command: Command) -> TrialRequest:
    """`setup` and `before` run alone, in the main process's place."""
    return dataclasses.replace(request, processes=[{**request.processes[0], "command": command}])


def fill_command(command: Command, outputs: dict[str, Path]) -> Command:
    if isinstance(command, str):
        quoted = {case: str(path).replace("'", "'\\''") for case, path in outputs.items()}
        return _fill(command, quoted)
    return [_fill(word, outputs) for word in command]


def _fill(text: str, outputs: Mapping[str, object]) -> str:
    for case, path in outputs.items():
        text = text.replace(needs_placeholder(case), str(path))
    return text
