"""The agents with which this one shares jobs: joining them, taking the locks in turn, leaving."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from rigbench.agent.interruption import Interruption
from rigbench.errors import RigbenchError
from rigbench.linux.lock import lock_path
from rigbench.linux.pipes import Latch
from rigbench.linux.sysfs import sysfs_root
from rigbench.linux.system import boot_id
from rigbench.model.nodes import Rendezvous
from rigbench.nodes.link import Link, replies
from rigbench.nodes.rendezvous import connect

Acquire = Callable[[Callable[[str], None]], None]  # Takes what to tell who holds the lock.


class Peers:
    def __init__(self, node: str, rendezvous: Rendezvous, interruption: Interruption) -> None:
        self.node, self._rendezvous = node, rendezvous
        self.cancelled = Latch()
        interruption.on_cancel.append(self.cancelled.set)
        interruption.check()
        self.leaders: list[Link] = []  # Those that have not released this node.
        self.followers: dict[str, Link] = {}
        self.meters = f"{boot_id()} {sysfs_root()}"  # The same where two nodes read the same.
        self._links: dict[str, Link] = {}

    def join(self, acquire: Acquire, on_wait: Callable[[str, str], None]) -> None:
        """Returns once this node has its lock. `on_wait` is told a node, and who is using it."""
        self._links = links = connect(self.node, self._rendezvous, self.cancelled)
        self.leaders = [links[name] for name in self._rendezvous["leaders"]]
        self.followers = {name: links[name] for name in self._rendezvous["followers"]}

        def acquire_own(tell: Callable[[str], None] = lambda _: None) -> None:
            def wait_for(holder: str) -> None:
                tell(holder)
                on_wait(self.node, holder)

            acquire(wait_for)

        if (first := next(iter(self._rendezvous["nodes"]))) == self.node:
            self._order_locks(acquire_own, on_wait)
            return
        links[first].send("joined", lock=_lock_identity())
        links[first].receive(self.cancelled)
        acquire_own(lambda holder: links[first].send("waiting", holder=holder))
        links[first].send("locked")

    def address(self, node: str) -> str:
        return self._rendezvous["nodes"][node]["address"]

    def check(self) -> None:
        """Raises NodeGone if one has been found to be."""
        for link in (*self.leaders, *self.followers.values()):
            if link.gone:
                raise link.gone

    def release_followers(self) -> None:
        for link in self.followers.values():
            link.send("release")
        self.followers = {}

    def leave(self, why: str, *, cancelled: bool) -> None:
        for link in (*self.leaders, *self.followers.values()):
            link.send("leave", why=why, cancelled=cancelled)
        for link in self._links.values():
            link.close()
        self.cancelled.close()

    def _order_locks(
        self, acquire_own: Callable[[], None], on_wait: Callable[[str, str], None]
    ) -> None:
        """Every run takes them in the same order, whatever its inventory calls the hosts."""
        nodes = {_lock_identity(): self.node}
        for link, joined in replies(list(self.followers.values()), self.cancelled):
            if (other := nodes.setdefault(joined["lock"], link.node)) != link.node:
                raise RigbenchError(
                    f"{other} and {link.node} are one machine with one lock, so they cannot be two "
                    "nodes of a job. Leave one of them out."
                )
        for _, node in sorted(nodes.items()):
            if node == self.node:
                acquire_own()
                continue
            self.followers[node].send("lock")
            while (reply := self.followers[node].receive(self.cancelled))["kind"] == "waiting":
                on_wait(node, reply["holder"])


def _lock_identity() -> str:
    """Containers share a boot, and may have folders of their own at one path."""
    path, folder = lock_path().resolve(), ""
    with contextlib.suppress(OSError):  # Taking the lock says what is wrong.
        path.parent.mkdir(parents=True, exist_ok=True)
        status = os.stat(path.parent)
        folder = f"{status.st_dev}:{status.st_ino}"
    return f"{boot_id()} {folder} {path.name}"
