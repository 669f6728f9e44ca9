"""What a trial needs of a server, and one that already runs."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from pathlib import Path

from rigbench.linux.pipes import Latch, Watch
from rigbench.linux.process_tree import all_pids
from rigbench.loadgen.endpoint import Endpoint
from rigbench.model import plan
from rigbench.model.reason import Reason
from rigbench.model.records import Image, Startup
from rigbench.runtimes.request import TrialRequest
from rigbench.runtimes.runtime import Usage

API_KEY = "OPENAI_API_KEY"
NOT_OURS = Reason("not_measured", "rigbench did not start the server")
_LEAST_POLL_S, _MOST_POLL_S = 0.02, 0.5


class Server:
    """As such, one that others have started. Its processes are unknown."""

    def __init__(self, spec: plan.Server, url: str, request: TrialRequest) -> None:
        self.api_key = {**request.processes[0]["env"], **request.secrets}.get(API_KEY)
        self.endpoint = Endpoint(url, self.api_key)
        self.variables = {"RIGBENCH_URL": url, "RIGBENCH_PORT": str(self.endpoint.port)}
        self.failure: str | None = None  # Why it can serve no trial.
        self.timed_out = False
        self.startup: Startup | None = None
        self.image: Image | None = None
        self.out: Path | None = None  # Its $RIGBENCH_OUT.
        self.on_end: Callable[[], None] | None = None  # Called from another thread.
        self._spec = spec
        self._answer = ""  # To the last question whether it is ready.

    def start(self, cancelled: Latch) -> None:
        """Returns when it is ready, or has a `failure`."""
        url, deadline = self.endpoint.url, time.monotonic() + self._spec["start_timeout_s"]
        if not self.endpoint.is_local():
            self.failure = (
                f"{url} is not on this host, so its energy cannot be measured here; "
                "put its machine in the inventory, and give its address there, as 127.0.0.1"
            )
        elif not self._await_ready(cancelled, deadline):
            self.timed_out = True
            self.failure = (
                f"no server is ready at {url}: {self._answer}; "
                "start it, or correct `url:` or `ready:`"
            )

    def is_ready(self) -> bool:
        path = self._spec["ready"]
        try:
            status, _ = self.endpoint.get(path)
        except ConnectionRefusedError:
            self._answer = f"nothing listens on port {self.endpoint.port}"
        except OSError as error:
            self._answer = f"{path} gave no answer ({error})"
        else:
            self._answer = f"{path} answered {status}"
            return 200 <= status < 300
        return False

    def usage(self) -> Usage:
        """Its CPU time so far, and its memory now."""
        return Usage(NOT_OURS, NOT_OURS)

    def pids(self) -> set[int]:
        return all_pids()  # Any process on its GPUs may be its own.

    def flags(self) -> Mapping[str, str]:
        return {}

    def check(self, patience_s: float) -> None:
        """Sets `failure` if it has ended, or ends within that time."""

    def save_logs(self, trial_folder: Path) -> str:
        """Returns their last lines."""
        return ""

    def close(self) -> None:
        """End it, with all that it started."""

    def _await_ready(self, over: Latch, deadline: float) -> bool:
        began = time.monotonic()
        while not self.is_ready():
            if over.is_set or (now := time.monotonic()) >= deadline:
                return False
            # This tells a start-up's time to 1%, and keeps a long one's log short.
            Watch(over.descriptor).wait(min(max((now - began) / 100, _LEAST_POLL_S), _MOST_POLL_S))
        return True
