"""Keeping a GitLab runner registered, tagged and online."""

from __future__ import annotations

import hashlib
import re
from contextlib import suppress
from functools import cached_property
from urllib.parse import quote

from rigbench import http_client
from rigbench.ci.convergence import Convergence, Json
from rigbench.ci.labels import RIGBENCH_LABEL
from rigbench.ci.settings import GitLabSettings
from rigbench.errors import RigbenchError
from rigbench.provision.ci.state import RunnerState


class GitLabRunner(Convergence[GitLabSettings]):
    architectures = {"x86_64": "amd64", "aarch64": "arm64", "ppc64le": "ppc64le"}  # noqa: RUF012
    download_name = "binaries/gitlab-runner-linux-{architecture}"
    token_needs = "the scope api, and the Maintainer role in a project or Owner in a group"

    def __init__(self, settings: GitLabSettings, check_mode: bool) -> None:
        super().__init__(settings, f"{settings.url}/api/v4", check_mode)
        self._level = "project" if settings.project else "group" if settings.group else "instance"
        self._owner = f"{self._level}s/{quote(settings.project or settings.group, safe='')}"

    def check_access(self) -> None:
        if self.settings.api_token:
            self._find()

    def identity(self, state: RunnerState) -> Json:
        chosen = self.settings.model_dump(
            include={"url", "name", "executor", "image", "register_args"}
        )
        token = self.settings.token.get_secret_value()
        digest = token and hashlib.sha256(token.encode()).hexdigest()
        return {**chosen, "gpus": bool(state.gpus), "token_sha256": digest}

    def registration_token(self, state: RunnerState) -> str:
        if self._has_token(state):
            return ""
        if self.settings.token:
            return self.settings.token.get_secret_value()
        if runner := self._find():
            path = f"runners/{runner['id']}/reset_authentication_token"
            return str(self._api("POST", path)["token"])
        body: Json = {
            "runner_type": f"{self._level}_type",
            "description": self.settings.name,
            "tag_list": self.labels(state),
            "run_untagged": False,  # Keeps unrelated jobs off a benchmark host.
        }
        if self._level != "instance":
            body[f"{self._level}_id"] = self._owner_id
        return str(self._api("POST", "user/runners", body)["token"])

    def _has_token(self, state: RunnerState) -> bool:
        if self.settings.api_token:
            return self._held_by(state) is not None
        # The runner renews its token by itself, so compare with the one it was given at first.
        given = self.identity(state)["token_sha256"]
        return state.runner_id is not None and given == state.registration.get("token_sha256")

    def _is_registered(self, state: RunnerState) -> bool:
        return self.identity(state) == state.registration and self._has_token(state)

    def _gives_containers_gpus(self, state: RunnerState) -> bool:
        if self.settings.executor != "docker":
            return False
        otherwise = "first, or set gitlab_runner_executor=shell"
        if not state.has_docker:
            raise RigbenchError(f"jobs need Docker; provision with --tags docker {otherwise}")
        if state.gpus and not state.has_gpu_runtime:
            raise RigbenchError(
                f"job containers could not have the GPUs; provision with --tags nvidia {otherwise}"
            )
        return bool(state.gpus)

    def _make_present(self, state: RunnerState) -> None:
        name, labels = self.settings.name, self.labels(state)
        if not self.settings.api_token:
            self.result.detail = (
                f"{name} is running and GitLab answers it; "
                f"tags to give it in GitLab: {', '.join(labels)}"
            )
            return
        runner = self._held_by(state) or self._find()
        if runner:
            path = f"runners/{runner['id']}"
            if runner["description"] != name and self._change(f"rename the runner to {name}"):
                self._api("PUT", path, {"description": name})
            if set(runner["tag_list"]) != set(labels) and self._relabel(runner["tag_list"], labels):
                self._api("PUT", path, {"tag_list": labels})
            if not (self.check_mode or runner["status"] == "online"):
                self._await_online(state, lambda: self._api("GET", path)["status"] == "online")
        elif not self.check_mode:
            raise RigbenchError(f"GitLab no longer lists {name}; run this again to register it")
        if not runner or runner["id"] != state.runner_id:
            self._delete_predecessor(state)
        self.result.detail = f"{name} is online: {', '.join(labels)}"

    def _make_absent(self, state: RunnerState) -> None:
        if not self.settings.api_token:
            self.result.detail = "removed from the host; delete the runner itself in GitLab"
            return
        if runner := self._held_by(state) or self._find():
            self._delete(runner["id"])
        self.result.detail = f"{self.settings.name} is removed"

    def _published_checksum(self, architecture: str) -> str:
        url, name = f"{self._release_url}/release.sha256", f"gitlab-runner-linux-{architecture}"
        listing = http_client.read_text(url)
        found = re.search(rf"(?m)^([0-9a-f]{{64}})\s+\*?(\S*/)?{name}\s*$", listing)
        if not found:
            raise RigbenchError(f"{url} does not list {name}")
        return found[1]

    @cached_property
    def _owner_id(self) -> int:
        return int(self._api("GET", self._owner)["id"])

    def _details(self, runner_id: int) -> Json | None:
        """The runner, if it belongs to the project, group or instance that the settings name."""
        runner: Json = self._api("GET", f"runners/{runner_id}")
        if runner["runner_type"] != f"{self._level}_type":
            return None
        owners = [owner["id"] for owner in runner.get(f"{self._level}s", [])]
        return runner if self._level == "instance" or self._owner_id in owners else None

    def _held_by(self, state: RunnerState) -> Json | None:
        if state.runner_id is None:
            return None
        try:
            return self._details(state.runner_id)
        except http_client.Refused as error:
            if error.status in (403, 404):
                return None
            raise

    def _find(self) -> Json | None:
        """By name. Descriptions need not be unique, so the runner must have our tag too."""
        path = "runners/all" if self._level == "instance" else f"{self._owner}/runners"
        listing = self._listing(path, None, type=f"{self._level}_type", tag_list=RIGBENCH_LABEL)
        named = (each["id"] for each in listing if each["description"] == self.settings.name)
        return next(filter(None, map(self._details, named)), None)

    def _delete(self, runner_id: int) -> None:
        if self._change(f"delete runner {runner_id} from the server"):
            self._api("DELETE", f"runners/{runner_id}")

    def _delete_predecessor(self, state: RunnerState) -> None:
        """Delete the runner that we made for this host in another project or group."""
        if state.runner_id is not None and not state.registration["token_sha256"]:
            with suppress(http_client.Refused):  # The token may not reach the old place.
                self._delete(state.runner_id)
