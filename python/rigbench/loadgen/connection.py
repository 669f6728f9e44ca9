"""Carries one request over a connection of its own, so that no pool can hold it back."""

from __future__ import annotations

import asyncio
import errno
import socket
import time

from rigbench.loadgen.endpoint import Endpoint
from rigbench.loadgen.job import LoadError
from rigbench.loadgen.request import Request

_OUR_LIMITS = (errno.EMFILE, errno.ENFILE, errno.EADDRNOTAVAIL, errno.ENOBUFS)
_BUFFER = memoryview(bytearray(2**16))  # Shared: it is emptied as soon as it is filled.


class Connector:
    def __init__(self, endpoint: Endpoint, silence_s: float) -> None:
        self._endpoint, self._silence_s = endpoint, silence_s
        # A name is looked up once, since asyncio would do so in a thread for every request.
        try:
            with socket.create_connection((endpoint.host, endpoint.port), silence_s) as first:
                self._address = first.getpeername()[0]
        except OSError as error:
            raise self._gone(error) from None

    async def send(self, request: Request, body: bytes) -> None:
        """Returns when the request is over. Raises LoadError if no later one could succeed."""
        loop, endpoint = asyncio.get_running_loop(), self._endpoint
        stream = _Stream(request, endpoint.chat_request(body), self._silence_s)
        name = endpoint.host if endpoint.tls else None
        connecting = loop.create_connection(
            lambda: stream, self._address, endpoint.port, ssl=endpoint.tls, server_hostname=name
        )
        try:
            transport, _ = await asyncio.wait_for(connecting, self._silence_s)
        except asyncio.TimeoutError:
            request.fail(f"the server took no connection for {self._silence_s:g} s")
            return
        except ConnectionRefusedError as error:
            raise self._gone(error) from None
        except OSError as error:
            if error.errno in _OUR_LIMITS:
                raise LoadError(
                    f"the client cannot open another connection ({error.strerror}); "
                    "lower the load, or raise the hard limit on open files"
                ) from None
            request.fail(f"cannot connect: {error}")
            return
        try:
            await stream.until_over()
        finally:
            transport.abort()

    def _gone(self, error: OSError) -> LoadError:
        why = "the connection was refused" if isinstance(error, ConnectionRefusedError) else error
        return LoadError(f"the server no longer listens at {self._endpoint.url}: {why}")


class _Stream(asyncio.BufferedProtocol):
    def __init__(self, request: Request, message: bytes, silence_s: float) -> None:
        self._request, self._message, self._silence_s = request, message, silence_s
        self._over = asyncio.get_running_loop().create_future()

    async def until_over(self) -> None:
        request = self._request
        while not request.is_over:
            if (left_s := request.last + self._silence_s - time.monotonic()) > 0:
                await asyncio.wait([self._over], timeout=left_s)
            else:
                request.fail(f"no token came for {self._silence_s:g} s")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._request.sent = time.monotonic()
        transport.write(self._message)  # type: ignore[attr-defined]
        self._message = b""

    def get_buffer(self, sizehint: int) -> memoryview:
        return _BUFFER

    def buffer_updated(self, nbytes: int) -> None:
        self._receive(bytes(_BUFFER[:nbytes]))

    def connection_lost(self, exc: Exception | None) -> None:
        self._receive(b"")

    def _receive(self, data: bytes) -> None:
        if not self._request.is_over:
            self._request.receive(data, time.monotonic())
            if self._request.is_over:
                self._over.set_result(None)
