"""The socket on which a module waits for the runner, so that neither has to poll.

The runner listens only between trials. When it has news it tells the waiting module, then holds
the next trial until the controller has fetched and is waiting again: that keeps Ansible's work
out of measured windows. The socket is abstract, so it lives exactly as long as the runner does.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import select
import socket
import struct
import sys
import time
from dataclasses import dataclass
from typing import Any

from rigbench.agent.job import Progress
from rigbench.agent.journal import Journal

HOLD_S = 120.0  # A small controller with a hundred hosts can take a minute to come back.
_SLOWEST_FETCH_BYTES_PER_S = 1e6
_GREETING_S = 5.0
_PASSING_S = 2.0


def _address(journal: Journal) -> bytes:
    return b"\0rigbench/" + hashlib.sha256(os.fsencode(journal.folder)).hexdigest().encode()


def listen(journal: Journal) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(_address(journal))
    listener.listen(socket.SOMAXCONN)
    return listener


def is_running(journal: Journal) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        try:
            probe.bind(_address(journal))
        except OSError:
            return True
    return False


def _send(connection: socket.socket, message: object) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def _receive(connection: socket.socket) -> Any:
    """The next message, or None if the other end has gone."""
    line = b""
    with contextlib.suppress(OSError, ValueError):
        while not line.endswith(b"\n") and (byte := connection.recv(1)):
            line += byte
        return json.loads(line)
    return None


def _is_ours(connection: socket.socket) -> bool:
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return int(struct.unpack("iII", credentials)[1]) == os.geteuid()


def require_controller() -> None:
    """In a module: exit if the controller has gone."""
    poller = select.poll()
    poller.register(sys.stdout, 0)
    if poller.poll(0):
        sys.exit(1)


class Waiter:
    """A module's end. With `patience_s` None it only says that it was here."""

    def __init__(self, journal: Journal, patience_s: float | None) -> None:
        self._connection = socket.socket(socket.AF_UNIX)
        with contextlib.suppress(OSError):  # No runner: `news` says so.
            self._connection.connect(_address(journal))
            _send(self._connection, {"arrived": time.monotonic(), "patience_s": patience_s})

    def news(self) -> Progress | None:
        """Block until the runner speaks; None if it has gone. Exits if the controller has."""
        poller = select.poll()
        poller.register(self._connection, select.POLLIN)
        poller.register(sys.stdout, 0)  # Errors only: SSH closes this pipe when its client leaves.
        if self._connection.fileno() not in dict(poller.poll()):
            sys.exit(1)
        progress: Progress | None = _receive(self._connection)
        return progress

    def leave(self, fetch_bytes: int) -> None:
        with contextlib.suppress(OSError):
            _send(self._connection, {"hold_s": HOLD_S + fetch_bytes / _SLOWEST_FETCH_BYTES_PER_S})
        self._connection.close()


@dataclass
class _Visitor:
    connection: socket.socket
    due: float


class Door:
    """The runner's end."""

    def __init__(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        listener.set_inheritable(False)
        self._listener = listener
        self._visitors: list[_Visitor] = []
        self._last_arrival = self._quiet_from = float("-inf")

    def let_pass(self) -> None:
        """Give a visitor that does not wait for us the time to fetch and leave."""
        self._admit()
        if (left_s := self._quiet_from - time.monotonic()) > 0:
            time.sleep(left_s)

    def visited_since(self, moment: float) -> bool:
        self._admit()
        return self._last_arrival > moment

    def expect_visitor(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        self._admit()
        while not self._visitors and (left := deadline - time.monotonic()) > 0:
            select.select([self._listener], [], [], left)
            self._admit()

    def is_due(self) -> bool:
        self._admit()
        return any(visitor.due <= time.monotonic() for visitor in self._visitors)

    def tell(self, progress: Progress, *, hold: bool) -> None:
        self._admit()
        visitors, self._visitors = self._visitors, []
        hold_s = 0.0
        for visitor in visitors:
            with visitor.connection as connection, contextlib.suppress(OSError):
                _send(connection, progress)
                connection.settimeout(None)  # It is packing the archive, which takes what it takes.
                if hold and (reply := _receive(connection)):
                    hold_s = max(hold_s, reply["hold_s"])
        self.expect_visitor(hold_s)

    def close(self) -> None:
        self._admit()
        self._listener.close()

    def _admit(self) -> None:
        while self._listener.fileno() >= 0:
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                return
            connection.settimeout(_GREETING_S)
            greeting = _receive(connection) if _is_ours(connection) else None
            if greeting and greeting["patience_s"] is None:
                self._quiet_from = greeting["arrived"] + _PASSING_S
            if greeting:
                self._last_arrival = max(self._last_arrival, greeting["arrived"])
            if greeting and greeting["patience_s"] is not None:
                due = greeting["arrived"] + greeting["patience_s"]
                self._visitors.append(_Visitor(connection, due))
            else:
                connection.close()
