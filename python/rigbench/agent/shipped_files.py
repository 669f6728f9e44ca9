"""The spec's files on a host: one archive for each file or folder, named by its content."""

from __future__ import annotations

import os
import shutil
import tarfile
from pathlib import Path

from rigbench.agent.users import acting_as
from rigbench.model.plan import Plan, PlannedCase, Upload, containers
from rigbench.runtimes.request import RunAs

CONTENT = "content"  # The name of the file or folder inside each archive.


def case_uploads(case: PlannedCase) -> list[Upload]:
    builds = [container["build"] for container in containers(case) if container["build"]]
    return [
        *case["files"],
        *(entry for entry in case["pip"] if not isinstance(entry, str)),
        *(build["folder"] for build in builds if build["folder"]),
    ]


def plan_uploads(plan: Plan) -> list[Upload]:
    return [upload for case in plan["cases"] for upload in case_uploads(case)]


class Uploads:
    def __init__(self, home: Path) -> None:
        self.folder = home / "uploads"

    def lacking(self, plan: Plan) -> list[str]:
        digests = {upload["digest"] for upload in plan_uploads(plan)}
        return sorted(digest for digest in digests if not (self.folder / digest).exists())

    def add(self, digest: str, archive: Path) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self.folder / f".{digest}.{os.urandom(4).hex()}"
        try:
            shutil.copyfile(archive, partial)
            partial.replace(self.folder / digest)
        finally:
            partial.unlink(missing_ok=True)

    def unpack(self, upload: Upload, folder: Path, user: RunAs | None) -> Path:
        """Put a copy that the user owns at `folder`/name, and return that path."""
        stored = self.folder / upload["digest"]
        stored.touch()  # For `rigbench clean`, which goes by last use.
        with tarfile.open(stored) as archive, acting_as(user):
            for member in archive:
                path = folder / upload["name"] / Path(member.name).relative_to(CONTENT)
                (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
                if source := archive.extractfile(member):
                    with path.open("wb") as copy:
                        shutil.copyfileobj(source, copy)
                    path.chmod(member.mode)
        return folder / upload["name"]
