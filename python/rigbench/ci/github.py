"""Keeping a GitHub Actions runner registered, labelled and online."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import urlsplit

from rigbench import http_client
from rigbench.ci.convergence import Convergence, Json
from rigbench.ci.settings import GitHubSettings
from rigbench.errors import RigbenchError
from rigbench.provision.ci.state import RunnerState


def api_url_for(url: str) -> str:
    address = urlsplit(url)
    name = (address.hostname or "").removeprefix("www.")
    if name == "github.com" or name.endswith(".ghe.com"):
        return f"https://api.{name}"
    return f"{address.scheme}://{address.netloc}/api/v3"


def _runners_path(url: str) -> str:
    words = urlsplit(url).path.strip("/").split("/")
    if len(words) == 1:
        words.insert(0, "orgs")
    elif words[0] not in ("orgs", "enterprises"):
        words.insert(0, "repos")
    return "/".join([*words, "actions", "runners"])


class GitHubRunner(Convergence[GitHubSettings]):
    architectures = {"x86_64": "linux-x64", "aarch64": "linux-arm64"}  # noqa: RUF012
    download_name = "actions-runner-{architecture}-{version}.tar.gz"
    token_needs = "the right to manage self-hosted runners (scope repo, or admin:org)"

    def __init__(self, settings: GitHubSettings, check_mode: bool) -> None:
        super().__init__(settings, settings.api_url or api_url_for(settings.url), check_mode)
        self._runners = _runners_path(settings.url)

    def check_access(self) -> None:
        self._find(self._runners, self.settings.name)

    def identity(self, state: RunnerState) -> Json:
        return self.settings.model_dump(include={"url", "name", "group", "ephemeral"})

    def registration_token(self, state: RunnerState) -> str:
        return str(self._api("POST", f"{self._runners}/registration-token")["token"])

    def _is_registered(self, state: RunnerState) -> bool:
        runner = self._find(self._runners, self.settings.name)
        if runner and self._is_another_machine(runner, state):
            raise RigbenchError(
                f"another machine is online as {self.settings.name}; set github_runner_name, or if "
                "this host was just reinstalled, wait until the server shows the old one offline"
            )
        held = runner is not None and runner["id"] == state.runner_id
        return held and self.identity(state) == state.registration

    def _gives_containers_gpus(self, state: RunnerState) -> bool:
        return self._has_gpus_and_docker(state) and state.has_gpu_runtime

    def _has_gpus_and_docker(self, state: RunnerState) -> bool:
        return bool(state.gpus) and state.has_docker and "docker" in self.settings.unix_groups

    def _make_present(self, state: RunnerState) -> None:
        settings, labels = self.settings, self.labels(state)
        runner = self._find(self._runners, settings.name)
        if runner:
            self._set_labels(runner, labels)
        self._delete_predecessor(state)
        if not (self.check_mode or (runner and runner["status"] == "online")):
            self._await_online(state, self._is_online)
        once = " for one job" if settings.ephemeral else ""
        self.result.detail = f"{settings.name} is online{once}: {', '.join(labels)}"
        if self._has_gpus_and_docker(state) and not state.has_gpu_runtime:
            self.result.detail += "; for GPUs in job containers, provision with --tags nvidia"

    def _make_absent(self, state: RunnerState) -> None:
        runner = self._find(self._runners, self.settings.name)
        if runner and not self._is_another_machine(runner, state):
            self._delete(self._runners, runner)
        self._delete_predecessor(state)
        self.result.detail = f"{self.settings.name} is removed"

    def _published_checksum(self, architecture: str) -> str:
        url = f"{self.settings.releases_url}/tags/v{self.settings.version}"
        # The token lifts the rate limit, but an Enterprise Server's must not go to github.com.
        is_same_server = url.startswith(f"{self.api_url}/")
        token = self.settings.api_token.get_secret_value() if is_same_server else ""
        reply = http_client.call("GET", url, token=token)
        found = re.search(rf"<!-- BEGIN SHA {architecture} -->([0-9a-f]{{64}})<", str(reply))
        if not found:
            raise RigbenchError(f"{url} gives none for {architecture}")
        return found[1]

    def _find(self, runners: str, name: str) -> Json | None:
        # Every page is read, because older servers ignore the filter.
        listing = self._listing(runners, "runners", name=name)
        return next((each for each in listing if each["name"].lower() == name.lower()), None)

    def _is_online(self) -> bool:
        runner = self._find(self._runners, self.settings.name)
        return runner is not None and runner["status"] == "online"

    @staticmethod
    def _is_another_machine(runner: Json, state: RunnerState) -> bool:
        if state.runner_id is None:  # Our service stays online for a while without its files.
            ours = state.running and state.registration.get("name") == runner["name"]
        else:
            ours = runner["id"] == state.runner_id
        return runner["status"] == "online" and not ours

    def _set_labels(self, runner: Json, labels: list[str]) -> None:
        # GitHub ignores case, and refuses to be given a label that it sets itself.
        custom = [label["name"] for label in runner["labels"] if label["type"] == "custom"]
        fixed = {label["name"].lower() for label in runner["labels"] if label["type"] != "custom"}
        wanted = [label for label in labels if label.lower() not in fixed]
        differ = set(map(str.lower, custom)) != set(map(str.lower, wanted))
        if differ and self._relabel(custom, wanted):
            self._api("PUT", f"{self._runners}/{runner['id']}/labels", {"labels": wanted})

    def _delete(self, runners: str, runner: Json) -> None:
        if self._change(f"delete {runner['name']} from the server"):
            self._api("DELETE", f"{runners}/{runner['id']}")

    def _delete_predecessor(self, state: RunnerState) -> None:
        """Delete what this host was before its name or repository changed."""
        url, name = state.registration.get("url"), state.registration.get("name", "")
        if not url or api_url_for(url) != api_url_for(self.settings.url):
            return
        runners = _runners_path(url)
        if (runners.lower(), name.lower()) == (self._runners.lower(), self.settings.name.lower()):
            return
        # The token may not reach the old place; GitHub then drops the runner after 14 days.
        with suppress(http_client.Refused):
            runner = self._find(runners, name)
            if runner and runner["id"] == state.runner_id:
                self._delete(runners, runner)
