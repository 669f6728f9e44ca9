"""Proof that containers run and see the GPUs, with an image made from the host's own files."""

from __future__ import annotations

import io
import os
import pwd
import re
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.provision import nvidia_state
from rigbench.provision.proofs import NothingToProve

_PROGRAM = "/bin/echo"
# The toolkit brings nvidia-smi into a container, but not the C libraries that it needs.
_NVIDIA_SMI_NEEDS = ("libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1")
_FIRST_WITH_CDI = (26, 1)  # Older engines cannot read the specifications that the toolkit writes.


def prove_docker(user: str | None) -> str:
    try:
        with _image() as image:
            said = _run(image, [], _PROGRAM, "proof", **_as_user(user))
        version = _engine_version()
    except programs.ProgramFailed as error:
        raise RigbenchError(f"no container runs: {error} See `journalctl -u docker`.") from error
    if said != "proof":
        raise RigbenchError(f"a container printed {said!r} in place of 'proof'")
    return f"Docker {version} ran a container" + (f" for {user}" if user else "") + _store_remark()


def _store_remark() -> str:
    said = programs.run("docker", "info", "--format", "{{.DockerRootDir}}\n{{.DriverStatus}}")
    root, _, status = said.partition("\n")
    if root == "/var/lib/docker" or "io.containerd.snapshotter" not in status:
        return ""
    return (
        f"; its images are in containerd's own folder, not in {root}: to start afresh there, set "
        "features.containerd-snapshotter to false in docker_settings"
    )


def prove_gpu_containers() -> str:
    if not programs.find("dockerd"):
        raise NothingToProve("installed and registered, but there is no Docker: add --tags docker")
    expected = nvidia_state.listed_gpus(programs.output_or_none("nvidia-smi", "-L"))
    if not expected:
        raise RigbenchError("the host itself sees no GPU: put nvidia_driver right first")
    version = _engine_version()
    ways = {"--gpus": ["--gpus", "all"]}
    if tuple(map(int, re.findall(r"\d+", version)[:2])) >= _FIRST_WITH_CDI:
        ways["CDI"] = ["--device", "nvidia.com/gpu=all"]
    with _image() as image:
        for way, flags in ways.items():
            try:
                seen = nvidia_state.listed_gpus(_run(image, flags, "nvidia-smi", "-L"))
            except programs.ProgramFailed as error:
                raise RigbenchError(f"no container gets a GPU through {way}: {error}") from error
            if seen != expected:
                raise RigbenchError(
                    f"through {way} a container sees {len(seen)} of {len(expected)} GPUs: "
                    "run `systemctl restart nvidia-cdi-refresh docker`"
                )
    lack = "" if "CDI" in ways else f"; Docker {version} is too old for CDI"
    return f"a container saw {len(expected)} GPU(s) through {' and '.join(ways)}{lack}"


def _engine_version() -> str:
    return programs.run("docker", "version", "--format", "{{.Server.Version}}")


def _run(image: str, flags: list[str], *command: str, **options: Any) -> str:
    return programs.run(
        "docker", "run", "--rm", "--network", "none", *flags, image, *command, **options
    )


def _as_user(user: str | None) -> dict[str, Any]:
    """With the groups that the user's next login will have."""
    if not user:
        return {}
    entry = pwd.getpwnam(user)
    groups = os.getgrouplist(user, entry.pw_gid)
    # The user's own configuration may point the client at another engine.
    env = {"DOCKER_CONFIG": "/nonexistent"}
    return {"user": user, "group": entry.pw_gid, "extra_groups": groups, "cwd": "/", "env": env}


@contextmanager
def _image() -> Iterator[str]:
    """A few megabytes, so that the proof needs no registry."""
    libraries = [Path(x) for x in re.findall(r"(/\S+) \(0x", programs.run("ldd", _PROGRAM))]
    beside = [library.with_name(name) for library in libraries for name in _NVIDIA_SMI_NEEDS]
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w", dereference=True) as tar:
        for file in {Path(_PROGRAM), *libraries, *filter(Path.exists, beside)}:
            tar.add(file)
    image = programs.run("docker", "import", "-", input=archive.getvalue())
    try:
        yield image
    finally:
        programs.output_or_none("docker", "rmi", image)
