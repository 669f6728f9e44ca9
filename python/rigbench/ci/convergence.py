"""Brings a runner's host and server to the wanted state; the part that both vendors share."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any, ClassVar, Generic, TypedDict, TypeVar
from urllib.parse import urlencode

from rigbench import http_client
from rigbench.ci.labels import labels_for
from rigbench.ci.settings import RunnerSettings
from rigbench.errors import RigbenchError
from rigbench.provision.ci.state import RunnerState

ONLINE_WITHIN_S = 120.0
FIRST_POLL_S = 2.0  # A fleet's hosts all poll at once, on one token's rate limit.
PAGE_SIZE = 100

Json = dict[str, Any]
S = TypeVar("S", bound=RunnerSettings)


class Release(TypedDict):
    version: str
    url: str
    sha256: str


@dataclass
class HostChanges:
    """For the role's tasks. With any of `changes`, the service is stopped and started."""

    changes: list[str] = field(default_factory=list)
    release: Release | None = None
    register: bool = False
    gpu_containers: bool = False


@dataclass
class ServerChanges:
    detail: str = ""
    changes: list[str] = field(default_factory=list)
    diff: list[Json] = field(default_factory=list)


class Convergence(ABC, Generic[S]):
    architectures: ClassVar[dict[str, str]]
    download_name: ClassVar[str]  # In a release's folder; a format of version and architecture.
    token_needs: ClassVar[str]

    def __init__(self, settings: S, api_url: str, check_mode: bool) -> None:
        self.settings = settings
        self.api_url = api_url
        self.check_mode = check_mode
        self.result = ServerChanges()
        self._release_url = f"{settings.download_url}/v{settings.version}"

    @abstractmethod
    def check_access(self) -> None:
        """Raise if the server will not take our token. Asks nothing of the host."""

    @abstractmethod
    def identity(self, state: RunnerState) -> Json:
        """The settings that go into a registration; the host registers again when they change."""

    @abstractmethod
    def registration_token(self, state: RunnerState) -> str:
        """What the host registers with; empty for the token that it has. May change the server."""

    @abstractmethod
    def _is_registered(self, state: RunnerState) -> bool: ...

    @abstractmethod
    def _gives_containers_gpus(self, state: RunnerState) -> bool: ...

    @abstractmethod
    def _make_present(self, state: RunnerState) -> None: ...

    @abstractmethod
    def _make_absent(self, state: RunnerState) -> None: ...

    @abstractmethod
    def _published_checksum(self, architecture: str) -> str: ...

    def plan(self, state: RunnerState, files: Mapping[str, str], gpu_on_bus: bool) -> HostChanges:
        """What the host needs, given the texts that `files` should have. Changes nothing."""
        if gpu_on_bus and not state.gpus:
            raise RigbenchError(
                "this host has an NVIDIA GPU that its labels would leave out "
                f"({state.gpu_problem or 'the driver shows none'}); provision with --tags nvidia"
            )
        plan = HostChanges(
            gpu_containers=self._gives_containers_gpus(state),
            register=not self._is_registered(state),
            release=self._release_to_install(state),
        )
        needs = {
            f"install version {self.settings.version}": plan.release,
            "copy rigbench's bundle": not state.has_bundle,
            **{f"write {path}": state.files.get(path) != text for path, text in files.items()},
            f"register as {self.settings.name}": plan.register,
            f"start {state.unit}": not state.running,
        }
        plan.changes = [change for change, needed in needs.items() if needed]
        return plan

    def sync(self, state: RunnerState) -> ServerChanges:
        """Update the server, after the host. `state` is from before the host changed."""
        if self.settings.state == "present":
            self._make_present(state)
        else:
            self._make_absent(state)
        return self.result

    def labels(self, state: RunnerState) -> list[str]:
        return labels_for(state.gpus, self.settings.labels)

    def _api(self, method: str, path: str, body: Json | None = None) -> Any:
        token = self.settings.api_token.get_secret_value()
        try:
            return http_client.call(method, f"{self.api_url}/{path}", token=token, body=body)
        except http_client.Refused as error:
            if error.status not in (401, 403, 404):
                raise
            raise http_client.Refused(
                f"{error}; check the address, and that {self.settings.role}_api_token is valid "
                f"and has {self.token_needs}",
                error.status,
            ) from None

    def _listing(self, path: str, key: str | None, **filters: str) -> Iterator[Json]:
        for page in count(1):
            query = urlencode({**filters, "per_page": PAGE_SIZE, "page": page})
            reply = self._api("GET", f"{path}?{query}")
            items = reply.get(key) if key and isinstance(reply, dict) else reply
            if not isinstance(items, list):
                raise RigbenchError(f"{self.api_url}/{path} lists no runners; check the address")
            yield from items
            if len(items) < PAGE_SIZE:
                return

    def _change(self, what: str) -> bool:
        """Note a change, and say whether to make it."""
        self.result.changes.append(what)
        return not self.check_mode

    def _relabel(self, before: list[str], after: list[str]) -> bool:
        title = f"labels of {self.settings.name}"
        lines = ["".join(f"{label}\n" for label in sorted(labels)) for labels in (before, after)]
        self.result.diff.append(
            {"before_header": title, "after_header": title, "before": lines[0], "after": lines[1]}
        )
        return self._change("set the labels")

    def _release_to_install(self, state: RunnerState) -> Release | None:
        version, sha256, role = self.settings.version, self.settings.sha256, self.settings.role
        if state.release.get("version") == version and sha256 in ("", state.release["sha256"]):
            return None
        if not (architecture := self.architectures.get(state.machine)):
            raise RigbenchError(f"there is no runner for {state.machine} machines")
        try:
            sha256 = sha256 or self._published_checksum(architecture)
        except RigbenchError as error:
            raise RigbenchError(
                f"no checksum for version {version}: {error}; "
                f"check {role}_version, or set {role}_sha256"
            ) from None
        name = self.download_name.format(version=version, architecture=architecture)
        return {"version": version, "url": f"{self._release_url}/{name}", "sha256": sha256}

    def _await_online(self, state: RunnerState, is_online: Callable[[], bool]) -> None:
        deadline = time.monotonic() + ONLINE_WITHIN_S
        pause_s = FIRST_POLL_S
        while not is_online():
            if time.monotonic() > deadline:
                raise RigbenchError(
                    f"the server does not show {self.settings.name} online; "
                    f"read `journalctl -u {state.unit}` on the host"
                )
            time.sleep(pause_s)
            pause_s = min(pause_s * 2, 15)
