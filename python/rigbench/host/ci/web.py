"""The little HTTP that the CI runners need, on hosts and on the controller."""

from __future__ import annotations

import hashlib
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import IO, Any

from rigbench.errors import RigbenchError

TIMEOUT_S = 60
MAX_REPLY_BYTES = 8 * 2**20


class Refused(RigbenchError):
    """The server answered with an error."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would hand the token to whichever server a redirect names."""

    def redirect_request(self, *arguments: Any, **options: Any) -> None:
        return None


def call(method: str, url: str, *, token: str = "", body: Mapping[str, Any] | None = None) -> Any:
    """One request to a JSON API; None for an empty reply."""
    headers = {"Accept": "application/json", "Content-Type": "application/json"}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    data = None if body is None else json.dumps(body).encode()
    reply = _read(urllib.request.Request(url, data, headers, method=method), _NoRedirects)
    try:
        return json.loads(reply) if reply else None
    except ValueError:
        raise RigbenchError(f"{url} did not answer with JSON; is the address right?") from None


def read_text(url: str) -> str:
    return _read(urllib.request.Request(url)).decode(errors="replace")


def download(url: str, sha256: str, target: IO[bytes]) -> None:
    """Fill `target` and rewind it, or raise if what came is not what the checksum names."""
    digest = hashlib.sha256()
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as reply:
            while chunk := reply.read(2**20):
                digest.update(chunk)
                target.write(chunk)
    except (OSError, HTTPException) as error:
        raise RigbenchError(f"cannot download {url}: {error}") from None
    if digest.hexdigest() != sha256:
        raise RigbenchError(
            f"{url} has SHA-256 {digest.hexdigest()}, not {sha256}, and was not installed; "
            "check the mirror and the checksum"
        )
    target.seek(0)


def _read(request: urllib.request.Request, *handlers: type[urllib.request.BaseHandler]) -> bytes:
    what = f"{request.get_method()} {request.full_url}"
    try:
        with urllib.request.build_opener(*handlers).open(request, timeout=TIMEOUT_S) as reply:
            return bytes(reply.read(MAX_REPLY_BYTES))
    except urllib.error.HTTPError as error:
        with error:
            raise Refused(f"{what} gave {error.code} ({_why(error)})", error.code) from None
    except (OSError, HTTPException) as error:
        raise RigbenchError(f"{what} failed: {getattr(error, 'reason', error)}") from None


def _why(error: urllib.error.HTTPError) -> str:
    if "Location" in error.headers:
        return f"moved to {error.headers['Location']}; use the new address"
    try:
        reply = json.loads(error.read(MAX_REPLY_BYTES))
        return str(reply.get("message") or reply["error"])[:300]
    except (OSError, ValueError, KeyError, AttributeError):
        return str(error.reason)
