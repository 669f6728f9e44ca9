"""The code that takes the lock for jobs, as a copy that the runner's user can import.

The runtime itself will not do: it may lie in root's home, and it is a cache that gets cleaned.
"""

from __future__ import annotations

import shutil
from pathlib import Path

import psutil

_PACKAGES = ("", "host", "host/ci", "results")
_MODULES = (
    "errors",
    "host/ci/github_hook",
    "host/ci/gitlab_keeper",
    "host/ci/job_lock",
    "host/lock",
    "results/files",
)


def is_current(folder: Path) -> bool:
    return all(
        (folder / name).is_file() and (folder / name).read_bytes() == content
        for name, content in _contents().items()
    )


def install(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for name, content in _contents().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _contents() -> dict[Path, bytes]:
    ours, theirs = Path(__file__).parents[2], Path(psutil.__file__).parent
    contents = {Path("rigbench", package, "__init__.py"): b"" for package in _PACKAGES}
    for module in _MODULES:
        contents[Path("rigbench", f"{module}.py")] = (ours / f"{module}.py").read_bytes()
    for file in theirs.iterdir():
        if file.suffix in (".py", ".so"):
            contents[Path("psutil", file.name)] = file.read_bytes()
    return contents
