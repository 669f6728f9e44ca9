"""Finds a library's files for a host's Python: the controller's own copy, or else a download."""

from __future__ import annotations

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging import tags
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from rigbench.errors import RigbenchError
from rigbench.paths import cache_folder


@dataclass(frozen=True)
class Target:
    python: str  # "3.9"
    machine: str  # "x86_64"
    libc: str  # "glibc2.36" or "musl"

    def platforms(self) -> list[str]:
        if not self.libc.startswith("glibc"):
            return [f"musllinux_1_{minor}_{self.machine}" for minor in (2, 1)]
        newest = int(self.libc.split(".")[1])
        names = [f"manylinux_2_{minor}" for minor in range(newest, 4, -1)]
        return [f"{name}_{self.machine}" for name in (*names, "manylinux2014", "manylinux2010")]

    def wheel_tags(self) -> set[tags.Tag]:
        version = tuple(int(part) for part in self.python.split("."))
        platforms = self.platforms()
        if sys.platform == "linux" and platform.machine() == self.machine:
            platforms.append(f"linux_{self.machine}")  # The tag of what pip built from source.
        abi = "cp{}{}".format(*version)
        return {
            *tags.cpython_tags(version, [abi], platforms),
            *tags.compatible_tags(version, abi, platforms),
        }


def library_files(library: str, target: Target) -> dict[str, Path]:
    """The files of a library and of all it requires, by their place on the import path."""
    return _installed_files(library, target) or _downloaded_files(library, target)


def _installed_files(library: str, target: Target) -> dict[str, Path] | None:
    try:
        found = metadata.distribution(library)
    except metadata.PackageNotFoundError:
        return None
    if not found.files or not _runs_on(found, target):
        return None
    files = {
        str(file): Path(str(file.locate()))
        for file in found.files
        if not {"..", "__pycache__", "tests"} & set(file.parts)
    }
    host = {"python_version": target.python, "sys_platform": "linux", "extra": ""}
    for requirement in map(Requirement, found.requires or ()):
        if requirement.marker is None or requirement.marker.evaluate(host):
            required = _installed_files(requirement.name, target)
            if required is None:
                return None
            files.update(required)
    return files


def _runs_on(found: metadata.Distribution, target: Target) -> bool:
    wheel = (found.read_text("WHEEL") or "").splitlines()
    offered = {tag for line in wheel if line[:5] == "Tag: " for tag in tags.parse_tag(line[5:])}
    pythons = SpecifierSet(",".join(found.metadata.get_all("Requires-Python") or ()))
    return f"{target.python}.99" in pythons and bool(offered & target.wheel_tags())


def _downloaded_files(library: str, target: Target) -> dict[str, Path]:
    version = metadata.version(library)
    name = f"{library}-{version}-{target.python}-{target.machine}-{target.libc}"
    folder = cache_folder() / "downloads" / name
    if not folder.is_dir():
        _download(f"{library}<={version}", target, folder)
    return {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}


def _download(requirement: str, target: Target, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as staging:
        pip = subprocess.run(
            [
                *(sys.executable, "-m", "pip", "download", "--quiet", "--no-input"),
                *("--only-binary=:all:", f"--python-version={target.python}.99"),
                *(f"--platform={name}" for name in target.platforms()),
                *("--dest", staging, requirement),
            ],
            capture_output=True,
            text=True,
        )
        if pip.returncode:
            raise RigbenchError(
                f"the controller could not download {requirement} for Python {target.python} on "
                f"{target.machine}. It needs a package index (or PIP_FIND_LINKS) once for each "
                f"kind of host. pip said: {pip.stderr.strip()[-500:]}"
            )
        # Not `pip install --target`, which picks releases for the controller's own Python.
        for wheel in Path(staging).glob("*.whl"):
            shutil.unpack_archive(wheel, f"{staging}/files", "zip")
        try:
            os.rename(f"{staging}/files", folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another run was quicker.
                raise
