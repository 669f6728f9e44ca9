"""Workloads in Docker containers. The docker SDK is imported only when one is used."""

from rigbench.runtimes.docker.cleanup import remove_orphans
from rigbench.runtimes.docker.engine import engine_problem, engine_version
from rigbench.runtimes.docker.images import image_id, prepare_image
from rigbench.runtimes.docker.launcher import ContainerLauncher

__all__ = [
    "ContainerLauncher",
    "engine_problem",
    "engine_version",
    "image_id",
    "prepare_image",
    "remove_orphans",
]
