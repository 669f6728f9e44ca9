"""Pulling and building images, before any trial."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections import deque
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rigbench.errors import RigbenchError
from rigbench.linux import programs
from rigbench.masking import logins
from rigbench.model.plan import Build, Container
from rigbench.runtimes.docker.engine import connect, explained
from rigbench.runtimes.request import RunAs
from rigbench.runtimes.runtime import needs_apptainer

if TYPE_CHECKING:
    from docker import DockerClient

_FULL_COMMIT = re.compile(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
_LOG_TAIL_CHUNKS = 20
_SCHEME = "docker://"  # As Apptainer's users write a name.


def prepare_image(
    container: Container,
    source: Path | None = None,
    user: RunAs | None = None,
    scratch: Path | None = None,
) -> str:
    """Pull the image if it is absent, or build it; return the name that it has here."""
    if needs_apptainer(container["image"]):
        raise RigbenchError(
            f"only Apptainer runs the image {container['image']}, "
            "and this host's rigbench_container_runtime is docker"
        )
    with closing(connect()) as client:
        if user and (config := Path(user.home, ".docker", "config.json")).is_file():
            client.api.reload_config(str(config))
        if container["build"]:
            return _build(client, container["build"], source, user, scratch)
        image = str(container["image"]).removeprefix(_SCHEME)
        with explained(doing := f"cannot pull the image {image}"):
            if not _is_present(client, image):
                _follow(client, client.api.pull(image, stream=True, decode=True), image, doing)
        return image


def image_id(name: str) -> str | None:
    """What this name stands for here; None if the image is absent, or the engine is."""
    with suppress(RigbenchError), closing(connect()) as client, explained("cannot find the image"):
        return str(client.images.get(name.removeprefix(_SCHEME)).id)
    return None


def _is_present(client: DockerClient, image: str) -> bool:
    from docker.errors import NotFound

    with suppress(NotFound):
        return bool(client.images.get(image))
    return False


def _build(
    client: DockerClient,
    build: Build,
    folder: Path | None,
    run_as: RunAs | None,
    scratch: Path | None,
) -> str:
    recipe = logins.without_logins(json.dumps([build, str(folder)], sort_keys=True))
    tag = f"rigbench-build:{hashlib.sha256(recipe.encode()).hexdigest()[:16]}"
    with explained("cannot build the image"):
        if folder is not None:
            _build_folder(client, build, folder, tag)
        elif not (_FULL_COMMIT.fullmatch(build["commit"] or "") and _is_present(client, tag)):
            with tempfile.TemporaryDirectory(prefix="rigbench-build-", dir=scratch) as checkout:
                _check_out(str(build["git"]), build["commit"] or "HEAD", Path(checkout), run_as)
                _build_folder(client, build, Path(checkout), tag)
    return tag


def _build_folder(client: DockerClient, build: Build, folder: Path, tag: str) -> None:
    context = folder / (build["subfolder"] or "")
    dockerfile = build["dockerfile"] or "Dockerfile"
    if not (context / dockerfile).is_file():
        wanted = Path(build["subfolder"] or "", dockerfile)
        raise RigbenchError(f"cannot build the image: its source has no {wanted}")
    # Under a name of its own, so that an earlier image cannot pass for this build's.
    fresh, doing = f"{tag}-{os.urandom(8).hex()}", "cannot build the image"
    log = client.api.build(
        path=str(context),
        dockerfile=dockerfile,
        buildargs=build["args"],
        tag=fresh,
        rm=True,
        forcerm=True,
        decode=True,
    )
    _follow(client, log, fresh, doing)
    repository, version = tag.split(":")
    client.api.tag(fresh, repository, version)
    client.api.remove_image(fresh)


def _follow(client: DockerClient, log: Iterable[dict[str, Any]], image: str, doing: str) -> None:
    """The engine reports a failure inside its stream, after a successful HTTP status."""
    tail: deque[str] = deque(maxlen=_LOG_TAIL_CHUNKS)
    for event in log:
        tail.append(event.get("stream", ""))
        if event.get("errorDetail") or event.get("error"):  # The second is deprecated.
            reason = (event.get("errorDetail") or {}).get("message") or event.get("error") or event
            output = re.sub(r"\x1b\[[0-9;]*m", "", "".join(tail))[-2000:]
            raise RigbenchError(f"{doing}: {reason}\n{output}".strip())
    if not _is_present(client, image):
        raise RigbenchError(f"{doing}: the engine ended without an image, and gave no reason")


def _check_out(url: str, commit: str, folder: Path, run_as: RunAs | None) -> None:
    """Uses the user's git, not the engine's, so that their keys and settings apply."""
    if not shutil.which("git"):
        raise RigbenchError("building from a git URL needs git; fix: sudo apt-get install git")
    env, identity = {"GIT_TERMINAL_PROMPT": "0"}, run_as.for_popen() if run_as else {}
    env |= logins.git_environment([url])
    url = logins.without_logins(url)
    if run_as:
        os.chown(folder, run_as.uid, run_as.gid)
        env["HOME"] = run_as.home

    def git(*arguments: str) -> None:
        try:
            programs.run("git", *arguments, cwd=folder, env=env, timeout=None, **identity)
        except programs.ProgramFailed as error:
            message = f"cannot check out {commit} of {url}: {error}"
            raise RigbenchError(logins.without_logins(message)) from None

    git("init", "--quiet")
    git("remote", "add", "--", "origin", url)
    try:
        git("fetch", "--quiet", "--depth=1", "--", "origin", commit)
        revision = "FETCH_HEAD"
    except RigbenchError:
        # An abbreviated commit can be resolved only against the whole history.
        git("fetch", "--quiet", "--tags", "origin")
        git("rev-parse", "--verify", f"{commit}^{{commit}}")
        revision = commit
    git("checkout", "--quiet", "--detach", revision, "--")
    git("submodule", "update", "--quiet", "--init", "--recursive")
    # As in Docker's own git builds; it differs on each fetch and would defeat the layer cache.
    shutil.rmtree(folder / ".git")
