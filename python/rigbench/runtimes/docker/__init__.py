"""The runtime for Docker's containers. The docker SDK is imported only when one is used."""

from __future__ import annotations

from rigbench.runtimes.docker.cleanup import remove_orphans
from rigbench.runtimes.docker.images import image_id, prepare_image
from rigbench.runtimes.docker.launcher import ContainerLauncher
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Launch, Launcher


class DockerRuntime:
    prepare_image = staticmethod(prepare_image)
    image_id = staticmethod(image_id)
    remove_orphans = staticmethod(remove_orphans)

    def inherited(self, request: TrialRequest) -> dict[str, str]:
        return {}

    def launch(self, launch: Launch) -> Launcher:
        return ContainerLauncher(launch)
