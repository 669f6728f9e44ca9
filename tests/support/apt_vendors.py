"""Stand-ins for Docker's and NVIDIA's repositories. Each gives the variables that select it."""

from __future__ import annotations

from pathlib import Path

from tests.support.apt_server import AptServer, build_deb

_NVIDIA_CTK = """#!/bin/sh
case "$1 $2" in
"cdi list") cat /var/run/cdi/nvidia.yaml 2> /dev/null || true ;;
"cdi generate") mkdir -p /var/run/cdi; echo nvidia.com/gpu=all > "${3#--output=}" ;;
*) exit 64 ;;
esac
"""
# A container here is just its command. With /etc/blind it is given no GPU.
_DOCKER = """#!/bin/sh
case "$1" in
ps) cat /etc/containers.running 2> /dev/null || true ;;
import) cat > /dev/null; echo sha256:1 ;;
version) dpkg-query -W -f '${Version}' docker-ce | sed 's/^5://; s/-.*//' ;;
run) while [ "$1" != sha256:1 ]; do shift; done; shift
     if [ "$1" = nvidia-smi ] && [ -e /etc/blind ]; then exit 0; fi; exec "$@" ;;
esac
"""
UNIT = "[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n"


def docker_repository(server: AptServer, folder: Path, suite: str) -> dict[str, str]:
    engine = {"/usr/bin/dockerd": "#!/bin/sh\n", "/usr/lib/systemd/system/docker.service": UNIT}
    others = ("containerd.io", "docker-buildx-plugin", "docker-compose-plugin")
    debs = [build_deb(folder, name, "1.0") for name in others]
    for version in (f"5:28.3.0-1~{suite}", f"5:29.0.0-1~{suite}"):
        debs += [
            build_deb(folder, "docker-ce", version, engine, postinst="groupadd -fr docker"),
            build_deb(folder, "docker-ce-cli", version, {"/usr/bin/docker": _DOCKER}),
        ]
    server.add_file("docker/gpg", server.key)
    return {"docker_repository_url": server.add_repository("docker", debs, suite, "stable")}


def toolkit_repository(server: AptServer, folder: Path) -> dict[str, str]:
    programs = {
        "/usr/bin/nvidia-ctk": _NVIDIA_CTK,
        "/usr/bin/nvidia-container-runtime": "#!/bin/sh\n",
    }
    others = ("nvidia-container-toolkit", "libnvidia-container-tools", "libnvidia-container1")
    debs = [build_deb(folder, name, "1.20.0-1") for name in others]
    debs.append(build_deb(folder, "nvidia-container-toolkit-base", "1.20.0-1", programs))
    return {
        "nvidia_runtime_repository_url": server.add_repository("toolkit/amd64", debs),
        "nvidia_runtime_key_url": server.add_file("toolkit/gpgkey", server.key),
    }
