"""GET requests to one Redfish service, over a kept connection, and through no proxy."""

from __future__ import annotations

import base64
import http.client
import json
import socket
import ssl
import time
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from rigbench.meters.sources.named.base import LoginRefused
from rigbench.model.meters import NamedMeter
from rigbench.model.reason import Reason, Unavailable

TIMEOUT_S = 5.0
MOST_BYTES = 2**21
_MOST_REDIRECTS = 3
_PORTS = {"http": 80, "https": 443}

Document = dict[str, Any]


class Client:
    """It uses Basic authentication: a BMC has few sessions, and a killed agent would keep one."""

    def __init__(self, entry: NamedMeter) -> None:
        self._entry, self._url = entry, urlsplit(entry["url"])
        self._connection: http.client.HTTPConnection | None = None
        self._headers = {"Accept": "application/json", "OData-Version": "4.0"}
        if "user" in entry:
            login = f"{entry['user']}:{entry.get('password', '')}".encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"

    def get(self, path: str) -> Document | None:
        """None if there is no such resource."""
        for _ in range(_MOST_REDIRECTS + 1):
            status, location, body = self._request(path)
            if not (300 <= status < 400 and location):
                break
            path = self._own_path(urljoin(urljoin(self._entry["url"], path), location))
        if status == 401:
            raise LoginRefused("HTTP 401")
        if status == 403:
            why = f"the BMC does not let `user` read {path}; it may want a new password first"
            raise Unavailable(Reason("no_permission", why))
        if status in (404, 410):
            return None
        if status != 200:
            raise unreadable(f"the BMC answered {path} with HTTP {status}")
        with suppress(ValueError, RecursionError):
            if isinstance(document := json.loads(body), dict):
                return document
        raise unreadable(f"{path} is not a Redfish resource; check `url`")

    def interrupt(self) -> None:
        with suppress(OSError, AttributeError):
            if self._connection:  # Not TLS's own shutdown, which is unsafe beside a read.
                socket.socket.shutdown(self._connection.sock, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _own_path(self, url: str) -> str:
        to, own = urlsplit(url), self._url
        with suppress(ValueError):
            is_same = (to.scheme, to.hostname) == (own.scheme, own.hostname)
            if is_same and (to.port or _PORTS[to.scheme]) == (own.port or _PORTS[own.scheme]):
                return to._replace(scheme="", netloc="", fragment="").geturl()
        raise unreadable(
            f"the BMC redirects to {to.scheme}://{to.netloc.rpartition('@')[2]}, which gets no "
            "login from here; make that the `url` if it is the BMC"
        )

    def _request(self, path: str) -> tuple[int, str | None, bytes]:
        try:
            self._connection = connection = self._connection or self._new_connection()
            if connection.sock:
                # The BMC may have closed a connection that was kept.
                with suppress(ConnectionError, ssl.SSLEOFError, ssl.SSLZeroReturnError):
                    return self._exchange(connection, path)
            return self._exchange(connection, path)
        except ssl.SSLCertVerificationError as error:
            raise unreadable(
                f"the BMC's certificate is not trusted ({error.verify_message.rstrip('.')}); give "
                "`ca_file`, or `validate_certs: false`, in rigbench_meters"
            ) from None
        except socket.timeout:
            raise unreadable(f"the BMC did not answer within {TIMEOUT_S:g} s") from None
        except OSError as error:
            raise unreadable(f"the BMC did not answer: {error.strerror or error}") from None
        except http.client.HTTPException as error:
            raise unreadable(f"the BMC's reply is not HTTP ({type(error).__name__})") from None

    def _exchange(
        self, connection: http.client.HTTPConnection, path: str
    ) -> tuple[int, str | None, bytes]:
        deadline, body = time.monotonic() + TIMEOUT_S, b""
        try:
            connection.request("GET", quote(path, "/%:@!$&'()*+,;=?"), headers=self._headers)
            with connection.getresponse() as reply:
                while chunk := reply.read1(2**16):
                    if len(body := body + chunk) > MOST_BYTES:
                        raise unreadable(f"{path} is larger than {MOST_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise socket.timeout
                return reply.status, reply.getheader("Location"), body
        except BaseException:
            connection.close()
            raise

    def _new_connection(self) -> http.client.HTTPConnection:
        host, port = self._url.hostname or "", self._url.port or _PORTS[self._url.scheme]
        if self._url.scheme == "http":
            return http.client.HTTPConnection(host, port, timeout=TIMEOUT_S)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not self._entry.get("validate_certs", True):
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif file := self._entry.get("ca_file"):
            context.verify_flags |= 0x80000  # PARTIAL_CHAIN: the BMC's own certificate will do.
            try:
                context.load_verify_locations(file)
            except OSError as error:
                why = "it has no PEM certificate" if isinstance(error, ssl.SSLError) else None
                raise unreadable(f"`ca_file` {file} on the host: {why or error.strerror}") from None
        else:
            context.load_default_certs()
        return http.client.HTTPSConnection(host, port, timeout=TIMEOUT_S, context=context)


def unreadable(text: str) -> Unavailable:
    return Unavailable(Reason("unreadable", text))
