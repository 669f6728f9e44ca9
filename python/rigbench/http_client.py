"""An HTTP client for JSON APIs and downloads, for hosts and the controller alike."""

from __future__ import annotations

import json
import shutil
import time
import urllib.error
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message
from email.utils import parsedate_to_datetime
from http.client import HTTPException
from pathlib import Path
from typing import Any

from rigbench.errors import RigbenchError
from rigbench.store.files import file_digest

TIMEOUT_S = 60
MAX_REPLY_BYTES = 8 * 2**20
RETRIES = 4
LONGEST_WAIT_S = 300  # For one request, all its retries together.


class Refused(RigbenchError):
    """An error status, other than a rate limit, which says nothing about the token."""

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


def download(url: str, sha256: str, file: Path) -> None:
    """Raises unless what came has this checksum."""
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_S) as reply, file.open("wb") as target:
            shutil.copyfileobj(reply, target)
    except (OSError, HTTPException) as error:
        raise RigbenchError(f"cannot download {url}: {error}; check the mirror and proxy") from None
    if (found := file_digest(file)) != sha256:
        raise RigbenchError(
            f"{url} has SHA-256 {found}, not {sha256}, and was not installed; "
            "check the mirror and the checksum"
        )


def _read(request: urllib.request.Request, *handlers: type[urllib.request.BaseHandler]) -> bytes:
    what = f"{request.get_method()} {request.full_url}"
    waited_s = 0.0
    for attempt in range(RETRIES + 1):
        try:
            with urllib.request.build_opener(*handlers).open(request, timeout=TIMEOUT_S) as reply:
                return bytes(reply.read(MAX_REPLY_BYTES))
        except urllib.error.HTTPError as error:
            with error:
                status, headers, why = error.code, error.headers, _why(error)
        except (OSError, HTTPException) as error:
            raise RigbenchError(f"{what} failed: {getattr(error, 'reason', error)}") from None
        asked_s = _asked_wait_s(headers)
        failure: RigbenchError = Refused(f"{what} gave {status} ({why})", status)
        if status == 429 or (status == 403 and (asked_s or "rate limit" in why.lower())):
            wait_s = asked_s or 60 * 2**attempt  # As GitHub asks, where it names no time.
            failure = RigbenchError(
                f"{what} hit the server's rate limit; run this again in {wait_s:.0f} s, "
                "or on fewer hosts at a time"
            )
        elif status >= 500 and request.get_method() == "GET":  # Only a GET is safe to repeat.
            wait_s = asked_s or 2**attempt
        else:
            break
        waited_s += wait_s
        if attempt == RETRIES or waited_s > LONGEST_WAIT_S:
            break
        time.sleep(wait_s)
    raise failure


def _asked_wait_s(headers: Message) -> float | None:
    """From Retry-After or the rate limit's reset, by the server's clock; at least a second."""
    now = _timestamp(headers["Date"]) or time.time()
    after = headers.get("Retry-After", "").strip()
    until = now + int(after) if after.isdecimal() else _timestamp(after)
    for prefix in ("X-RateLimit", "RateLimit"):  # GitHub's, GitLab's.
        reset = headers.get(f"{prefix}-Reset", "")
        if not until and headers[f"{prefix}-Remaining"] == "0" and reset.isdecimal():
            until = int(reset) + 1  # Both times are rounded to seconds.
    return max(until - now, 1) if until else None


def _timestamp(date: str | None) -> float | None:
    with suppress(TypeError, ValueError):
        return parsedate_to_datetime(date or "").timestamp()
    return None


def _why(error: urllib.error.HTTPError) -> str:
    if "Location" in error.headers:
        return f"moved to {error.headers['Location']}; use the new address"
    try:
        reply = json.loads(error.read(MAX_REPLY_BYTES))
        return str(reply.get("message") or reply["error"])[:300]
    except (OSError, HTTPException, ValueError, KeyError, AttributeError):
        return str(error.reason)
