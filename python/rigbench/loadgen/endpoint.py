"""A server's address, and the plain requests that precede a load."""

from __future__ import annotations

import http.client
import json
import re
import socket
import ssl
from contextlib import closing, suppress
from urllib.parse import quote, urlsplit

_PATIENCE_S = 10.0
_MOST_BYTES = 2**22


class Endpoint:
    """It goes through no proxy, whatever the environment says."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        parts = urlsplit(url)
        self.url, self.host = url, str(parts.hostname)
        self.tls = ssl.create_default_context() if parts.scheme == "https" else None
        self.port = parts.port or (443 if self.tls else 80)
        # People give the API's own address as often as the server's.
        self._prefix = re.sub(r"/v1(/chat/completions)?$", "", parts.path)
        self._headers = {"Host": parts.netloc, "Connection": "close"}
        if api_key:
            self._headers["Authorization"] = f"Bearer {api_key.strip()}"

    def is_local(self) -> bool:
        """Only an address of this machine can be bound."""
        with suppress(OSError):
            for family, kind, _, _, address in socket.getaddrinfo(self.host, 0):
                with suppress(OSError), socket.socket(family, kind) as probe:
                    probe.bind(address)
                    return True
        return False

    def get(self, path: str) -> tuple[int, bytes]:
        """The status and the body. Raises OSError."""
        connection = (
            http.client.HTTPSConnection(self.host, self.port, timeout=_PATIENCE_S, context=self.tls)
            if self.tls
            else http.client.HTTPConnection(self.host, self.port, timeout=_PATIENCE_S)
        )
        with closing(connection):
            try:
                connection.request("GET", self._target(path), headers=self._headers)
                reply = connection.getresponse()
                return reply.status, reply.read(_MOST_BYTES)
            except http.client.HTTPException:
                raise OSError("the answer is not HTTP") from None

    def models(self) -> list[str]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            return [str(each["id"]) for each in json.loads(self.get("/v1/models")[1])["data"]]
        return []

    def chat_request(self, body: bytes) -> bytes:
        headers = {
            **self._headers,
            "Accept": "text/event-stream",
            "Content-Type": "application/json",
            "Content-Length": len(body),
        }
        lines = [f"POST {self._target('/v1/chat/completions')} HTTP/1.1"]
        lines += (f"{name}: {value}" for name, value in headers.items())
        return "\r\n".join([*lines, "", ""]).encode() + body

    def _target(self, path: str) -> str:
        return quote(self._prefix + path, safe="/?=&%:")
