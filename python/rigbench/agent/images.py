"""The runtime for an image, with this host's place for the images that Apptainer pulls."""

from __future__ import annotations

from rigbench.agent.users import acting_as
from rigbench.agent.workspace import Workspace
from rigbench.runtimes.runtime import ContainerRuntime, ImageCache, container_runtime

IMAGES = "images"


def runtime_for(image: str | None, workspace: Workspace) -> ContainerRuntime:
    cache = ImageCache(workspace.home / IMAGES, lambda: acting_as(workspace.user))
    return container_runtime(image, cache)
