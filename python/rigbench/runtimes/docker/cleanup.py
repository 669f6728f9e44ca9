"""Removing a trial's container, and giving the files it wrote back to the host's user."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from rigbench.errors import RigbenchError
from rigbench.runtimes.docker.engine import connect, engine_problem, explained, has_security_option
from rigbench.runtimes.docker.options import bind, is_root

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

_OWNER_LABEL = "rigbench.owner"
_LEFTOVERS_LABEL = "rigbench.leftovers"
_MOST_PATHS = 200  # Beyond this many, one recursive chown of the folder is quicker.
_CLOCK_SKEW_S = 300  # A network file system stamps files by its own clock.


class CleanupNote(TypedDict):
    """Kept in a label, so that a later agent can tidy up after one that was killed."""

    scratch: str
    written: list[str]  # Host folders that the container may write to.
    uid: int
    gid: int
    since: float


def labels(owner: str, leftovers: CleanupNote) -> dict[str, str]:
    return {_OWNER_LABEL: owner, _LEFTOVERS_LABEL: json.dumps(leftovers)}


def remove_orphans(owner: str) -> None:
    """Remove the containers of trials that carried this `owner`."""
    if not owner or engine_problem():
        return
    with closing(connect()) as client, explained("cannot remove an earlier run's container"):
        mine = {"label": f"{_OWNER_LABEL}={owner}"}
        for container in client.containers.list(all=True, filters={**mine}, ignore_removed=True):
            remove(client, container)


def remove(client: DockerClient, container: Container) -> None:
    from docker.errors import NotFound

    with suppress(NotFound):
        container.remove(force=True, v=True)
    leftovers: CleanupNote = json.loads(container.labels[_LEFTOVERS_LABEL])
    try:
        _hand_back(client, container, leftovers)
    finally:
        shutil.rmtree(leftovers["scratch"], ignore_errors=True)


def _hand_back(client: DockerClient, finished: Container, leftovers: CleanupNote) -> None:
    """Only root may change an owner, and a container of the same image is our one way to root.

    It is a fresh one without the spec's volumes, so that `chown -R` cannot stray into them.
    """
    paths: list[str] = []
    mounts = []
    for index, folder in enumerate(map(Path, leftovers["written"])):
        inside = f"/rigbench/{index}"
        foreign = [f"{inside}/{path.relative_to(folder)}" for path in _foreign(folder, leftovers)]
        if foreign:
            paths += foreign if len(foreign) <= _MOST_PATHS else [inside]
            mounts.append(bind(folder, inside))
    if not paths:
        return
    rootless = has_security_option(client.info(), "rootless")
    owner = "0:0" if rootless else f"{leftovers['uid']}:{leftovers['gid']}"
    script = 'chown -hR "$0" "$@"'
    if not is_root(finished.attrs["Config"]["User"]):
        script += ' && { chmod -R g+rwX "$@"; :; }'  # Its next trial gets in by the group.
    helper = client.containers.create(
        finished.attrs["Image"],
        entrypoint=["/bin/sh", "-c", script, owner, *paths],
        user="0",
        mounts=mounts,  # type: ignore[arg-type]
        network_mode="none",
        userns_mode=finished.attrs["HostConfig"]["UsernsMode"],
        environment={"NVIDIA_VISIBLE_DEVICES": "void"},
        labels=finished.labels,
    )
    try:
        helper.start()
        if helper.wait()["StatusCode"]:
            folders = " and ".join(mount["Source"] for mount in mounts)
            raise RigbenchError(f"cannot take back the files that a container wrote in {folders}")
    finally:
        helper.remove(force=True, v=True)


def _foreign(folder: Path, leftovers: CleanupNote) -> Iterator[Path]:
    """The topmost new entries that belong to another user."""
    since = leftovers["since"] - _CLOCK_SKEW_S
    folders = [folder]
    while folders:
        folder = folders.pop()
        with suppress(OSError), os.scandir(folder) as entries:
            # A data set can hold a million files: skip those of folders that gained none.
            gained = folder.stat().st_mtime >= since
            for entry in entries:
                if gained and entry.stat(follow_symlinks=False).st_uid != leftovers["uid"]:
                    if entry.stat(follow_symlinks=False).st_ctime >= since:
                        yield Path(entry)
                elif entry.is_dir(follow_symlinks=False):
                    folders.append(Path(entry))
