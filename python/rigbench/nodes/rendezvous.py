"""Connects a node to its leaders and its followers, before any of them runs a trial."""

from __future__ import annotations

import queue
import socket
import threading
import time
from contextlib import ExitStack, suppress

from rigbench.errors import RigbenchError
from rigbench.linux.pipes import Latch, Watch
from rigbench.model.nodes import Endpoint, Rendezvous
from rigbench.nodes.link import Link, NodeGone
from rigbench.text import listed

_GREETING_S = 5.0
_RETRY_S = 0.1
_START_S = 1.0  # For each node, since a controller with few forks starts one after another.


def connect(node: str, rendezvous: Rendezvous, cancelled: Latch) -> dict[str, Link]:
    """By the other node's name. The port is open only until every follower has connected."""
    return _Connecting(node, rendezvous).finish(cancelled)


class _Connecting:
    """Each connection greets in a thread of its own, so that a stranger's holds up no node's."""

    def __init__(self, node: str, rendezvous: Rendezvous) -> None:
        self._node, self._rendezvous = node, rendezvous
        self._own = rendezvous["nodes"][node]
        self._patience_s = rendezvous["timeout_s"] + _START_S * len(rendezvous["nodes"])
        self._greeted: queue.SimpleQueue[Link] = queue.SimpleQueue()
        self._errors: dict[str, str] = {}  # By leader: why the last try failed.
        self._is_over = threading.Event()

    def finish(self, cancelled: Latch) -> dict[str, Link]:
        leaders, followers = self._rendezvous["leaders"], self._rendezvous["followers"]
        links: dict[str, Link] = {}
        with ExitStack() as stack:
            stack.callback(self._is_over.set)
            own = stack.enter_context(self._bound(self._own["port"] if followers else 0))
            self._source = own.family, own.getsockname()[0]
            watch = Watch(cancelled.descriptor, *([own.fileno()] if followers else []))
            for leader in leaders:
                threading.Thread(target=self._dial, args=[leader], daemon=True).start()
            deadline = time.monotonic() + self._patience_s
            while lacking := [name for name in (*leaders, *followers) if name not in links]:
                if cancelled.is_set or time.monotonic() > deadline:
                    why = f"{self._node} was cancelled" if cancelled.is_set else self._why(lacking)
                    for link in links.values():
                        link.send("leave", why=why, cancelled=cancelled.is_set)
                        link.close()
                    raise NodeGone(why, cancelled=cancelled.is_set)
                if own.fileno() in dict(watch.wait(_RETRY_S / 5)):
                    with suppress(OSError):
                        arguments = [own.accept()[0]]
                        threading.Thread(target=self._answer, args=arguments, daemon=True).start()
                while not self._greeted.empty():
                    link = self._greeted.get()
                    links[link.node] = link
                    deadline = time.monotonic() + self._patience_s  # The rest may be starting.
        return links

    def _bound(self, port: int) -> socket.socket:
        address = self._own["address"]
        try:
            family, place = _resolve({"address": address, "port": port})
            return socket.create_server(place, family=family, backlog=socket.SOMAXCONN)
        except OSError as error:
            raise RigbenchError(
                f"{self._node} cannot use {address}{f' port {port}' if port else ''} to talk to "
                f"the other nodes: {str(error.strerror).partition(' (')[0]}. Set rigbench_address "
                "to an address of its own that they can reach, and rigbench_port to a free port."
            ) from None

    def _dial(self, leader: str) -> None:
        while not self._is_over.is_set():
            family, source = self._source
            connection = socket.socket(family)
            try:
                connection.settimeout(_GREETING_S)
                connection.bind((source, 0))
                self._errors.setdefault(leader, "no answer")
                connection.connect(_resolve(self._rendezvous["nodes"][leader], family)[-1])
                link = Link(connection, self._rendezvous["key"], dialled=True)
                link.send("hello", node=self._node, to=leader)
                link.read_greeting()
            except OSError as error:
                connection.close()
                self._errors[leader] = error.strerror or str(error)
                self._is_over.wait(_RETRY_S)
            else:
                self._take(link, leader)
                return

    def _answer(self, connection: socket.socket) -> None:
        with suppress(OSError):
            connection.settimeout(_GREETING_S)
            link = Link(connection, self._rendezvous["key"], dialled=False)
            hello = link.read_greeting()
            if hello["to"] == self._node and hello["node"] in self._rendezvous["followers"]:
                link.send("welcome")
                self._take(link, hello["node"])
                return
        connection.close()

    def _take(self, link: Link, node: str) -> None:
        link.establish(node, self._rendezvous["timeout_s"])
        self._greeted.put(link)

    def _why(self, lacking: list[str]) -> str:
        if (leader := lacking[0]) in self._rendezvous["leaders"]:
            place = self._rendezvous["nodes"][leader]
            failed = f"{self._node} could not reach {leader}"
            error = f" ({self._errors.get(leader)})"
        else:
            place, error = self._own, ""
            failed = f"{listed(lacking)} did not connect to {self._node}"
        return (
            f"{failed} at {place['address']} port {place['port']} within {self._patience_s:g} s"
            f"{error}, so no trial was run. Open that port between the nodes, choose an open one "
            "with rigbench_port, or set rigbench_address to the address by which they reach each "
            "other."
        )


def _resolve(place: Endpoint, family: int = 0) -> tuple[socket.AddressFamily, tuple[str, int]]:
    found = socket.getaddrinfo(place["address"], place["port"], family, socket.SOCK_STREAM)
    kind, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
    return kind, (str(address[0]), place["port"])
