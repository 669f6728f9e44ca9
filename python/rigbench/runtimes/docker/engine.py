"""Reaching this host's Docker engine, and saying why that fails."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rigbench.errors import RigbenchError
from rigbench.linux.system import user_name
from rigbench.model.reason import Reason, Unavailable

if TYPE_CHECKING:
    from docker import DockerClient

# Creating or removing a container of a large image can take minutes on a busy disk.
_API_TIMEOUT_S = 600
_PROBE_TIMEOUT_S = 10
_SCHEME = "unix://"


def engine_problem() -> str | None:
    """Why containers cannot run here, with the fix; None if they can."""
    try:
        engine_version()
    except Unavailable as error:
        return str(error)
    return None


def engine_version() -> str:
    """Asks over the bare socket, as importing the SDK would slow every run down."""
    path, install = _socket_path(), f"rigbench provision --tags docker -e user={user_name()}"
    try:
        with closing(HTTPConnection("docker")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(_PROBE_TIMEOUT_S)
            connection.sock.connect(path)
            connection.request("GET", "/version")
            return str(json.load(connection.getresponse())["Version"])
    except FileNotFoundError:
        why = Reason("not_installed", f"there is no Docker engine at {path}", install)
    except PermissionError:
        why = Reason("no_permission", f"this user may not open {path}", install)
    except (OSError, HTTPException, ValueError, KeyError) as error:
        problem = f"the Docker engine at {path} does not answer ({error})"
        why = Reason("unreadable", problem, "sudo systemctl restart docker")
    raise Unavailable(why)


def connect() -> DockerClient:
    engine_version()
    try:
        import docker
    except ImportError as error:
        raise RigbenchError(f"cannot load the docker SDK: {error}") from error
    with explained("cannot reach Docker"):
        return docker.DockerClient(_SCHEME + _socket_path(), timeout=_API_TIMEOUT_S)


@contextmanager
def explained(
    doing: str, kind: type[RigbenchError] = RigbenchError, advice: Mapping[str, str] | None = None
) -> Iterator[None]:
    """Turn the SDK's errors into a sentence: the engine's words, and the advice keyed by them."""
    from docker.errors import DockerException
    from requests import RequestException
    from urllib3.exceptions import HTTPError

    try:
        yield
    except (DockerException, RequestException, HTTPError) as error:
        said = str(getattr(error, "explanation", None) or error)
        fixes = [fix for words, fix in (advice or {}).items() if words in said]
        raise kind("; ".join([f"{doing}: {said}", *fixes])) from error


def has_security_option(info: dict[str, Any], name: str) -> bool:
    return any(f"name={name}" in text.split(",") for text in info.get("SecurityOptions") or ())


def _socket_path() -> str:
    address = os.environ.get("DOCKER_HOST") or _context_address() or "unix:///var/run/docker.sock"
    if not address.startswith(_SCHEME):
        # Its containers would run on a machine other than the one whose energy is read.
        raise Unavailable(
            Reason(
                "unsupported",
                "Docker is set to an engine that is not on a local socket",
                "unset DOCKER_HOST; docker context use default",
            )
        )
    return address[len(_SCHEME) :]


def _context_address() -> str | None:
    """The engine chosen with `docker context use`, which is how rootless Docker sets itself up."""
    with suppress(OSError, RuntimeError, ValueError, LookupError, TypeError, AttributeError):
        folder = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker")
        name = os.environ.get("DOCKER_CONTEXT")
        name = name or json.loads((folder / "config.json").read_bytes())["currentContext"]
        meta = folder / "contexts" / "meta" / sha256(name.encode()).hexdigest() / "meta.json"
        return str(json.loads(meta.read_bytes())["Endpoints"]["docker"]["Host"])
    return None
