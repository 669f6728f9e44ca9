"""Apptainer as a `ContainerRuntime`."""

from __future__ import annotations

from pathlib import Path

from rigbench.errors import RigbenchError
from rigbench.linux.orphans import end_orphans
from rigbench.model.plan import Container
from rigbench.runtimes.apptainer.images import CachedImage
from rigbench.runtimes.apptainer.launcher import ApptainerLauncher
from rigbench.runtimes.request import RunAs, TrialRequest
from rigbench.runtimes.runtime import ImageCache, Launch, Launcher


class ApptainerRuntime:
    def __init__(self, cache: ImageCache | None) -> None:
        self._cache = cache

    def prepare_image(
        self, container: Container, source: Path | None, user: RunAs | None, scratch: Path
    ) -> str:
        if not container["image"]:
            raise RigbenchError(
                "`build:` needs Docker, and this host uses Apptainer; build the image elsewhere, "
                "and name it in `image:`, in a registry or as docker-archive:/PATH"
            )
        assert self._cache
        return str(CachedImage(container["image"], self._cache, source).prepare(user))

    def image_id(self, name: str) -> str | None:
        try:
            return CachedImage(name, self._cache).digest() if self._cache else None
        except RigbenchError:  # Its file has gone, or is among `files`, which have digests.
            return None

    def inherited(self, request: TrialRequest) -> dict[str, str]:
        return {}

    def launch(self, launch: Launch) -> Launcher:
        return ApptainerLauncher(launch)

    def remove_orphans(self, owner: str) -> None:
        end_orphans(owner)
