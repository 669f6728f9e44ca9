"""What is shipped to a host: an archive for each revision, file or folder, named by content."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from pathlib import Path

from rigbench.model.plan import Plan, PlannedCase, Source, Upload, containers
from rigbench.store.files import replacing

UPLOADS = "uploads"  # The folder in rigbench_home.
CONTENT = "content"  # The name of the file or folder inside each archive.


def case_uploads(case: PlannedCase) -> Iterator[Upload]:
    yield from case["files"]
    yield from (entry for entry in case["pip"] if not isinstance(entry, str))
    builds = [container["build"] for container in containers(case) if container["build"]]
    yield from (build["folder"] for build in builds if build["folder"])


def plan_uploads(plan: Plan) -> Iterator[Upload]:
    return (upload for case in plan["cases"] for upload in case_uploads(case))


def plan_sources(plan: Plan) -> Iterator[Source]:
    return (case["source"] for case in plan["cases"] if "source" in case)


def lacking(home: Path, plan: Plan) -> list[str]:
    digests = {upload["digest"] for upload in plan_uploads(plan)}
    digests |= {source["digest"] for source in plan_sources(plan)}
    return sorted(digest for digest in digests if not (home / UPLOADS / digest).exists())


def add(home: Path, digest: str, archive: str) -> None:
    (home / UPLOADS).mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(home / UPLOADS / digest) as partial:
        shutil.copyfile(archive, partial)
