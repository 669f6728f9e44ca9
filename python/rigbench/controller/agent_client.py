"""The controller's requests to one host about one run: start, follow, collect, cancel."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Unpack

from rigbench.agent.control import Action, Reply, Request
from rigbench.agent.job import ACTIVE, Finished, JobOptions, Progress, Submission
from rigbench.agent.pack_results import Archive
from rigbench.agent.tail import Current
from rigbench.controller import secrets, shipping, unpack_results
from rigbench.controller.transport import FetchFailed, HostAccess, Interrupted, Unreachable
from rigbench.controller.watching import Watcher
from rigbench.errors import RigbenchError
from rigbench.model.plan import Plan

# Progress comes soon at first, while someone is watching, and then seldom.
_PATIENCE_S = (5.0, 10.0, 20.0, 30.0)
_RECONNECT_S = 300
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 15.0
_FEW_TRIES = 3
_EARLIER_RELEASE = (
    "its agent is of an earlier release, whose output shows only once it is collected"
)


@dataclasses.dataclass
class AgentClient:
    """Trials are collected into `folder`. Progress is None if the host has no such run."""

    access: HostAccess
    run: str
    host: str
    plan: Plan
    folder: Path
    finished: list[Finished]
    on_progress: Callable[[Progress], None] = lambda _: None
    is_cancelled: Callable[[], bool] = lambda: False
    listing: shipping.StoredListing = lambda _: None

    def __post_init__(self) -> None:
        self.was_reached = self.did_cancel = False
        self.current: Current | None = None  # As of the last reply.
        self._transport = self.access.transport
        self._new = functools.partial(Request, self.run, self.host, os.urandom(8).hex())
        self._progress: Progress | None = None
        self._failed_fetches = 0
        # What the next request lets the host delete.
        self._verified = [trial["id"] for trial in self.finished]

    def submission(self, seed: int, **options: Unpack[JobOptions]) -> Submission:
        logins = secrets.handed_over(self.host, self.folder.parents[1], self.access.scratch)
        return {
            "run": self.run,
            "host": self.host,
            "plan": self.plan,
            "seed": seed,
            "finished": list(self.finished),
            "secrets": secrets.resolve(self.plan, self.host, self.access.variables) | logins,
            "meters": self.access.meters(),
            **options,
        }

    def start(self, job: Submission | None) -> Progress | None:
        """Start the job unless it is running, and return."""
        try:
            with self._transport.watching(self.is_cancelled):
                progress = self._request(start=job, collect=False) if job else None
                if progress and progress["state"] in ACTIVE:
                    return progress
                return self._request()  # It has ended, and nobody else may collect it.
        except Interrupted:
            return self.cancel()

    def follow(self, job: Submission | None, watcher: Watcher | None = None) -> Progress | None:
        """Start the job unless it is running, and collect until it ends or is cancelled."""
        waits = itertools.chain(_PATIENCE_S, itertools.repeat(_PATIENCE_S[-1]))
        try:
            with self._transport.watching(self.is_cancelled):
                if watcher and self._show_and_collect(job, watcher):
                    return self._request()
                progress = self._request("wait", start=job, patience_s=next(waits))
                while progress and progress["state"] in ACTIVE:
                    progress = self._request("wait", patience_s=next(waits))
                return progress
        except Interrupted:
            return self.cancel()

    def stage(self) -> Progress | None:
        """As `look`, and send the plan's files. Raises Interrupted."""
        with self._transport.watching(self.is_cancelled):
            return self._request(stage=self.plan)

    def look(self) -> Progress | None:
        with self._transport.watching(None):
            return self._request()

    def peek(self) -> Progress | None:
        """Ask how the host stands, and leave its trials to whoever collects them."""
        with self._transport.watching(None):
            self._verified = []
            return self._request("watch", collect=False)

    def show(self, watcher: Watcher) -> bool:
        """Pass on the output, to the agent's end if following. Returns whether one was at work."""
        self._verified, was_active = [], False
        with self._transport.watching(lambda: False):
            while (active := self._watch(watcher)) and watcher.follow:
                was_active = True
        return was_active or active is not False

    def cancel(self, *, collect: bool = True) -> Progress | None:
        self.did_cancel = True
        with self._transport.watching(None):
            return self._request("cancel", collect=collect)

    def close(self) -> None:
        """Let the host delete its journal, now that our copy is verified."""
        self._call(self._new(action="close"))

    def _show_and_collect(self, job: Submission | None, watcher: Watcher) -> bool:
        """Until the agent ends. False if it cannot be watched."""
        collected_at = time.monotonic()
        while active := self._watch(watcher, job):
            job = None
            if time.monotonic() - collected_at > _PATIENCE_S[-1]:
                self._request()
                collected_at = time.monotonic()
        return active is not None

    def _watch(self, watcher: Watcher, job: Submission | None = None) -> bool | None:
        """Whether more may come, or None if the agent cannot be watched."""
        watch, patience_s = watcher.next_watch(), _PATIENCE_S[-1]
        reply = self._reply("watch", start=job, watch=watch, patience_s=patience_s, collect=False)
        if not reply.output:
            self.access.on_note(f"{self.host}: {_EARLIER_RELEASE}")
            return None
        watcher.take(reply.output)
        return reply.output["is_active"]

    def _request(self, action: Action = "look", **parts: Any) -> Progress | None:
        return self._reply(action, **parts).progress

    def _reply(self, action: Action, **parts: Any) -> Reply:
        """The agent goes on alone when the connection drops, so keep trying for a while."""
        request = self._new(action=action, **parts)
        request_waits = action == "wait" or bool(request.watch and request.watch["follow"])
        limit_s, deadline, pause, tries = self._reconnect_s(), None, _FIRST_PAUSE_S, 0
        while True:
            try:
                return self._exchange(request)
            except Unreachable as error:
                tries += 1
                if error.stage == "connect" and not self.was_reached:
                    raise
                self.was_reached = self.was_reached or error.stage == "session"
                deadline = deadline or time.monotonic() + limit_s
                may_go_on = tries < _FEW_TRIES or (request_waits and self.was_reached)
                if not may_go_on or time.monotonic() + pause > deadline:
                    raise
                if tries == 1:
                    note = f"{self.host}: the connection dropped; trying again. {error}"
                    self.access.on_note(note)
            request.patience_s = 0
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _reconnect_s(self) -> float:
        given = self.access.variables.get("rigbench_reconnect", _RECONNECT_S)
        try:
            return float(given)
        except (TypeError, ValueError):
            raise RigbenchError(f"rigbench_reconnect is {given!r}; give seconds, as 300.") from None

    def _exchange(self, request: Request) -> Reply:
        reply = self._call(request)
        self.was_reached = True
        if reply.needs_uploads:
            sent = {digest: self._upload(digest) for digest in reply.needs_uploads}
            reply = self._call(dataclasses.replace(request, uploads=sent))
        while reply.archive and self._fetch(reply.archive):
            reply = self._call(self._new(action="wait" if request.action == "wait" else "look"))
        is_repeated = request.action == "watch" and reply.progress == self._progress
        self._progress = reply.progress
        if reply.progress and reply.progress["total"] and not is_repeated:
            self.on_progress(reply.progress)
        self.current = reply.current
        return reply

    def _call(self, request: Request) -> Reply:
        request.acknowledged = self._verified
        reply = self._transport.call(request)
        self._verified = []
        return reply

    def _upload(self, digest: str) -> str:
        archive = shipping.archive(self.plan, digest, self.listing, self.access.scratch)
        return self._transport.put(archive)

    def _fetch(self, archive: Archive) -> bool:
        """Returns whether to ask the host again."""
        incoming = self.folder / ".incoming"
        discard = self._new(collect=False, discard_archive=True)
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            incoming.mkdir()
            if shutil.disk_usage(incoming).free < archive["bytes"]:
                raise OSError(0, "No space left on device")
            self._transport.fetch(archive["path"], incoming / "archive")
            trials = unpack_results.receive(incoming / "archive", archive["sha256"], self.folder)
        except FetchFailed as error:
            self._call(discard)  # If the connection is at fault, this raises.
            self._failed_fetches += 1
            if self._failed_fetches < _FEW_TRIES:
                return True
            raise RigbenchError(
                f"the host answers, but its results cannot be fetched: {error}. "
                "It keeps them. The connecting user must be able to read that file by sftp, scp or "
                "dd, and become_user must be root."
            ) from error
        except OSError as error:
            with contextlib.suppress(RigbenchError):
                self._call(discard)
            raise RigbenchError(
                f"the controller cannot write to {self.folder}: {error.strerror}. "
                "The host keeps its results; make room here."
            ) from error
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        self._failed_fetches = 0
        self.finished.extend(trials)
        self._verified = [trial["id"] for trial in trials]
        return archive["more"]
