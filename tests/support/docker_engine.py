"""A real, private Docker engine with one small image, and no network."""

import io
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest

from tests.support.docker_image import root_file_system

IMAGE = "rigbench-test:latest"


@dataclass(frozen=True)
class Engine:
    socket: Path
    client: docker.DockerClient
    image: str = IMAGE

    @property
    def env(self) -> dict[str, str]:
        """For `monkeypatch.setenv`, or an inventory's `rigbench_env`."""
        return {"DOCKER_HOST": f"unix://{self.socket}"}

    def admit(self, uid: int) -> None:
        """Let this unprivileged user in, in place of any earlier one."""
        os.chown(self.socket, uid, -1)

    def derive(self, instructions: str) -> str:
        """The id of an image made of ours and these Dockerfile lines."""
        dockerfile = io.BytesIO(f"FROM {self.image}\n{instructions}".encode())
        return self.client.images.build(fileobj=dockerfile, rm=True)[0].id

    def containers(self) -> list:
        return self.client.containers.list(all=True)


def find_dockerd() -> str | None:
    """None too for a user who could not run it."""
    return None if os.geteuid() else shutil.which("dockerd", path=f"{os.environ['PATH']}:/usr/sbin")


@pytest.fixture(scope="session")
def docker_engine():
    if not (dockerd := find_dockerd()):
        pytest.skip("a private Docker engine needs root and dockerd")
    with private_engine(dockerd) as engine:
        yield engine


@contextmanager
def private_engine(dockerd: str):
    # Not under pytest's folder: a socket's path is limited to about 100 bytes.
    with (
        tempfile.TemporaryDirectory(prefix="rbd-") as folder,
        _running(dockerd, Path(folder)) as socket,
        closing(docker.DockerClient(f"unix://{socket}", timeout=300)) as client,
    ):
        client.api.import_image_from_file(str(root_file_system()), *IMAGE.split(":"))
        yield Engine(socket, client)


@contextmanager
def _running(dockerd: str, folder: Path):
    folder.chmod(0o755)
    socket, log, config = folder / "sock", folder / "log", folder / "daemon.json"
    config.write_text("{}")
    command = ["setpriv", "--pdeathsig", "TERM"]  # If the tests are killed, it goes with them.
    # In a network namespace of its own it can neither reach a registry nor touch our firewall.
    command += ["unshare", "--net", "sh", "-c", 'ip link set lo up; exec "$@"', "sh", dockerd]
    command += [f"--data-root={folder}/data", f"--exec-root={folder}/exec"]
    command += [f"--pidfile={folder}/pid", f"--config-file={config}", f"--host=unix://{socket}"]
    command += ["--iptables=false", "--bridge=none", "--shutdown-timeout=1"]
    with log.open("w") as output:
        daemon = subprocess.Popen(
            command, stdout=output, stderr=output, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        )
    try:
        while "API listen on" not in log.read_text():
            assert daemon.poll() is None, log.read_text()
            time.sleep(0.05)
        yield socket
    finally:
        daemon.terminate()
        daemon.wait()
        # A container on the host's network leaves this mounted.
        subprocess.run(["umount", f"{folder}/exec/netns/default"], capture_output=True)
