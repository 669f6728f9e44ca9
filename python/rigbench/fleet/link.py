"""The controller's conversation with one host about one run."""

from __future__ import annotations

import json
import re
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from rigbench.errors import RigbenchError
from rigbench.fleet import interrupt, parcels, secrets, uploads
from rigbench.fleet.action import RuntimeAction
from rigbench.host.plan import Plan
from rigbench.host.runner.job import Finished, Job, Progress
from rigbench.host.runner.uploads import plan_uploads

# News comes soon at first, while someone is watching, and then seldom.
_PATIENCE_S = (5.0, 10.0, 20.0, 30.0)
_RECONNECT_S = 300
_LONGEST_PAUSE_S = 15.0
_NEVER_CONNECTED = re.compile(
    "connect to host|resolve hostname|Permission denied|Host key verification|password|"
    "authentication|exchange|UNKNOWN port|temporary directory",
    re.IGNORECASE,
)


class Unreachable(RigbenchError):
    """The connection failed, which says nothing of the runner."""


class HostLink:
    def __init__(
        self,
        action: RuntimeAction,
        run: str,
        plan: Plan,
        folder: Path,
        finished: list[Finished],
        on_progress: Callable[[Progress], None],
    ) -> None:
        self.finished = finished
        self.was_reached = False
        self._action = action
        self._host = action.host
        self._run = run
        self._plan = plan
        self._folder = folder
        self._on_progress = on_progress
        self._received = [trial["id"] for trial in finished]
        self._fetched: str | None = None
        self._user: str | None = None
        self._user_home: str | None = None
        action.with_docker = any(
            case["container"] or case["requires"]["docker"] for case in plan["cases"]
        )

    def job(
        self,
        seed: int,
        *,
        attended: bool = True,
        retry_failed: bool = False,
        no_skip: bool = False,
        cwd: str | None = None,
    ) -> Job:
        variables = self._action.variables
        return {
            "run": self._run,
            "host": self._host,
            "plan": self._plan,
            "seed": seed,
            "finished": list(self.finished),
            "retry_failed": retry_failed,
            "no_skip": no_skip,
            "attended": attended,
            "user": self._connecting_user(),
            "user_home": variables.get("rigbench_home") or self._user_home,
            "cwd": cwd,
            "secrets": secrets.resolve(self._plan, self._host, variables),
        }

    def start(self, job: Job) -> Progress | None:
        with interrupt.watching(interruptible=False):
            return self._visit("leave", start=job, collect=False)

    def look(self) -> Progress | None:
        with interrupt.watching(interruptible=False):
            return self._visit("look")

    def cancel(self, *, collect: bool = True) -> Progress | None:
        with interrupt.watching(interruptible=False):
            return self._visit("cancel", collect=collect)

    def attend(self, job: Job | None) -> Progress | None:
        """Start the job unless it is running, and collect until it ends or Ctrl-C cancels it."""
        try:
            with interrupt.watching(interruptible=True):
                progress = self._wait(_PATIENCE_S[0], job)
                visits = 1
                while progress and progress["state"] in ("waiting", "running"):
                    progress = self._wait(_PATIENCE_S[min(visits, len(_PATIENCE_S) - 1)])
                    visits += 1
                return progress
        except interrupt.Interrupted:
            return self.cancel()

    def close(self) -> None:
        """Let the host delete its copy, now that ours is verified."""
        self._call("close")

    def _wait(self, patience_s: float, job: Job | None = None) -> Progress | None:
        """The runner goes on alone when the connection drops, so keep trying for a while."""
        limit_s, deadline, pause = self._reconnect_s(), None, 1.0
        while True:
            try:
                return self._visit("wait", start=job, patience_s=patience_s)
            except Unreachable as error:
                self.was_reached = self.was_reached or not _NEVER_CONNECTED.search(str(error))
                deadline = deadline or time.monotonic() + limit_s
                if not self.was_reached or time.monotonic() + pause > deadline:
                    raise
            job, patience_s = None, 0  # Starting twice could retry failures twice.
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _reconnect_s(self) -> float:
        given = self._action.variables.get("rigbench_reconnect", _RECONNECT_S)
        try:
            return float(given)
        except (TypeError, ValueError):
            raise RigbenchError(f"rigbench_reconnect is {given!r}; give seconds, as 300.") from None

    def _visit(self, then: str, **parts: Any) -> Progress | None:
        reply = self._call(then, **parts)
        if lacking := reply.get("needs_uploads"):
            reply = self._call(then, **parts, uploads=self._send_uploads(lacking))
            self._action.remove_sent_files()
        self.was_reached = True
        while (parcel := reply["parcel"]) and self._fetch(parcel):
            reply = self._call("wait" if then == "wait" else "look")
        progress: Progress | None = reply["progress"]
        if progress and progress["total"]:
            self._on_progress(progress)
        return progress

    def _call(self, then: str, **parts: Any) -> dict[str, Any]:
        call = {
            "run": self._run,
            "host": self._host,
            "user": self._connecting_user(),
            "received": self._received,
            "fetched": self._fetched,
            "uploads": {},
            "start": None,
            "then": then,
            "patience_s": 0,
            "collect": True,
            **parts,
        }
        try:
            reply = self._action.call({"_call": json.dumps(call)})
        except AnsibleConnectionFailure as error:
            raise Unreachable(error.message.strip()) from error
        except AnsibleError as error:
            raise RigbenchError(error.message.strip()) from error
        if reply.get("failed"):
            said = str(reply.get("module_stderr") or reply.get("module_stdout") or "").strip()
            # A module that was killed with its SSH session says nothing at all.
            kind = Unreachable if "rc" in reply and self.was_reached else RigbenchError
            raise kind(f"{reply.get('msg', '')} {said[-1000:]}".strip())
        self._received, self._fetched = [], None
        answer: dict[str, Any] = json.loads(reply["answer"])
        return answer

    def _send_uploads(self, digests: list[str]) -> dict[str, str]:
        sources = {upload["digest"]: Path(upload["source"]) for upload in plan_uploads(self._plan)}
        try:
            return {
                digest: self._action.send(
                    uploads.archive(sources[digest], digest, self._action.scratch)
                )
                for digest in digests
            }
        except AnsibleError as error:
            raise RigbenchError(f"could not ship the spec's files: {error.message}") from error

    def _fetch(self, parcel: dict[str, Any]) -> bool:
        """Returns whether the host has more."""
        incoming = self._folder / parcels.INCOMING
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            incoming.mkdir()
            if shutil.disk_usage(incoming).free < parcel["bytes"]:
                raise OSError(0, "No space left on device")
            self._action.fetch(parcel["path"], incoming / "archive")
            trials = parcels.receive(incoming / "archive", parcel["sha256"], self._folder)
        except AnsibleError as error:
            raise Unreachable(error.message.strip()) from error
        except OSError as error:
            raise RigbenchError(
                f"the controller cannot write to {self._folder}: {error.strerror}. "
                "The host keeps its results; make room here."
            ) from error
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        self.finished.extend(trials)
        self._received, self._fetched = [trial["id"] for trial in trials], parcel["path"]
        return bool(parcel["more"])

    def _connecting_user(self) -> str | None:
        if self._user is None and self._action.becomes_another_user():
            try:
                self._user, self._user_home = self._action.connecting_user()
            except AnsibleConnectionFailure as error:
                raise Unreachable(error.message.strip()) from error
        return self._user
