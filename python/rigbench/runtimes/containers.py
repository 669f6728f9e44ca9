"""What a container looks like from inside, under either runtime."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePath, PurePosixPath

from rigbench.runtimes.runtime import LaunchError

GRACE_S = 5.0  # Between SIGTERM and SIGKILL.
# Docker's own working directory would be made if missing, and so hide a typo.
_ENTER = (
    '_rigbench_in={}; cd "$_rigbench_in" 2>/dev/null || {{ _rigbench_up=$_rigbench_in; '
    'while _rigbench_up=${{_rigbench_up%/*}}; ! cd "$_rigbench_up/" 2>/dev/null; '
    'do [ "$_rigbench_up" ] || break; done; '
    'set -- *; [ -e "$1" ] || set -- nothing; '
    'printf "%.480s" "cwd: there is no folder $_rigbench_in to enter; $PWD has $*"; exit 1; }}'
)


def enter(folder: str) -> str:
    """Shell that enters the folder, or prints what is there in its place and exits."""
    return _ENTER.format(shlex.quote(folder))


def mount_point(variable: str) -> str:
    """Fixed, since the host's path may lie under a home that the image's user cannot enter."""
    return f"/{variable.lower().replace('_', '/')}"


def split_volume(volume: str, home: str) -> tuple[str, str, bool]:
    """The host's path or a volume's name, the path inside, and whether it is read-only."""
    source, _, rest = volume.partition(":")
    target, _, mode = rest.partition(":")
    if not source or not target.startswith("/") or mode not in ("", "ro", "rw"):
        raise LaunchError(f"the volume {volume!r} is not HOST:/CONTAINER or HOST:/CONTAINER:ro")
    if source == "~" or source.startswith("~/"):
        source = home + source[1:]
    return source, target, mode == "ro"


def check_outside(mounted: Iterable[str], workdir: str, name: PurePath) -> None:
    for target in mounted:
        if PurePosixPath(workdir, name).is_relative_to(target):
            raise LaunchError(
                f"the file {name} would be written into the volume at {target}; "
                "mount the volume elsewhere, or take the file out of `files`"
            )


def on_host(path: PurePosixPath, bound: Mapping[str, str]) -> Path | None:
    """Where the host has this path, given its folders by their paths in the container."""
    target = max(filter(path.is_relative_to, bound), key=len, default=None)
    return Path(bound[target], path.relative_to(target)) if target else None
