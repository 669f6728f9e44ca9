"""An environment that a host already has: finding its Python, activating it, and its packages."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.linux.sysfs import read_text
from rigbench.runtimes.request import RunAs, expand_home

Variables = Mapping[str, str]

_NAMES = ("python", "python3")
_PATIENCE_S = 30
_MARK = "rigbench:"  # A site's hooks may print too.
# For any version of Python.
_ASK = f"""import json, sys
print("\\n{_MARK}" + json.dumps([sys.executable, sys.prefix, sys.version.split()[0], sys.path]))"""
# A script's status is that of its last test, and means nothing.
_ACTIVATE = f'for each; do . "$each" >&2; done; printf {_MARK}; exec /usr/bin/env -0'
_OF_ANOTHER = ("PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "CONDA_DEFAULT_ENV")
_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL", "LC_ALL")


class Interpreter(NamedTuple):
    """As it describes itself."""

    executable: str
    prefix: str
    version: str
    search_path: list[str]

    @classmethod
    def ask(cls, program: str, env: Variables, user: RunAs | None) -> Interpreter:
        try:
            said = _run([program, "-"], env, user, _ASK)
            executable, prefix, version, path = json.loads(said.split(_MARK)[1].splitlines()[0])
        except (programs.ProgramFailed, ValueError, IndexError) as error:
            why = error if isinstance(error, RigbenchError) else "it gave no answer"
            raise RigbenchError(f"python: {program} is not a working Python: {why}") from None
        return cls(executable or program, prefix, version, list(filter(os.path.isabs, path)))

    def packages(self) -> dict[str, str]:
        """With Python itself, and with conda's libraries such as MKL and CUDA."""
        found = {"python": self.version, **installed(self.search_path)}
        found.pop("Python", None)  # Python 2 lists itself.
        known = set(map(_canonical, found))
        for record in sorted(Path(self.prefix).glob("conda-meta/*-*-*.json")):
            name, version, _ = record.stem.rsplit("-", 2)
            if _canonical(name) not in known:
                found[name] = version
        return dict(sorted(found.items()))

    def has_installed_from(self, folder: Path) -> bool:
        notes = ("*.dist-info/direct_url.json", "*.egg-link")
        found = (note for each in self.search_path for n in notes for note in Path(each).glob(n))
        return any(folder.name in (read_text(note) or "") for note in found)


def installed(search_path: Iterable[str]) -> dict[str, str]:
    """Of two of one name, the one that would be imported."""
    found: dict[str, tuple[str, str]] = {}
    for package in metadata.distributions(path=list(search_path)):
        with contextlib.suppress(OSError, ValueError, TypeError):  # One that is half removed.
            if "Name" in (about := package.metadata):
                found.setdefault(_canonical(about["Name"]), (about["Name"], about["Version"]))
    return dict(sorted(found.values()))


@dataclass
class ExistingEnvironment:
    """What `python:` names. Nothing in it is changed."""

    given: str
    workspace: Workspace
    inherited: Variables

    def __post_init__(self) -> None:
        user = self.workspace.user
        env = {name: value for name, value in self.inherited.items() if name not in _OF_ANOTHER}
        with acting_as(user):
            program = self._find()
            with open(program, "rb") as file:
                # A version manager's shim only picks an interpreter, and takes 100 ms to.
                is_wrapper = file.read(2) == b"#!" and Path(program).parent.name != "shims"
        self.interpreter = found = Interpreter.ask(program, env, user)
        prefix, programs_folder = Path(found.prefix), os.path.dirname(found.executable)
        inherited_path = env.get("PATH", os.defpath).split(os.pathsep)
        path = inherited_path.copy()
        scripts: list[str] = []
        with acting_as(user):
            is_virtual = (prefix / "pyvenv.cfg").exists()
            if is_virtual:
                env["VIRTUAL_ENV"] = str(prefix)
            elif (prefix / "conda-meta").is_dir():
                env.update(_conda_variables(prefix))
                programs_folder = str(prefix / "bin")
                scripts = sorted(map(str, prefix.glob("etc/conda/activate.d/*.sh")))
            if env.keys() & set(_OF_ANOTHER) or programs_folder not in path:
                path.insert(0, programs_folder)
            target = program if is_wrapper else found.executable
            if not all(_is_same(f"{path[0]}/{name}", target) for name in _NAMES):
                folder = self.workspace.scratch / f"bin-{fingerprint(target)}"
                path.insert(
                    0, str(name_as_python(folder, target, link=not (is_virtual or is_wrapper)))
                )
        env["PATH"] = os.pathsep.join(path)
        self.folders = path[: -len(inherited_path)] or path[:1]  # Those that its programs are in.
        self.variables = self._activated(env, scripts) if scripts else env

    def _find(self) -> str:
        path = expand_home(self.given, self.workspace.user)
        if "/" not in path:
            listing = read_text(expand_home("~/.conda/environments.txt", self.workspace.user))
            conda = [each for each in (listing or "").splitlines() if Path(each).name == path]
            on_path = shutil.which(path, path=self.inherited.get("PATH"))
            if not (path := on_path or next(filter(os.path.isdir, conda), "")):
                raise RigbenchError(
                    f"python: {self.given} is neither on this host's PATH nor one of conda's "
                    "environments; give its whole path, such as ~/miniconda3/envs/ml"
                )
        inside = [f"{path}/{folder}{name}" for folder in ("bin/", "") for name in _NAMES]
        inside += sorted(map(str, Path(path).glob("bin/python3.*[0-9]")))
        for program in inside if os.path.isdir(path) else [path]:
            if os.path.isfile(program) and os.access(program, os.X_OK | os.R_OK):
                return program
        if dead := [p for p in (path, *inside) if os.path.islink(p) and not os.path.exists(p)]:
            problem = f"{dead[0]} leads to {os.path.realpath(dead[0])}, which is gone"
            raise RigbenchError(f"python: {problem}; make the environment again")
        problem = "holds no bin/python" if os.path.isdir(path) else "cannot be run"
        raise RigbenchError(
            f"python: {path} {problem if os.path.exists(path) else 'is not on this host'}; "
            "name an environment's folder or its interpreter"
        )

    def _activated(self, env: dict[str, str], scripts: list[str]) -> dict[str, str]:
        """conda's packages set variables there, such as where CUDA's libraries are."""
        shell = programs.find("bash") or "/bin/sh"
        try:
            said = _run([shell, "-c", _ACTIVATE, "rigbench", *scripts], env, self.workspace.user)
            entries = said.split(_MARK, 1)[1].split("\0")
        except (programs.ProgramFailed, IndexError) as error:
            why = error if isinstance(error, RigbenchError) else "it called exit"
            folder = os.path.dirname(scripts[0])
            raise RigbenchError(f"python: a script in {folder} failed: {why}") from None
        after = dict(entry.partition("=")[::2] for entry in entries if entry)
        return {
            **{name: value for name, value in after.items() if name not in _OF_THE_SHELL},
            **{name: env[name] for name in _OF_THE_SHELL if name in env},
        }


def name_as_python(folder: Path, program: str, *, link: bool) -> Path:
    """Make `folder` one for PATH. A link would leave a virtual environment; a script does not."""
    folder.mkdir(exist_ok=True)
    for path in map(folder.joinpath, _NAMES):
        path.unlink(missing_ok=True)
        if link:
            path.symlink_to(program)
        else:
            path.write_bytes(os.fsencode(f'#!/bin/sh\nexec {shlex.quote(program)} "$@"\n'))
            path.chmod(0o755)
    return folder


def _is_same(path: str, program: str) -> bool:
    """Every virtual environment's Python is a link to the same file, so the folder counts too."""
    is_beside = os.path.dirname(path) == os.path.dirname(program)
    return is_beside and os.path.realpath(path) == os.path.realpath(program)


def _conda_variables(prefix: Path) -> dict[str, str]:
    """With those of its packages, and of `conda env config vars`."""
    name = prefix.name if prefix.parent.name == "envs" else str(prefix)
    env = {"CONDA_PREFIX": str(prefix), "CONDA_DEFAULT_ENV": name}
    for file in (*sorted(prefix.glob("etc/conda/env_vars.d/*")), prefix / "conda-meta/state"):
        with contextlib.suppress(ValueError, AttributeError):
            given = json.loads(read_text(file) or "{}")
            given = given.get("env_vars", {}) if file.name == "state" else given
            env.update({key: str(value) for key, value in given.items() if value != "***unset***"})
    return env


def _run(command: list[str], env: Variables, user: RunAs | None, stdin: str = "") -> str:
    options = {
        "input": stdin.encode(),
        "timeout": _PATIENCE_S,
        **(user.for_popen() if user else {}),
    }
    env = {**env, **({"HOME": user.home} if user else {})}
    return programs.run(*command, inherit_env=False, env=env, cwd="/", **options)


def _canonical(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
