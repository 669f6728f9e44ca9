"""All that the controller needs to reach a host. rigbench.ansible provides it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from rigbench.errors import RigbenchError
from rigbench.model.meters import NamedMeter

if TYPE_CHECKING:  # The callback plugin imports this file in every playbook.
    from rigbench.agent.control import Reply, Request


class Unreachable(RigbenchError):
    """The connection failed, which says nothing of the agent."""

    def __init__(self, message: str, stage: Literal["connect", "handshake", "session"]) -> None:
        super().__init__(message)
        self.stage = stage  # Only in a session may a request have reached the host.


class FetchFailed(RigbenchError):
    """A file did not arrive, by the fault of either the file or the connection."""


class Interrupted(BaseException):
    """Not an Exception, so that a transport's own handlers and retries let it through."""


class Transport(Protocol):
    """A lost connection raises Unreachable, and any other fault a RigbenchError."""

    def call(self, request: Request) -> Reply:
        """Run `rigbench.agent.control.serve` on the host. The request must reach no disk or log."""

    def put(self, file: Path) -> str:
        """Copy a file to the host for the next call, and return its path there."""

    def fetch(self, remote: str, file: Path) -> None:
        """Raises FetchFailed."""

    def watching(self, is_cancelled: Callable[[], bool] | None) -> AbstractContextManager[None]:
        """Surrounds calls that may block, and ends them if the user's command is killed.

        Given `is_cancelled`, the block also raises Interrupted once that is true, or on Ctrl-C.
        """


@dataclass(frozen=True)
class HostAccess:
    transport: Transport
    machine: str  # The host that the transport reaches: under delegate_to, the delegate.
    variables: Mapping[str, Any]  # The inventory's, for secrets and rigbench_reconnect.
    scratch: Path  # A private folder on the controller, which lasts for this invocation.
    on_note: Callable[[str], None]  # Takes a line for the user.
    meters: Callable[[], list[NamedMeter]] = list  # Those of `machine`. Only a start needs them.
