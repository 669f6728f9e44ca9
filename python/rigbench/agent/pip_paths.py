"""A plan's `pip` as the host sees it: the arguments, with copies of the files that they name."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Union, cast

from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace, fingerprint
from rigbench.errors import RigbenchError
from rigbench.linux.folders import describe_contents, walk
from rigbench.model import requirement_files as files
from rigbench.model.plan import PlannedCase, Upload
from rigbench.model.requirement_files import Missing, Reference
from rigbench.store.files import file_digest

CODE = "code"  # In an environment: what its editable installs point at.
_SOURCE = "source"
# Where a project says what it depends on.
_DECLARATIONS = (*files.PROJECT_FILES, "setup.cfg", "*requirements*.txt", "requirements/*")


class _Local(NamedTuple):
    option: str
    place: Upload | str  # A str is a path in the revision.
    rest: str


_Argument = Union[str, _Local]


def reads_source(case: PlannedCase) -> bool:
    return any(isinstance(each, str) and each.startswith(files.IN_SOURCE) for each in case["pip"])


class PipArguments:
    def __init__(self, case: PlannedCase, workspace: Workspace) -> None:
        self._case, self._workspace = case, workspace
        given = list(_grouped(case["pip"]))
        spare = [each for each in given if isinstance(each, _Local) and each[0] == files.FALLBACK]
        self._arguments = [each for each in given if each not in spare]
        self.text = " ".join(map(_shown, self._arguments))
        self.content: object = case["pip"]  # Equal only where the same would be installed.
        if reads_source(case):
            self._read_source([cast(Upload, each.place) for each in spare])

    def stage(self) -> str:
        """Copy the files. The result is equal where only the local projects' code differs."""
        self._staging = self._workspace.empty("pip")
        self._paths: dict[int, Path] = {}
        for number, each in self._locals():
            if isinstance(each.place, dict):
                path = self._workspace.unpack(each.place, self._staging / str(number))
            elif _is_project(each, path := self._tree / each.place):
                if not (copy := self._staging / _SOURCE).exists():
                    with acting_as(self._workspace.user):  # A build writes into its folder.
                        shutil.copytree(self._tree, copy, symlinks=True)
                path = copy / each.place
            self._paths[number] = path
        with acting_as(self._workspace.user):
            held = [
                (each.option, each.rest, _content(each, self._paths[number]))
                for number, each in self._locals()
            ]
        return fingerprint([each for each in self._arguments if isinstance(each, str)], held)

    def for_pip(self, environment: Path) -> list[str]:
        """After `stage`. What is editable moves into the environment, and lasts as long."""
        editable = [self._paths[n] for n, each in self._locals() if each.option == files.EDITABLE]
        lasting = {path.relative_to(self._staging).parts[0] for path in editable}
        words: list[str] = []
        with acting_as(self._workspace.user):
            for name in lasting:
                (environment / CODE).mkdir(exist_ok=True)
                shutil.move(str(self._staging / name), environment / CODE / name)
            for number, each in enumerate(self._arguments):
                if isinstance(each, str):
                    words.append(each)
                    continue
                path = self._paths[number]
                if any(path.is_relative_to(self._staging / name) for name in lasting):
                    path = environment / CODE / path.relative_to(self._staging)
                words += _words(each, path, self._staging / f"{number}-{path.name}")
        return words

    def _locals(self) -> Iterator[tuple[int, _Local]]:
        return ((n, each) for n, each in enumerate(self._arguments) if isinstance(each, _Local))

    def _read_source(self, fallbacks: list[Upload]) -> None:
        case, workspace = self._case, self._workspace
        whole = fingerprint(case["source"]["digest"], case["files"], fallbacks)
        # Not the workload's own working directory, which its steps and trials write to.
        tree = workspace.working_directory({**case, "workload": f"pip {whole}", "setup": None})
        self._tree = tree
        with acting_as(workspace.user):
            lacking = [each for each in fallbacks if not os.path.lexists(tree / each["name"])]
        for upload in lacking:
            workspace.unpack(upload, tree)
        with acting_as(workspace.user):
            try:
                self._arguments = [found for each in self._arguments for found in self._found(each)]
            except ValueError as error:
                raise RigbenchError(
                    f"pip: {error}, in revision {case['source']['rev']}. Paths start at its top, "
                    f"which has {describe_contents(tree)}"
                ) from None
            paths = [(e, tree / e.place) for _, e in self._locals() if isinstance(e.place, str)]
            held = [whole if _is_project(*pair) else _content(*pair) for pair in paths]
        self.content = (self._arguments, held)

    def _found(self, argument: _Argument) -> Iterator[_Argument]:
        if isinstance(argument, str) or not isinstance(argument.place, str):
            yield argument
            return
        top = Reference(argument.option, str(self._tree / argument.place), argument.rest)
        if not files.fits(top, top.path):
            raise Missing(f"{argument.place} is not {files.kind(top)}")
        missing: list[Missing] = []
        for option, path, rest in files.expand(top, self._tree, missing.append):
            if path and not Path(path).is_relative_to(self._tree):
                raise Missing(f"{argument.place} names a path outside the repository")
            yield _Local(option, os.path.relpath(path, self._tree), rest) if path else rest
        if missing:
            raise missing[0]


def _grouped(planned: list[str | Upload]) -> Iterator[_Argument]:
    left = list(planned)
    while left:
        option = ""
        if left[0] in (*files.OPTIONS, files.FALLBACK) and left[1:] and _is_path(left[1]):
            option = files.OPTIONS.get(str(left.pop(0)), files.FALLBACK)
        if not _is_path(place := left.pop(0)):
            yield str(place)
            continue
        has_rest = left and isinstance(left[0], str) and left[0].startswith(files.REST)
        place = place.removeprefix(files.IN_SOURCE) if isinstance(place, str) else place
        yield _Local(option, place, str(left.pop(0)) if has_rest else "")


def _is_path(argument: str | Upload) -> bool:
    return not isinstance(argument, str) or argument.startswith(files.IN_SOURCE)


def _shown(argument: _Argument) -> str:
    if isinstance(argument, str):
        return argument
    option, place, rest = argument
    return f"{option} {place if isinstance(place, str) else place['name']}{rest}".strip()


def _is_project(local: _Local, path: Path) -> bool:
    return local.option == files.EDITABLE or (not local.option and os.path.isdir(path))


def _content(local: _Local, path: Path) -> object:
    """Of a project, only what says which packages it needs."""
    if local.option in files.NESTED:
        return [line for line in files.read(path)[0].splitlines() if line]
    if not path.is_dir():
        return path.name, file_digest(path)
    inside = [each for each, _ in walk(path)] if local.option == files.LINKS else []
    inside = inside or sorted(each for pattern in _DECLARATIONS for each in path.glob(pattern))
    return [(str(each.relative_to(path)), file_digest(each)) for each in inside if each.is_file()]


def _words(local: _Local, path: Path, spare: Path) -> list[str]:
    """`spare` is where a requirements file can be written."""
    if local.option in files.NESTED:
        text, option = files.read(path)[0], local.option
    elif " -" in local.rest:  # Options for one requirement work only in a file.
        line = f"-e {shlex.quote(str(path))}" if local.option else str(path)
        text, option = line + local.rest, "-r"
    else:
        return [*filter(None, [local.option]), f"{path}{local.rest}"]
    spare.write_text(text, "utf-8-sig")  # Without the mark, pip goes by the locale.
    return [option, str(spare)]
