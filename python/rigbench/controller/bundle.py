"""The bundle: rigbench's host-side code and its libraries, as one archive for one kind of host."""

from __future__ import annotations

import functools
import hashlib
from importlib import metadata
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from rigbench.controller.locking import locked
from rigbench.paths import PACKAGE
from rigbench.store.files import replacing

_CONTROLLER_ONLY = ("analysis", "ansible", "api", "ci", "cli", "controller", "report", "spec")
_NOT_SHIPPED = {*_CONTROLLER_ONLY, "_project", "__main__.py", "paths.py"}


def _libraries(with_docker: bool) -> list[str]:
    return ["psutil", "nvidia-ml-py", *(["docker"] if with_docker else [])]


def _sources() -> dict[str, Path]:
    folders = [path for path in PACKAGE.glob("*/") if path.name not in _NOT_SHIPPED]
    files = [file for file in PACKAGE.glob("*.py") if file.name not in _NOT_SHIPPED]
    files += [file for folder in folders for file in folder.rglob("*.py")]
    return {str(file.relative_to(PACKAGE.parent)): file for file in sorted(files)}


@functools.cache
def bundle_id(with_docker: bool) -> str:
    digest = hashlib.sha256()
    for name, file in _sources().items():
        digest.update(name.encode() + b"\0" + file.read_bytes() + b"\0")
    for library in _libraries(with_docker):
        digest.update(f"{library} {metadata.version(library)}".encode())
    return digest.hexdigest()[:16]


def bundle_archive(with_docker: bool, target: dict[str, str], folder: Path) -> Path:
    """Build the archive in `folder`, once however many hosts ask at the same time."""
    from rigbench.controller.libraries import Target, library_files

    path = folder / "-".join(["bundle", bundle_id(with_docker), *target.values()])
    with locked(folder):
        if not path.exists():
            files = _sources()
            for library in _libraries(with_docker):
                files.update(library_files(library, Target(**target)))
            with replacing(path) as partial, ZipFile(partial, "w", strict_timestamps=False) as out:
                for name, file in files.items():
                    out.write(file, name, ZIP_DEFLATED)
    return path
