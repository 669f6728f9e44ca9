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


class Servers:
    def __init__(self, preparer: Preparer) -> None:
        self._preparer = preparer
        self._server: Server | None = None
        self._launch = ("", 0)  # Its key and its round.
        self._is_sound = self._is_used = False
        self._was_ready: set[str] = set()
        # By key: those that were never ready. Each further round would wait as long in vain.
        self._given_up: dict[str, Server] = {}

    def provide(
        self, case: PlannedCase, request: TrialRequest, repetition: int, pause: Callable[[], None]
    ) -> bool:
        """End any other server, and have this case's ready. Says whether it is a new one."""
        key = launch_key(case) if "server" in case else ""
        if (server := self._server) and self._launch == (key, repetition):
            never_started = server.failure and not self._is_used  # Its round's trials all fail.
            if never_started or (self._is_sound and server.is_ready()):
                return False
        self.stop()
        if not key:
            return False
        self._launch, self._is_used, self._is_sound = (key, repetition), False, True
        if key in self._given_up:
            self._server = self._given_up[key]
            return False
        pause()
        server = self._start(case, request)
        self._preparer.interruption.check()
        if not server.failure:
            self._was_ready.add(key)
        elif server.timed_out and key not in self._was_ready:
            self._given_up[key] = server
        return not server.failure

    def has_failed(self) -> bool:
        return bool(self._server and self._server.failure)

    def with_variables(self, request: TrialRequest) -> TrialRequest:
        """For one command, with a seed of its own."""
        if not self._server:
            return request
        seed = str(random.SystemRandom().randrange(2**31))
        return dataclasses.replace(request, variables={**self._server.variables, _SEED: seed})

    def run(self, case: PlannedCase, request: TrialRequest) -> Measurement:
        from rigbench.serving.trials import LoadTrial, ServedTrial

        server, bench = self._server, self._preparer.bench
        assert server
        request = self.with_variables(request)
        may_have_prompts = self._is_used or case["server"]["url"]
        self._is_used |= not server.failure
        self._is_sound = False
        if "load" in case:
            job = self._job(case, case["load"], request, server)
            measurement = LoadTrial(request, bench, server, job).run()
        else:
            measurement = ServedTrial(request, bench, server).run()
            if may_have_prompts and _SEED not in json.dumps(request.processes[1]):
                measurement["flag_details"][PROMPTS_MAY_REPEAT] = _MAY_REPEAT
                measurement["flags"] = sorted(measurement["flag_details"])
        # After any other outcome it may still be at work on what the client left.
        self._is_sound = measurement["status"] == "ok" or measurement["exit_code"] == 0
        return measurement

    def stop(self) -> None:
        server, self._server = self._server, None
        if server and server not in self._given_up.values():
            server.close()

    def close(self) -> None:
        self.stop()
        for server in self._given_up.values():
            server.close()

    def _start(self, case: PlannedCase, request: TrialRequest) -> Server:
        from rigbench.serving.launched_server import LaunchedServer
        from rigbench.serving.server import Server

        preparer, spec = self._preparer, case["server"]
        preparer.journal.steps.begin(activity("start-up", case))
        if spec["url"]:
            self._server = Server(spec, spec["url"], request)
        else:
            request = preparer.with_fresh_folders(request, out="server-out")
            self._server = LaunchedServer(spec, request, preparer.bench)
        self._server.start(preparer.bench.cancelled)
        return self._server

    def _job(
        self, case: PlannedCase, load: PlannedLoad, request: TrialRequest, server: Server
    ) -> LoadJob:
        return {
            "load": load,
            "url": server.endpoint.url,
            "api_key": server.api_key,
            "prompts": self._prompts(request, load["prompts"]) if load["prompts"] else [],
            "warmup": case["warmup"],
            "seed": f"{self._preparer.job['seed']}/{self._launch[1]}",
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
