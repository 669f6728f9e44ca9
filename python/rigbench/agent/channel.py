"""The control socket, on which a module waits for the agent's news, so that neither has to poll.

The agent accepts only between trials. It sends its progress to the waiting module, then holds the
next trial until the controller has fetched and is waiting again: that keeps Ansible's work out of
measured windows. The socket is abstract, so it lives exactly as long as the agent does.

Its address and messages are those of earlier releases, whose agents may still be at work.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import struct
import sys
import time
from typing import Any

from rigbench.agent.job import Progress
from rigbench.agent.journal import Journal
from rigbench.agent.scheduler import Pause

HOLD_S = 120.0  # A small controller with a hundred hosts can take a minute to come back.
_SLOWEST_FETCH_BYTES_PER_S = 1e6
_GREETING_S = 5.0
_BRIEF_CONTACT_S = 2.0  # For a client that does not wait to fetch and leave.


def _address(journal: Journal) -> bytes:
    return f"\0rigbench/{journal.digest}".encode()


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


def require_controller(until_readable: socket.socket | None = None) -> None:
    """In a module: exit if the controller has gone, or goes before the socket has data."""
    poller = select.poll()
    poller.register(sys.stdout, 0)  # Errors only: SSH closes this pipe when its client leaves.
    if until_readable:
        poller.register(until_readable, select.POLLIN)
    if dict(poller.poll(None if until_readable else 0)).keys() == {sys.stdout.fileno()}:
        sys.exit(1)


def contact(journal: Journal, patience_s: float | None) -> Pause:
    """A module's end, as `Scheduler.wait`. Exits if the controller goes meanwhile."""
    connection = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError):  # With no agent, there is no progress.
        connection.connect(_address(journal))
        _send(connection, {"arrived": time.monotonic(), "patience_s": patience_s})

    def hold_next_trial(fetch_bytes: int) -> None:
        with connection, contextlib.suppress(OSError):
            _send(connection, {"hold_s": HOLD_S + fetch_bytes / _SLOWEST_FETCH_BYTES_PER_S})

    if patience_s is None:
        return Pause(None, hold_next_trial)
    require_controller(until_readable=connection)
    return Pause(_receive(connection), hold_next_trial)


class ControlServer:
    """The agent's end. Without a listener it has no clients, and never waits."""

    def __init__(self, listener: socket.socket | None) -> None:
        if listener:
            listener.setblocking(False)
            listener.set_inheritable(False)
        self._listener = listener
        self._waiting: dict[socket.socket, float] = {}  # With the time when progress is due.
        self._last_contact = self._quiet_from = float("-inf")

    def await_quiet(self) -> None:
        """Until a client that did not wait for us has had the time to fetch its archive."""
        self._accept()
        if (left_s := self._quiet_from - time.monotonic()) > 0:
            time.sleep(left_s)

    def contacted_since(self, moment: float) -> bool:
        self._accept()
        return self._last_contact > moment

    def await_client(self, patience_s: float) -> None:
        deadline = time.monotonic() + patience_s
        self._accept()
        while self._listener and not self._waiting and (left := deadline - time.monotonic()) > 0:
            select.select([self._listener], [], [], left)
            self._accept()

    def is_due(self) -> bool:
        self._accept()
        return any(due <= time.monotonic() for due in self._waiting.values())

    def send(self, progress: Progress) -> None:
        """To every waiting client. Unless closed, then wait until the controller is back."""
        self._accept()
        clients, self._waiting = self._waiting, {}
        hold_s = 0.0
        for connection in clients:
            with connection, contextlib.suppress(OSError):
                _send(connection, progress)
                connection.settimeout(None)  # It is packing the archive, however long that takes.
                if self._listener and (reply := _receive(connection)):
                    hold_s = max(hold_s, reply["hold_s"])
        self.await_client(hold_s)

    def close(self) -> None:
        self._accept()
        if self._listener:
            self._listener.close()
        self._listener = None

    def _accept(self) -> None:
        while self._listener:
            try:
                connection, _ = self._listener.accept()
            except BlockingIOError:
                return
            connection.settimeout(_GREETING_S)
            greeting = _receive(connection) if _is_ours(connection) else None
            if greeting:
                arrived, patience_s = greeting["arrived"], greeting["patience_s"]
                self._last_contact = max(self._last_contact, arrived)
                if patience_s is not None:
                    self._waiting[connection] = arrived + patience_s
                    continue
                self._quiet_from = arrived + _BRIEF_CONTACT_S
            connection.close()
