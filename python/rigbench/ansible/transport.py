"""The controller's Transport, over the connection of an Ansible task."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from rigbench.agent.control import Reply, Request
from rigbench.ansible import interrupt, messages
from rigbench.ansible.action import BundleAction, last_line, last_output
from rigbench.controller.transport import FetchFailed, HostAccess, Unreachable
from rigbench.errors import RigbenchError
from rigbench.model.plan import Plan, containers

# Of ssh's errors, those which show that nothing has run on the host.
_REFUSED = re.compile(
    "connect to host|resolve hostname|Permission denied|Host key verification|password|"
    "authentication",
    re.IGNORECASE,
)
_NO_HANDSHAKE = re.compile("exchange|UNKNOWN port")  # As a busy sshd does.


def host_access(action: BundleAction, plan: Plan) -> HostAccess:
    action.with_docker = any(containers(c) or c["requires"]["docker"] for c in plan["cases"])
    action.use_slurm_if_set()
    transport, variables = AnsibleTransport(action), action.secret_variables
    return HostAccess(
        transport, action.host, variables, action.scratch, messages.emit_note, action.named_meters
    )


class AnsibleTransport:
    watching = staticmethod(interrupt.watching)

    def __init__(self, action: BundleAction) -> None:
        self._action = action
        self._user: dict[str, str | None] = {}

    def call(self, request: Request) -> Reply:
        with _translating_errors():
            if not self._user and self._action.becomes_another_user():
                name, home = self._action.connecting_user()
                home = self._action.variables.get("rigbench_home") or home
                self._user = {"user": name, "user_home": home}
            result = self._action.call({"_call": json.dumps({**vars(request), **self._user})})
        if result.get("failed"):
            # A module that is killed with its SSH session gives no exit code of its own.
            if "module_stdout" in result and not 0 < result.get("rc", 0) < 128:
                raise _unreachable(result["msg"], last_output(result))
            raise RigbenchError(result["msg"])
        if request.uploads:
            self._action.remove_sent_files()
        return Reply(**json.loads(result["answer"]))

    def put(self, file: Path) -> str:
        with _translating_errors():
            return self._action.send(file)

    def fetch(self, remote: str, file: Path) -> None:
        try:
            self._action.fetch(remote, file)
        except AnsibleError as error:
            raise FetchFailed(last_line(error.message)) from error


def _unreachable(message: str, ssh_said: str) -> Unreachable:
    if _REFUSED.search(ssh_said):
        return Unreachable(message, "connect")
    return Unreachable(message, "handshake" if _NO_HANDSHAKE.search(ssh_said) else "session")


@contextlib.contextmanager
def _translating_errors() -> Iterator[None]:
    try:
        yield
    except AnsibleConnectionFailure as error:
        raise _unreachable(error.message.strip(), error.message) from error
    except AnsibleError as error:
        raise RigbenchError(error.message.strip()) from error
