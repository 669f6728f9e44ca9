"""The controller's conversation with one host about one run."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError

from rigbench.agent.job import Finished, Job, Progress
from rigbench.agent.shipped_files import plan_uploads
from rigbench.ansible import messages
from rigbench.ansible.action import RuntimeAction, last_line, was_cut_off
from rigbench.controller import interrupt, secrets, unpack_results, uploads
from rigbench.errors import InputError, RigbenchError
from rigbench.model.plan import Plan, containers

# News comes soon at first, while someone is watching, and then seldom.
_PATIENCE_S = (5.0, 10.0, 20.0, 30.0)
_RECONNECT_S = 300
_LONGEST_PAUSE_S = 15.0
_FEW_TRIES = 3
_T = TypeVar("_T")
# Of ssh's errors, those which show that nothing has run on the host.
_REFUSED = re.compile(
    "connect to host|resolve hostname|Permission denied|Host key verification|password|"
    "authentication",
    re.IGNORECASE,
)
_NO_HANDSHAKE = re.compile("exchange|UNKNOWN port")  # As a busy sshd does.


class Unreachable(RigbenchError):
    """The connection failed, which says nothing of the runner."""


class HostLink:
    def __init__(
        self,
        action: RuntimeAction,
        run: str,
        host: str,
        plan: Plan,
        folder: Path,
        finished: list[Finished],
        *,
        on_progress: Callable[[Progress], None] = lambda _: None,
        is_cancelled: Callable[[], bool] = lambda: False,
        listing: Callable[[str], uploads.Listing | None] = lambda _: None,
    ) -> None:
        self.finished = finished
        self.was_reached = False
        self.did_cancel = False
        self._action = action
        self._host = host
        self._run = run
        self._plan = plan
        self._folder = folder
        self._on_progress = on_progress
        self._is_cancelled = is_cancelled
        self._listing = listing
        self._sitting = os.urandom(8).hex()
        self._failed_fetches = 0
        self._received = [trial["id"] for trial in finished]
        self._fetched: str | None = None
        self._user: str | None = None
        self._user_home: str | None = None
        action.with_docker = any(
            containers(case) or case["requires"]["docker"] for case in plan["cases"]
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
        with interrupt.watching(None):
            user = self._retrying(self._connecting_user)
        return {
            "run": self._run,
            "host": self._host,
            "plan": self._plan,
            "seed": seed,
            "finished": list(self.finished),
            "retry_failed": retry_failed,
            "no_skip": no_skip,
            "attended": attended,
            "user": user,
            "user_home": variables.get("rigbench_home") or self._user_home,
            "cwd": cwd,
            "secrets": secrets.resolve(self._plan, self._host, self._action.secret_variables),
        }

    def start(self, job: Job | None) -> Progress | None:
        try:
            with interrupt.watching(self._is_cancelled):
                progress = self._visit("leave", start=job, collect=False) if job else None
                if progress and progress["state"] in ("waiting", "running"):
                    return progress
                return self._visit("look")  # It has ended already, and nobody else may come.
        except interrupt.Interrupted:
            return self.cancel()

    def look(self) -> Progress | None:
        with interrupt.watching(None):
            return self._visit("look")

    def cancel(self, *, collect: bool = True) -> Progress | None:
        self.did_cancel = True
        with interrupt.watching(None):
            return self._visit("cancel", collect=collect)

    def attend(self, job: Job | None) -> Progress | None:
        """Start the job unless it is running, and collect until it ends or is cancelled."""
        try:
            with interrupt.watching(self._is_cancelled):
                progress = self._visit("wait", start=job, patience_s=_PATIENCE_S[0])
                visits = 1
                while progress and progress["state"] in ("waiting", "running"):
                    patience_s = _PATIENCE_S[min(visits, len(_PATIENCE_S) - 1)]
                    progress = self._visit("wait", patience_s=patience_s)
                    visits += 1
                return progress
        except interrupt.Interrupted:
            return self.cancel()

    def close(self) -> None:
        """Let the host delete its copy, now that ours is verified."""
        self._call("close")

    def _visit(self, then: str, **parts: Any) -> Progress | None:
        def attempt() -> Progress | None:
            try:
                return self._exchange(then, **parts)
            finally:
                parts["patience_s"] = 0

        return self._retrying(attempt, for_long=then == "wait")

    def _retrying(self, attempt: Callable[[], _T], *, for_long: bool = False) -> _T:
        """The runner goes on alone when the connection drops, so keep trying for a while."""
        limit_s, deadline, pause, tries = self._reconnect_s(), None, 1.0, 0
        while True:
            try:
                return attempt()
            except Unreachable as error:
                said, tries = str(error), tries + 1
                if _REFUSED.search(said) and not self.was_reached:
                    raise
                self.was_reached = self.was_reached or not _NO_HANDSHAKE.search(said)
                deadline = deadline or time.monotonic() + limit_s
                may_go_on = tries < _FEW_TRIES or (for_long and self.was_reached)
                if not may_go_on or time.monotonic() + pause > deadline:
                    raise
                if tries == 1:
                    messages.emit(
                        "note", f"{self._host}: the connection dropped; trying again. {said}"
                    )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_S)

    def _reconnect_s(self) -> float:
        given = self._action.variables.get("rigbench_reconnect", _RECONNECT_S)
        try:
            return float(given)
        except (TypeError, ValueError):
            raise RigbenchError(f"rigbench_reconnect is {given!r}; give seconds, as 300.") from None

    def _exchange(self, then: str, **parts: Any) -> Progress | None:
        reply = self._call(then, **parts)
        self.was_reached = True
        if lacking := reply.get("needs_uploads"):
            reply = self._call(then, **parts, uploads=self._send_uploads(lacking))
            self._action.remove_sent_files()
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
            "sitting": self._sitting,
            "then": then,
            "patience_s": 0,
            "collect": True,
            **parts,
        }
        with _ansibles_errors():
            reply = self._action.call({"_call": json.dumps(call)})
        if reply.get("failed"):
            raise (Unreachable if was_cut_off(reply) else RigbenchError)(reply["msg"])
        self._received, self._fetched = [], None
        answer: dict[str, Any] = json.loads(reply["answer"])
        return answer

    def _send_uploads(self, digests: list[str]) -> dict[str, str]:
        sources = {upload["digest"]: Path(upload["source"]) for upload in plan_uploads(self._plan)}
        sent = {}
        for digest in digests:
            listing = self._listing(digest) or uploads.list_files(sources[digest])
            if uploads.digest(listing) != digest:
                raise InputError(f"{sources[digest]} has changed; start a new run")
            archive = uploads.archive(sources[digest], listing, self._action.scratch)
            with _ansibles_errors():
                sent[digest] = self._action.send(archive)
        return sent

    def _fetch(self, parcel: dict[str, Any]) -> bool:
        """Returns whether to ask the host again."""
        incoming = self._folder / unpack_results.INCOMING
        shutil.rmtree(incoming, ignore_errors=True)
        try:
            incoming.mkdir()
            if shutil.disk_usage(incoming).free < parcel["bytes"]:
                raise OSError(0, "No space left on device")
            self._action.fetch(parcel["path"], incoming / "archive")
            trials = unpack_results.receive(incoming / "archive", parcel["sha256"], self._folder)
        except AnsibleError as error:
            self._discard(parcel)  # If the connection is at fault, this raises.
            self._failed_fetches += 1
            if self._failed_fetches < _FEW_TRIES:
                return True
            raise RigbenchError(
                f"the host answers, but its results cannot be fetched: {last_line(error.message)}. "
                "It keeps them. The connecting user must be able to read that file by sftp, scp or "
                "dd, and become_user must be root."
            ) from error
        except OSError as error:
            with contextlib.suppress(RigbenchError):
                self._discard(parcel)
            raise RigbenchError(
                f"the controller cannot write to {self._folder}: {error.strerror}. "
                "The host keeps its results; make room here."
            ) from error
        finally:
            shutil.rmtree(incoming, ignore_errors=True)
        self._failed_fetches = 0
        self.finished.extend(trials)
        self._received, self._fetched = [trial["id"] for trial in trials], parcel["path"]
        return bool(parcel["more"])

    def _discard(self, parcel: dict[str, Any]) -> None:
        self._fetched = parcel["path"]
        self._call("look", collect=False)

    def _connecting_user(self) -> str | None:
        if self._user is None and self._action.becomes_another_user():
            with _ansibles_errors():
                self._user, self._user_home = self._action.connecting_user()
        return self._user


@contextlib.contextmanager
def _ansibles_errors() -> Iterator[None]:
    try:
        yield
    except AnsibleConnectionFailure as error:
        raise Unreachable(error.message.strip()) from error
    except AnsibleError as error:
        raise RigbenchError(error.message.strip()) from error
