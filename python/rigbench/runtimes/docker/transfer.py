"""Copying the workload's files into the image's WORKDIR, and its artifacts out."""

from __future__ import annotations

import os
import tarfile
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from rigbench.runtimes.containers import check_outside

if TYPE_CHECKING:
    from docker.models.containers import Container

    from rigbench.runtimes.artifacts import Artifacts

_DELETED = 2  # A kind of change, in the engine's list of them.


def copy_in(container: Container, source: Path, workdir: str, mounted: Sequence[str]) -> None:
    """Merge as COPY does. A mount would hide the image's own folders of the same names."""
    entries = list(_leaves(source))
    if not entries:
        return
    with tempfile.TemporaryFile() as archive:
        with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
            for path in entries:
                name = path.relative_to(source)
                check_outside(mounted, workdir, name)
                tar.add(path, str(name), recursive=False, filter=_for_any_user)
        archive.seek(0)
        container.put_archive(workdir, archive)


def has(container: Container, path: str) -> bool:
    api = container.client.api  # type: ignore[union-attr]
    url = f"{api.base_url}/v{api.api_version}/containers/{container.id}/archive"
    return bool(api.head(url, params={"path": path}).ok)  # The SDK can only download it.


def copy_out(container: Container, workdir: str, artifacts: Artifacts, since: float) -> None:
    """Fetch the matching files that the workload wrote under `workdir`."""
    changes = container.diff() or []
    changed = {
        PurePosixPath(str(change["Path"])) for change in changes if change["Kind"] != _DELETED
    }
    folders = {parent for path in changed for parent in path.parents}
    for path in sorted(changed - folders):
        if not path.is_relative_to(workdir):
            continue
        name = path.relative_to(workdir)
        if artifacts.wants(name):
            with artifacts.excused(name):  # The engine's errors are OSErrors too.
                _fetch(container, path, since, artifacts, name)


def _fetch(
    container: Container, path: PurePosixPath, since: float, kept: Artifacts, name: PurePosixPath
) -> None:
    chunks, stat = container.get_archive(str(path))
    if stat and stat["mode"] >> 31:  # Go's flag for a folder: here an empty one, or a mount point.
        return
    with tempfile.TemporaryFile() as archive:
        archive.writelines(chunks)
        archive.seek(0)
        with tarfile.open(fileobj=archive) as tar:
            member = tar.next()
            if not member or member.mtime < int(since):
                return
            if member.isfile() and (content := tar.extractfile(member)):
                kept.keep(name, content)
            else:
                kept.note(name, "is a link, or otherwise not a regular file")


def _leaves(folder: Path) -> Iterator[Path]:
    """Other folders are left out, so that the image's keep their owners, modes and links."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        yield from (Path(parent, name) for name in files)
        if not folders and not files and Path(parent) != folder:
            yield Path(parent)


def _for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.mode = 0o755 if member.mode & 0o100 else 0o644
    return member
