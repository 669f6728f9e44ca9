"""Keeps the one server that the trials of a round share, and runs their clients against it."""

from __future__ import annotations

import dataclasses
import json
import random
from collections.abc import Callable
from typing import TYPE_CHECKING

from rigbench.agent.cases import Preparer
from rigbench.agent.launch_key import launch_key
from rigbench.agent.steps import activity
from rigbench.agent.users import acting_as
from rigbench.errors import RigbenchError
from rigbench.model.flags import add_flag
from rigbench.model.plan import PlannedCase, PlannedLoad
from rigbench.model.records import Measurement
from rigbench.model.serving import PROMPTS_MAY_REPEAT
from rigbench.runtimes.request import TrialRequest
from rigbench.store import layout

if TYPE_CHECKING:
    from rigbench.loadgen.job import Conversation, LoadJob
    from rigbench.serving.server import Server

_SEED = "RIGBENCH_SEED"
_MAY_REPEAT = (
    "this server may have had the same prompts before, and its prefix cache would then flatter "
    f"the figures; give the client ${_SEED} as its seed, in `command:` or `env:`"
)


@dataclasses.dataclass
class _Launch:
    key: str
    repetition: int
    server: Server
    is_used: bool = False  # A client has run against it.
    is_clean: bool = True  # No client has broken off, and left it requests to work on.

    def can_go_on(self) -> bool:
        if self.server.failure:  # One that never served fails all the trials of its round.
            return not self.is_used
        return self.is_clean and self.server.is_ready()


class Servers:
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._launch: _Launch | None = None
        self._was_ready: set[str] = set()
        # By key: those that were never ready. Each further round would wait as long in vain.
        self._given_up: dict[str, Server] = {}

    def provide(
        self, case: PlannedCase, request: TrialRequest, repetition: int, pause: Callable[[], None]
    ) -> bool:
        """End any other server, and have this case's ready. Says whether it is a new one."""
        key, last = launch_key(case) if "server" in case else None, self._launch
        if last and (last.key, last.repetition) == (key, repetition) and last.can_go_on():
            return False
        self.stop()
        if not key:
            return False
        if key in self._given_up:
            self._launch = _Launch(key, repetition, self._given_up[key])
            return False
        pause()
        self._preparer.journal.steps.begin(activity("start-up", case))
        server = self._create(case, request)
        self._launch = _Launch(key, repetition, server)
        server.start(self._preparer.bench.cancelled)
        self._preparer.interruption.check()
        if not server.failure:
            self._was_ready.add(key)
        elif server.timed_out and key not in self._was_ready:
            self._given_up[key] = server
        return not server.failure

    def has_failed(self) -> bool:
        return bool(self._launch and self._launch.server.failure)

    def with_variables(self, request: TrialRequest) -> TrialRequest:
        """For one command, with a seed of its own."""
        if not self._launch:
            return request
        seed = str(random.SystemRandom().randrange(2**31))
        variables = {**self._launch.server.variables, _SEED: seed}
        return dataclasses.replace(request, variables=variables)

    def run(self, case: PlannedCase, request: TrialRequest) -> Measurement:
        from rigbench.serving.trials import LoadTrial, ServedTrial

        launch, bench, request = self._launch, self._preparer.bench, self.with_variables(request)
        assert launch
        may_have_prompts = not launch.server.failure and (launch.is_used or case["server"]["url"])
        launch.is_used |= not launch.server.failure
        launch.is_clean = False
        if "load" in case:
            job = self._job(case, case["load"], request, launch)
            measurement = LoadTrial(request, bench, launch.server, job).run()
        else:
            measurement = ServedTrial(request, bench, launch.server).run()
            if may_have_prompts and _SEED not in json.dumps(request.processes[1]):
                add_flag(measurement, PROMPTS_MAY_REPEAT, _MAY_REPEAT)
        launch.is_clean = measurement["status"] == "ok" or measurement["exit_code"] == 0
        return measurement

    def close(self) -> None:
        self.stop()
        for server in self._given_up.values():
            server.close()

    def stop(self) -> None:
        launch, self._launch = self._launch, None
        if launch and launch.key not in self._given_up:  # Those keep their logs for later rounds.
            launch.server.close()

    def _create(self, case: PlannedCase, request: TrialRequest) -> Server:
        from rigbench.serving.launched_server import LaunchedServer
        from rigbench.serving.server import Server

        spec = case["server"]
        if spec["url"]:
            return Server(spec, spec["url"], request)
        request = self._preparer.with_fresh_folders(request, out="server-out")
        return LaunchedServer(spec, request, self._preparer.bench)

    def _job(
        self, case: PlannedCase, load: PlannedLoad, request: TrialRequest, launch: _Launch
    ) -> LoadJob:
        return {
            "load": load,
            "url": launch.server.endpoint.url,
            "api_key": launch.server.api_key,
            "prompts": self._prompts(request, load["prompts"]) if load["prompts"] else [],
            "warmup": case["warmup"],
            "seed": f"{self._preparer.job['seed']}/{launch.repetition}",
            "table": str((request.folder / layout.REQUESTS).absolute()),
            "secrets": [*request.other_secrets],
        }

    def _prompts(self, request: TrialRequest, name: str) -> list[Conversation]:
        from rigbench.loadgen.prompt_file import read_prompts

        try:
            with acting_as(request.run_as):
                return read_prompts(request.cwd / name)
        except ValueError as error:
            raise RigbenchError(str(error)) from None
