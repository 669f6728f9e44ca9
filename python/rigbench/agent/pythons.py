"""The Python that a case gets: the one it names, a `pip:` environment, or the agent's own."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rigbench.agent.environments import PipEnvironment
from rigbench.agent.interpreters import ExistingEnvironment, Interpreter, name_as_python
from rigbench.agent.journal import Journal, read_json
from rigbench.agent.pip_paths import reads_source
from rigbench.agent.requirements import wants_newer
from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.model.plan import PlannedCase
from rigbench.model.same_host import merge_host
from rigbench.runtimes.request import TrialRequest
from rigbench.store.files import utc_now, write_json


@dataclass
class Pythons:
    cases: list[PlannedCase]
    workspace: Workspace
    journal: Journal
    inherited: Mapping[str, str]
    once: Callable[[str, Callable[[], None]], None]  # Does not repeat a step that has failed.
    install: Callable[[PipEnvironment], None]

    def __post_init__(self) -> None:
        self._existing: dict[str, ExistingEnvironment] = {}
        self._built: dict[str, PipEnvironment] = {}
        self._packages: dict[str, dict[str, str]] = {}
        self._noted: dict[str, dict[str, str]] = {}
        self._asked: dict[str, dict[str, str]] = {}  # By workload and case.
        self._revisions: dict[str, set[str]] = {}  # By environment.
        for case in self.cases:
            if "source" in case:
                self._revisions.setdefault(_asked_for(case), set()).add(case["source"]["digest"])
            self._asked.setdefault(case["workload"], {})[case["case"]] = _recorded_as(case)

    def variables(self, case: PlannedCase) -> dict[str, str]:
        """All that the case's processes inherit."""
        if "python" in case:
            return self._activate(case)
        path = self.inherited.get("PATH", os.defpath)
        if not case["pip"]:
            return {**self.inherited, "PATH": f"{self._own_folder()}:{path}"}
        if (key := _asked_for(case)) not in self._built:
            self._built[key] = PipEnvironment(case, self.workspace)
        if not (built := self._built[key]).is_ready():
            self.once(built.folder.name, lambda: self.install(built))
        folder = str(built.folder)
        return {**self.inherited, "PATH": f"{folder}/bin:{path}", "VIRTUAL_ENV": folder}

    def own_variables(self, case: PlannedCase, env: dict[str, str]) -> dict[str, str]:
        """A PATH under `env:` must not put another Python in place of the one that is recorded."""
        if "python" not in case or "PATH" not in env:
            return env
        folders = self._existing[case["python"]].folders
        return {**env, "PATH": os.pathsep.join([*folders, env["PATH"]])}

    def note_packages(self, case: PlannedCase, request: TrialRequest) -> None:
        """Under its workload's name where all its cases have the same, and else under its own."""
        if "python" not in case and not case["pip"]:
            return
        key, workload = _recorded_as(case), case["workload"]
        if key not in self._packages:
            if "python" in case:
                found = self._interpreter(request)
                with acting_as(self.workspace.user):
                    self._packages[key] = found.packages()
            else:
                self._packages[key] = self._built[_asked_for(case)].packages()
        packages, asked = self._packages[key], self._asked[workload]
        self._noted = self._noted or (read_json(self.journal.host_file) or {}).get("packages", {})
        if len(set(asked.values())) > 1 or case["case"] in self._noted:
            self._note(case["case"], packages)
        if all(each == key or self._noted.get(name) == packages for name, each in asked.items()):
            self._note(workload, packages)

    def refuse_shared_install(self, case: PlannedCase, request: TrialRequest) -> None:
        """After `setup: pip install -e .`, every revision would run the code of the last."""
        if not self._serves_other_revisions(case):
            return
        found = self._interpreter(request)
        with acting_as(self.workspace.user):
            if not found.has_installed_from(request.cwd):
                return
        if built := self._built.get(_asked_for(case)):
            built.discard()
        raise RigbenchError(
            f"setup installed this revision into {found.prefix}, which other revisions use too; "
            "write `pip: [-e .]`, which gives each its own, or set PYTHONPATH under `env:`"
        )

    def refuse_stand_in(self, case: PlannedCase, request: TrialRequest) -> None:
        """A package under src is imported only as installed, whatever the revision."""
        main = request.processes[0]
        may_find_it = re.search(r"PYTHONPATH|\bsrc\b", f"{main} {request.start_in}")
        if "python" not in case or may_find_it or not self._serves_other_revisions(case):
            return
        search_path = self._existing[case["python"]].interpreter.search_path
        with acting_as(self.workspace.user):
            names = [file.parent.name for file in request.cwd.glob("src/*/__init__.py")]
            copies = (Path(folder, name) for name in names for folder in search_path)
            copy = next((each for each in copies if os.path.exists(each / "__init__.py")), None)
        if copy:
            raise RigbenchError(
                f"every revision would import {copy}, and not its own src/{copy.name}; "
                "add `env: {PYTHONPATH: src}`, or write `pip: [-e .]` in place of `python:`"
            )

    def _serves_other_revisions(self, case: PlannedCase) -> bool:
        return "source" in case and len(self._revisions[_asked_for(case)]) > 1

    def _note(self, name: str, packages: dict[str, str]) -> None:
        if self._noted.get(name) == packages:
            return
        self._noted[name] = packages
        if host := read_json(self.journal.host_file):
            now = {**host, "packages": {name: packages}, "packages_noted": {name: utc_now()}}
            write_json(self.journal.host_file, merge_host(host, now))

    def _interpreter(self, request: TrialRequest) -> Interpreter:
        env = {**request.host_env, **request.processes[0]["env"]}
        return Interpreter.ask("python", {**env, "PATH": request.host_env["PATH"]}, request.run_as)

    def _activate(self, case: PlannedCase) -> dict[str, str]:
        def activate() -> None:
            self._existing[name] = ExistingEnvironment(name, self.workspace, self.inherited)

        if (name := case["python"]) not in self._existing:
            self.once(f"python {name}", activate)
        existing = self._existing[name]
        if oldest := wants_newer(case["requires"], version := existing.interpreter.version):
            raise RigbenchError(
                f"requires Python {oldest} or later, and {name} is {version}; name a newer one"
            )
        return existing.variables

    def _own_folder(self) -> Path:
        if sys.prefix != sys.base_prefix:
            return Path(sys.executable).parent
        with acting_as(self.workspace.user):
            return name_as_python(self.workspace.scratch / "bin", sys.executable, link=True)


def _asked_for(case: PlannedCase) -> str:
    """Equal for cases that are sure to share an environment."""
    revision = (case["source"]["digest"], case["files"]) if reads_source(case) else None
    return fingerprint(case.get("python"), case["pip"], revision)


def _recorded_as(case: PlannedCase) -> str:
    """Equal for cases that are sure to have the same packages."""
    env = case["processes"][0]["env"]
    settings = {name: env[name] for name in env if name.startswith("PYTHON") and "python" in case}
    return fingerprint(_asked_for(case), settings)
