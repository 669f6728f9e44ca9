"""Takes and frees the host's lock. rigbench.provision.lease is the other end."""

from __future__ import annotations

import contextlib
import hashlib
import shlex
import time
from pathlib import Path

import psutil
from ansible.errors import AnsibleError
from ansible.utils.display import Display
from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction, Result
from rigbench.linux.detach import fork_detached
from rigbench.provision.lease import LEASE_S

_RENEW_EVERY_S = LEASE_S / 6


class ActionModule(BundleAction):
    def perform(self) -> Result:
        _, arguments = self.validate_argument_spec(
            {"state": {"choices": ["held", "free"], "default": "held"}}
        )
        if self._task.check_mode:
            return {"skipped": True, "msg": "A dry run changes nothing, and takes no lock."}
        if folder := self._folder():
            self._note.unlink()
            self._shell(f"rm -rf {folder}")
        return self._take() if arguments["state"] == "held" else {"changed": False}

    def _take(self) -> Result:
        result = self.call({})
        if result.get("failed"):
            return result
        folder = shlex.quote(result["folder"])
        self._note.write_text(folder)
        playbook = psutil.Process().parent()
        fork_detached(lambda _: self._renew(folder, playbook)).close()
        if holder := result["waiting_for"]:
            host = self.task_vars["inventory_hostname"]
            Display().display(f"{host}: waiting for the lock, held by {holder}")
            if not self._shell(f"flock {folder}/acquiring test -e {folder}/held"):
                return {"failed": True, "msg": "Lost our place in the queue for the host's lock."}
        return {"changed": False}

    def _renew(self, folder: str, playbook: psutil.Process) -> None:
        """Runs in a process that outlives this task, but not ansible-playbook."""
        Display().verbosity = 0
        renewed = time.monotonic()
        while self._folder() == folder and _is_alive(playbook):
            if time.monotonic() - renewed > _RENEW_EVERY_S:
                renewed = time.monotonic()
                self._shell(f"touch -c {folder}/lease")
            time.sleep(0.2)
        # If only the note has gone, the lock was freed, and the host may be measuring by now.
        if not (_is_alive(playbook) and self.scratch.exists()):
            self._shell(f"rm -f {folder}/lease")

    @property
    def _note(self) -> Path:
        """Names the lease's folder. A file, so that the renewing process sees it go."""
        host = hashlib.sha256(self.task_vars["inventory_hostname"].encode()).hexdigest()[:16]
        return self.scratch / f"provision-lease-{host}"

    def _folder(self) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return self._note.read_text()
        return None

    def _shell(self, command: str) -> bool:
        try:
            return bool(self._low_level_execute_command(command)["rc"] == 0)
        except AnsibleError:
            return False  # The host may be rebooting; a lease that is not renewed runs out.


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
