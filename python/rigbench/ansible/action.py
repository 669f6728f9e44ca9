"""The controller's half of every module that runs from the bundle."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import sys
from collections import ChainMap, UserDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.module_utils.common.yaml import yaml_load
from ansible.plugins.action import ActionBase

from rigbench.controller.bundle import bundle_archive, bundle_id
from rigbench.errors import RigbenchError
from rigbench.linux.lock import PATH_VARIABLE, TOKEN_VARIABLE
from rigbench.model import meters
from rigbench.model.records import JournalLocation
from rigbench.model.slurm import Settings
from rigbench.paths import collection_root
from rigbench.runtimes.runtime import RUNTIME_VARIABLE, checked_runtime

Result = dict[str, Any]

# Without this, a connection that drops during a long trial is waited on for ever.
_KEEP_ALIVE = "-o ServerAliveInterval=30"
# Holds its input in memory until the module reads it from the named pipe. printf is built in.
_SERVE_ON_PIPE = (
    'mkfifo -m 600 {0} && given=$(cat) && {{ {{ printf %s "$given" | timeout 120 tee {0}; }} '
    "</dev/null >/dev/null 2>&1 & }}"
)
_NO_REASON = re.compile(r"onnection to .* closed|^debug\d|records (in|out)$|bytes.* copied")
_HOLD_SECRETS = ("_call", "_environment", "_meters", "token")
_NO_PROMPT = re.compile("waiting for (privilege escalation prompt|become success)")
_SUDO_RS = (
    "this host's sudo is sudo-rs, whose password prompt this Ansible does not know. Use "
    "ansible-core 2.21.6 or later, or set ansible_become_exe to the classic sudo (sudo.ws on "
    "Ubuntu), as with -e ansible_become_exe=sudo.ws."
)


def last_line(text: str) -> str:
    """A program's reason for failing, without what ssh and dd add to it."""
    lines = (line.strip() for line in reversed(text.splitlines()))
    return next((line for line in lines if line and not _NO_REASON.search(line)), "")


def last_output(result: Result) -> str:
    """The last output of a module that ended without a result."""
    return last_line(result.get("module_stderr", "")) or last_line(result["module_stdout"])


def _no_room(folder: str, said: str) -> RigbenchError:
    return RigbenchError(
        f"cannot write to {folder} on the host: {last_line(said)}. "
        "Make room there, or set ansible_remote_tmp to another folder."
    )


def documented_options(module: str) -> dict[str, Any]:
    """A module's options as an argument spec, so that its DOCUMENTATION alone declares them."""
    source = (collection_root() / "plugins/modules" / f"{module}.py").read_text("utf-8")
    options: dict[str, Any] = yaml_load(source.split('"""')[1])["options"]
    for option in options.values():
        if "choices" in option:
            option["choices"] = list(option["choices"])  # Without their descriptions.
    return options


class Variables(UserDict[str, Any]):
    """A host's Ansible variables, each templated only when it is read."""

    def __init__(self, raw: Any, templar: Any) -> None:
        self.data, self._templar = raw, templar

    def __getitem__(self, name: str) -> Any:
        return self._templar.template(self.data[name])


class BundleAction(ActionBase):  # type: ignore[misc]
    """Runs the module of the same name, and ships the bundle if the host lacks it."""

    _supports_check_mode = True
    _has_become = False
    with_docker = False
    slurm: Settings | None = None
    with_proxies = True  # Pass on the *_proxy variables of rigbench_env.

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        super().run(tmp, task_vars)
        self.task_vars = dict(task_vars or {})
        self.host = str(self._task.delegate_to or self.task_vars["inventory_hostname"])
        delegated = self.task_vars.get("ansible_delegated_vars", {}).get(self.host)
        self.variables = Variables(delegated or self.task_vars, self._templar)
        self.secret_variables = Variables(ChainMap(delegated or {}, self.task_vars), self._templar)
        # A private folder on the controller that lasts as long as this ansible-playbook.
        self.scratch = Path(constants.DEFAULT_LOCAL_TMP)
        self.is_local = self._connection.transport == "local"
        self._tune_connection()
        try:
            return self.perform()
        except RigbenchError as error:
            return {"failed": True, "msg": str(error)}
        finally:
            self.remove_sent_files()

    def perform(self) -> Result:
        return self.call(self._task.args)

    def checked_arguments(self, argument_spec: dict[str, Any], **rules: Any) -> dict[str, Any]:
        """The task's arguments as plain Python values, without Ansible's tagged types."""
        _, arguments = self.validate_argument_spec(argument_spec, **rules)
        plain: dict[str, Any] = json.loads(json.dumps(arguments, default=str))
        return plain

    def use_slurm_if_set(self) -> None:
        """For a module that, on a login node, is about the compute nodes."""
        if self.variables.get("rigbench_slurm", False) is not False:
            from rigbench.controller import slurm  # Slow to import.

            self.slurm = slurm.settings(self.variables, self.host)
            if self.slurm and self.becomes_another_user():
                raise slurm.refuse_become(self.host)

    def named_meters(self) -> list[meters.NamedMeter]:
        if meters.VARIABLE not in self.variables:
            return []
        from rigbench.controller.meters import named  # Slow to import.

        if self.host == self.task_vars["inventory_hostname"]:
            return named(self.variables, self.host)
        # A delegate's templates must be filled from its own variables, or they name another BMC.
        known = self.task_vars["hostvars"]
        return named(known[self.host], self.host) if self.host in known else []

    def call(self, arguments: Mapping[str, Any]) -> Result:
        bundle = {
            "id": bundle_id(self.with_docker),
            "home": self.variables.get("rigbench_home"),
            "root_home": self.variables.get("rigbench_root_home"),
            "become": self.becomes_another_user(),
            "slurm": self.slurm,
        }
        arguments = {**arguments, "_bundle": bundle, "_environment": self._environment()}
        result = self._run_module(arguments)
        if target := result.get("rigbench_needs_bundle"):
            archive = bundle_archive(self.with_docker, target, self.scratch)
            bundle["archive"] = self.send(archive)
            result = self._run_module(arguments)
        result.pop("invocation", None)
        if result.get("failed") and "module_stdout" in result:  # It ended without an answer.
            result.pop("exception", None)
            result["msg"] = (
                f"the host's Python ended with code {result.get('rc')} and no answer: "
                f"{last_output(result) or 'it was killed, or the connection dropped'}."
            )
            if result.get("rc") in (126, 127):
                result["msg"] += " Install Python 3.9+, or set ansible_python_interpreter."
        return result

    def _run_module(self, arguments: Mapping[str, Any]) -> Result:
        """Without pipelining Ansible writes arguments to disk, so secrets go by a named pipe."""
        arguments = dict(arguments)
        private = {name: arguments[name] for name in _HOLD_SECRETS if arguments.get(name)}
        if private and self._connection.has_pipelining and not self._is_pipelining_enabled("new"):
            folder, pipe = self._remote_path(os.urandom(8).hex())
            answer = self._low_level_execute_command(
                _SERVE_ON_PIPE.format(shlex.quote(pipe)),
                sudoable=False,
                in_data=json.dumps(private).encode(),
            )
            if answer["rc"]:
                raise _no_room(folder, answer["stderr"])
            if self._is_become_unprivileged():
                self._fixup_perms2((folder, pipe), execute=False)
            arguments = {**arguments, **dict.fromkeys(private), "_pipe": pipe}
        result: Result = self._execute_module(module_args=arguments, task_vars=self.task_vars)
        return result

    def _low_level_execute_command(self, cmd: str, sudoable: bool = True, **options: Any) -> Result:
        """Ansible reports an unknown sudo prompt as a timeout, so check for sudo-rs."""
        try:
            answer: Result = super()._low_level_execute_command(cmd, sudoable, **options)
        except AnsibleConnectionFailure as error:
            in_doubt = sudoable and not self._has_become and _NO_PROMPT.search(error.message)
            if in_doubt and self._misses_sudo_rs_prompt():
                raise RigbenchError(_SUDO_RS) from error
            raise
        self._has_become = self._has_become or sudoable
        return answer

    def _misses_sudo_rs_prompt(self) -> bool:
        become = self._connection.become
        if not self.has_become_password() or become.name != "sudo":
            return False
        if become.check_password_prompt(f"[sudo: {become.prompt}] Password: ".encode()):
            return False
        command = f"{self.get_become_option('become_exe') or 'sudo'} --version 2>&1"
        return "sudo-rs" in self._low_level_execute_command(command, sudoable=False)["stdout"]

    def _make_tmp_path(self, remote_user: str | None = None) -> str:
        """Fall back to /tmp: Ansible calls a host unreachable if its home is read-only or full."""
        usual = self.get_shell_option("remote_tmp")
        for folder in (usual, *self.get_shell_option("system_tmpdirs", ["/tmp"])):
            self._connection._shell.set_option("remote_tmp", folder)
            with contextlib.suppress(AnsibleConnectionFailure):
                return str(super()._make_tmp_path(remote_user))
            self._low_level_execute_command("true", sudoable=False)  # Raises if it is unreachable.
        raise _no_room(usual, "neither it nor /tmp can be written")

    def _remote_path(self, name: str) -> tuple[str, str]:
        folder = self._connection._shell.tmpdir or self._make_tmp_path()
        return folder, self._connection._shell.join_path(folder, name)

    def _transfer_file(self, local_path: str, remote_path: str) -> str:
        try:
            return str(super()._transfer_file(local_path, remote_path))
        except AnsibleConnectionFailure:
            raise
        except AnsibleError as error:
            raise _no_room(os.path.dirname(remote_path), str(error)) from error

    def send(self, file: Path) -> str:
        """Copy a file to the host for the rest of this task, and return its path there."""
        folder, remote = self._remote_path(file.name)
        self._transfer_file(str(file), remote)
        self._fixup_perms2((folder, remote))
        return remote

    def fetch(self, remote: str, file: Path) -> None:
        self._connection.fetch_file(remote, str(file))

    def connecting_user(self) -> tuple[str, str | None]:
        """The SSH user's name and $RIGBENCH_HOME, which a module cannot see under become."""
        command = 'echo "$(id -un):$RIGBENCH_HOME"'
        answer = self._low_level_execute_command(command, sudoable=False)
        if answer["rc"]:
            raise RigbenchError(f"cannot tell who is connecting: {answer['stderr'].strip()}")
        name, _, home = answer["stdout"].strip().splitlines()[-1].partition(":")
        return name, home or None

    def journal_location(self) -> JournalLocation:
        inherited = os.environ.get("RIGBENCH_HOME") if self.is_local else None
        return {
            "user": str(self._get_remote_user() or "the default"),
            "become": self.becomes_another_user(),
            "rigbench_home": str(self.variables.get("rigbench_home") or inherited or "the default"),
            "rigbench_root_home": str(self.variables.get("rigbench_root_home") or "the default"),
        }

    def remove_sent_files(self) -> None:
        with contextlib.suppress(AnsibleConnectionFailure):
            self._remove_tmp_path(self._connection._shell.tmpdir)
        self._connection._shell.tmpdir = None  # Or Ansible tries again, and fails the whole task.

    def becomes_another_user(self) -> bool:
        if not self._connection.become:
            return False
        return bool(self.get_become_option("become_user") != self._get_remote_user())

    def has_become_password(self) -> bool:
        return bool(self._connection.become and self.get_become_option("become_pass"))

    def _environment(self) -> str | None:
        extra = self.variables.get("rigbench_env") or {}
        if not isinstance(extra, Mapping):
            raise RigbenchError("rigbench_env must map names to values, such as {HF_HOME: /data}")
        environment = {
            str(name): str(value)
            for name, value in extra.items()
            if self.with_proxies or not str(name).lower().endswith("_proxy")
        }
        # Neither SSH nor sudo passes these on, and a CI job may reach its own host through either.
        for name in (TOKEN_VARIABLE, *([PATH_VARIABLE] if self.is_local else [])):
            if name in os.environ:
                environment.setdefault(name, os.environ[name])
        if lock := self.variables.get("rigbench_lock"):
            environment[PATH_VARIABLE] = str(lock)
        if runtime := checked_runtime(self.variables.get("rigbench_container_runtime")):
            environment[RUNTIME_VARIABLE] = runtime
        return json.dumps(environment) if environment else None

    def _tune_connection(self) -> None:
        if self.is_local:
            # Discovery can pick a version manager's dead shim; our own Python is known to work.
            delegated = self.task_vars.get("ansible_delegated_vars", {}).get(self.host, {})
            for variables in (self.task_vars, delegated):
                variables.setdefault("ansible_python_interpreter", sys.executable)
        elif self._connection.transport == "ssh":
            given = self._connection.get_option("ssh_common_args") or ""
            self._connection.set_option("ssh_common_args", f"{given} {_KEEP_ALIVE}")
