"""A connection between two nodes, on which every message is signed with the run's key.

Nothing is encrypted, so no secret may cross it. The kernel's keep-alive finds a node that is cut
off, whatever its agent is doing. During a trial, `probe` also finds an agent that is frozen.
"""

from __future__ import annotations

import hmac
import json
import os
import socket
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rigbench.linux.pipes import Latch, Watch

Message = dict[str, Any]  # Each has a "kind".

_NONCE_BYTES, _LENGTH_BYTES, _SIGNATURE_BYTES = 16, 4, 32
_LONGEST_GREETING = 4096
_LONGEST_MESSAGE = 2**30
_CHUNK_BYTES = 2**20
_PINGS = 5
_PROBES = 3  # In a row with no answer, after which a node is lost.


class NodeGone(BaseException):
    """No job can go on. Not an Exception, so that no handler of a workload's faults swallows it."""

    def __init__(self, why: str, *, cancelled: bool = False) -> None:
        super().__init__(why)
        self.cancelled = cancelled


class Clock(NamedTuple):
    """The other node's monotonic clock, against ours."""

    ahead_s: float
    error_s: float


class Link:
    def __init__(self, connection: socket.socket, key: str, *, dialled: bool) -> None:
        """Raises OSError. The other end has proved that it has the key once a message is read."""
        self._connection = connection
        self.node = ""
        self.gone: NodeGone | None = None
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(ours := os.urandom(_NONCE_BYTES))
        theirs = self._read(_NONCE_BYTES)
        # Each connection and direction has a key of its own, so no message can be played again.
        both = ours + theirs if dialled else theirs + ours
        self._sending, self._receiving = (
            hmac.digest(key.encode(), both + bytes([side]), "sha256")
            for side in (dialled, not dialled)
        )
        self._sent = self._received = self._unanswered = 0

    def read_greeting(self) -> Message:
        """Raises OSError, and PermissionError if it is not signed with the key."""
        greeting: Message = json.loads(self._read_frame(_LONGEST_GREETING))
        return greeting

    def establish(self, node: str, timeout_s: float) -> None:
        self.node, self.timeout_s = node, timeout_s
        self.probe_period_s = timeout_s / _PROBES
        period_s = min(max(int(self.probe_period_s), 1), 600)
        self._connection.settimeout(timeout_s)
        self._connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for option, value in (
            (socket.TCP_KEEPIDLE, period_s),
            (socket.TCP_KEEPINTVL, period_s),
            (socket.TCP_USER_TIMEOUT, int(timeout_s * 1000)),
        ):
            self._connection.setsockopt(socket.IPPROTO_TCP, option, value)

    def fileno(self) -> int:
        return self._connection.fileno()

    @property
    def own_address(self) -> str:
        return str(self._connection.getsockname()[0])

    def send(self, kind: str, **content: object) -> None:
        """It never raises: the next `receive` tells if the node has gone."""
        self._send_frame(json.dumps({"kind": kind, **content}).encode())

    def receive(self, cancelled: Latch) -> Message:
        while True:
            readable([self], cancelled)
            message = self.receive_now()
            if message["kind"] == "ping":
                self.send("pong", now=time.monotonic())
            elif message["kind"] not in ("probe", "alive"):
                return message

    def receive_now(self) -> Message:
        """For a link that is readable."""
        message: Message = json.loads(self._receive_frame())
        self._unanswered = 0
        if message["kind"] == "probe":
            self.send("alive")
        if message["kind"] == "leave":
            raise self.give_up(message["why"], cancelled=message["cancelled"])
        return message

    def probe(self) -> None:
        """Call it each period. It counts rather than times, as both ends may have been paused."""
        if self._unanswered >= _PROBES:
            raise self._lose(TimeoutError())
        self._unanswered += 1
        self.send("probe")

    def give_up(self, why: str, *, cancelled: bool = False) -> NodeGone:
        self.gone = self.gone or NodeGone(why, cancelled=cancelled)
        return self.gone

    def read_clock(self, cancelled: Latch) -> Clock:
        """By the quickest of a few round trips. The other node must be in `receive`."""
        readings = []
        for _ in range(_PINGS):
            sent = time.monotonic()
            self.send("ping")
            theirs = self.receive(cancelled)["now"]
            half_s = (time.monotonic() - sent) / 2
            readings.append(Clock(theirs - sent - half_s, half_s))
        return min(readings, key=lambda clock: clock.error_s)

    def send_folder(self, folder: Path) -> None:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                with path.open("rb") as file:
                    self.send("file", name=str(path.relative_to(folder)))
                    while chunk := file.read(_CHUNK_BYTES):
                        self._send_frame(chunk)
                    self._send_frame(b"")
        self.send("end")

    def receive_folder(self, folder: Path, cancelled: Latch) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        while (message := self.receive(cancelled))["kind"] == "file":
            if {"", ".", ".."} & set(message["name"].split("/")):
                raise self.give_up(f"{self.node} sent a file from outside its trial")
            path = folder / message["name"]
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                file.writelines(iter(self._receive_frame, b""))

    def close(self) -> None:
        self._connection.close()

    def _send_frame(self, payload: bytes) -> None:
        length = len(payload).to_bytes(_LENGTH_BYTES, "big")
        signature = _sign(self._sending, self._sent, payload)
        self._sent += 1
        try:
            self._connection.sendall(length + signature + payload)
        except socket.timeout as error:  # Half a frame may have gone out.
            self._lose(error)
            self._connection.settimeout(0)
        except OSError:
            pass  # What it said before it left can still be read.

    def _receive_frame(self) -> bytes:
        if self.gone:
            raise self.gone
        try:
            return self._read_frame(_LONGEST_MESSAGE)
        except OSError as error:
            raise self._lose(error) from None

    def _lose(self, error: OSError) -> NodeGone:
        why = "its agent was killed, or the node restarted"
        if isinstance(error, PermissionError):
            why = str(error)
        elif not isinstance(error, ConnectionError):
            why = f"it has not answered for {self.timeout_s:g} s"
        return self.give_up(f"the node {self.node} was lost: {why}")

    def _read_frame(self, longest: int) -> bytes:
        length = int.from_bytes(self._read(_LENGTH_BYTES), "big")
        if length <= longest:
            signature, payload = self._read(_SIGNATURE_BYTES), self._read(length)
            if hmac.compare_digest(signature, _sign(self._receiving, self._received, payload)):
                self._received += 1
                return payload
        raise PermissionError("a message was not signed with the run's key")

    def _read(self, count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            if not (part := self._connection.recv(min(count - len(data), _CHUNK_BYTES))):
                raise ConnectionResetError("the connection was closed")
            data += part
        return bytes(data)


def readable(links: Sequence[Link], cancelled: Latch, *, wait: bool = True) -> list[Link]:
    """Those with a message, or that have gone. Raises NodeGone once `cancelled` is set."""
    watch = Watch(cancelled.descriptor, *(link.fileno() for link in links))
    while True:
        gone = [link for link in links if link.gone]
        ready = dict(watch.wait(None if wait and not gone else 0))
        if cancelled.is_set:
            raise NodeGone("the run was cancelled", cancelled=True)
        if (found := gone or [link for link in links if link.fileno() in ready]) or not wait:
            return found


def replies(links: Sequence[Link], cancelled: Latch) -> Iterator[tuple[Link, Message]]:
    """One from each, as they come, so that a slow node does not hide another's loss."""
    waiting = list(links)
    while waiting:
        for link in readable(waiting, cancelled):
            waiting.remove(link)
            yield link, link.receive_now()


def _sign(key: bytes, number: int, payload: bytes) -> bytes:
    return hmac.digest(key, number.to_bytes(8, "big") + payload, "sha256")
