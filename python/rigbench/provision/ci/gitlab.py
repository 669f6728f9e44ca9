"""GitLab Runner on this host."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from rigbench import http_client
from rigbench.errors import RigbenchError
from rigbench.provision.ci.gitlab_supervisor import ANSWERED, CONTACT_NAME, WAIT_COMMAND
from rigbench.provision.ci.installation import Installation

# PyTorch's data loaders pass batches through /dev/shm, and Docker's 64 MiB fails them at once.
_SHARED_MEMORY_BYTES = 8 * 2**30


@dataclass
class GitLabInstallation(Installation):
    """config.toml is the user's and only gitlab-runner writes it, since it renews its own token."""

    def __post_init__(self) -> None:
        self._program = self.folder / "gitlab-runner"
        self._config = self.account.home / ".gitlab-runner" / "config.toml"
        self._status_folder = self.run_folder / "rigbench-gitlab-runner"

    def _register(self, identity: dict[str, Any], labels: Sequence[str], token: str) -> None:
        # Registering appends, so it starts from an empty file, and a failure keeps the old one.
        draft = self._config.with_name("draft.toml")
        self.account.run("rm", "-f", draft)
        self.account.run("mkdir", "-p", draft.parent)
        self.account.run(
            *(self._program, "register", "--non-interactive", "--leave-runner", "--config", draft),
            *self._options(identity),
            secrets={"CI_SERVER_TOKEN": token or self._token()},
        )
        self.account.run("mv", "-f", draft, self._config)

    def _options(self, identity: dict[str, Any]) -> list[str]:
        wait = WAIT_COMMAND.format(folder=shlex.quote(str(self._status_folder)))
        options = ["--url", identity["url"], "--name", identity["name"], "--limit", "1"]
        options += ["--executor", identity["executor"]]
        # A job with GIT_STRATEGY none skips the first; the second hands the token to its script.
        options += ["--pre-get-sources-script", wait, "--pre-build-script", wait]
        if identity["executor"] == "docker":
            options += ["--docker-image", identity["image"]]
            options += ["--docker-volumes", f"{self._status_folder}:{self._status_folder}:ro"]
            options += ["--docker-shm-size", str(_SHARED_MEMORY_BYTES)]
            if identity["gpus"]:
                options += ["--docker-gpus", "all"]
        return [*options, *identity["register_args"]]

    def _token(self) -> str:
        found = re.search(r'(?m)^\s*token\s*=\s*"([^"]+)"', self.account.read(self._config))
        return found[1] if found else ""

    def _call_with_token(self, method: str, path: str) -> Any:
        """None if the host has no token for the wanted server, or one that it does not take."""
        url, token = self._record().get("registration", {}).get("url"), self._token()
        if not (token and url == self.wanted_url):
            return None
        system_id = self.account.read(self._config.with_name(".runner_system_id"))
        body = {"token": token, "system_id": system_id}
        try:
            return http_client.call(method, f"{url}/api/v4/runners/{path}", body=body)
        except http_client.Refused as error:
            if error.status == 403:
                return None
            raise

    def _runner_id(self) -> int | None:
        # Asked of the server, because `gitlab-runner verify` succeeds when the network is down.
        reply = self._call_with_token("POST", "verify")
        return int(reply["id"]) if reply else None

    def unregister(self) -> None:
        with suppress(RigbenchError):  # The server forgets a silent host by itself.
            self._call_with_token("DELETE", "managers")

    def _contact_problem(self) -> str | None:
        # The server's status proves nothing: a runner is online for two hours after any contact,
        # and registering is one, as is our own test of the token.
        try:
            said = self.account.read(self._status_folder / CONTACT_NAME)
        except RigbenchError as error:  # systemd removes the folder as the service ends.
            return str(error)
        if not said:
            return "GitLab has answered none of its requests for a job"
        return None if said == ANSWERED else f"its last request for a job failed ({said})"

    def _has_job(self) -> bool:
        return any(self._status_folder.glob("*.job"))
