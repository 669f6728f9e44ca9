"""The bundle: rigbench's host-side code and its libraries, as one archive for one kind of host."""

from __future__ import annotations

import functools
import hashlib
import os
import zipfile
from importlib import metadata
from pathlib import Path

from rigbench.controller.locking import locked
from rigbench.paths import PACKAGE

_HOST_SIDE = (
    "__init__.py",
    "_version.py",
    "errors.py",
    "http_client.py",
    "probe.py",
    "text.py",
    "agent",
    "gpu",
    "linux",
    "logs",
    "masking",
    "measuring",
    "meters",
    "model",
    "monitors",
    "provision",
    "runtimes",
    "schedulers",
    "store",
)


def _libraries(with_docker: bool) -> list[str]:
    return ["psutil", "nvidia-ml-py", *(["docker"] if with_docker else [])]


def _sources() -> dict[str, Path]:
    paths = [PACKAGE / name for name in _HOST_SIDE]
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*.py"))]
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
            partial = path.with_name(f"{path.name}.{os.getpid()}")
            with zipfile.ZipFile(
                partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
            ) as out:
                for name, file in files.items():
                    out.write(file, name)
            os.replace(partial, path)
    return path
