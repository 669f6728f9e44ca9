"""A runner's two halves joined without Ansible, on a folder and with a stand-in for systemd."""

import json
import os
import pwd
import shlex
import subprocess
import time
from contextlib import suppress

import psutil
import yaml

from rigbench.ci.github import GitHubRunner
from rigbench.ci.gitlab import GitLabRunner
from rigbench.ci.settings import GitHubSettings, GitLabSettings
from rigbench.host.ci.account import Account
from rigbench.host.ci.github import GitHubInstallation
from rigbench.host.ci.gitlab import GitLabInstallation
from rigbench.host.ci.service import Service
from rigbench.paths import project_root

VENDORS = {
    "github": (GitHubSettings, GitHubRunner, GitHubInstallation),
    "gitlab": (GitLabSettings, GitLabRunner, GitLabInstallation),
}
USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
AS_USER = {"user": USER.pw_uid, "group": USER.pw_gid} if os.geteuid() == 0 else {}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test waits for did not happen"
        time.sleep(0.02)
    return value


def role_defaults(vendor):
    """The role's own defaults, with those that are templates filled in."""
    role = f"{vendor}_runner"
    defaults = yaml.safe_load((project_root() / "roles" / role / "defaults/main.yml").read_text())
    plain = {name: "" if "{{" in str(value) else value for name, value in defaults.items()}
    return {**plain, f"{role}_name": "gpu1"}


def owned_folder(path):
    path.mkdir(parents=True, exist_ok=True)
    os.chown(path, USER.pw_uid, USER.pw_gid)
    return path


class Systemd(Service):
    """Answers for systemctl, and runs the unit as it was at the last reload."""

    def __init__(self, folder):
        super().__init__("runner.service", folder)
        self.calls = []
        self.process = None
        self.env = {"PATH": os.defpath}
        self._loaded = ""
        self._enabled = False

    def _systemctl(self, *arguments):
        if arguments[0] == "show":
            return {
                "ActiveState": "active" if self._alive() else "inactive",
                "UnitFileState": "enabled" if self._enabled else "disabled",
                "NeedDaemonReload": "no" if self._loaded == self.file.read_text() else "yes",
            }[arguments[2].partition("=")[2]]
        verb = arguments[0]
        self.calls.append(verb)
        if verb in ("enable", "disable"):
            self._enabled = verb == "enable"
            if "--no-reload" not in arguments:
                self.calls.append("daemon-reload")
        elif verb == "daemon-reload":
            self._loaded = self.file.read_text() if self.file.exists() else ""
        elif verb == "stop":
            self.end()
        elif not self._alive():
            self._launch()
        return ""

    def end(self):
        if self._alive():
            family = psutil.Process(self.process.pid).children(recursive=True)
            self.process.terminate()
            self.process.wait()
            for process in family:
                with suppress(psutil.Error):
                    process.kill()

    def _alive(self):
        return self.process is not None and self.process.poll() is None

    def _values(self, key):
        lines = self._loaded.replace("%%", "%").splitlines()
        return [shlex.split(line[len(key) + 1 :]) for line in lines if line.startswith(f"{key}=")]

    def _launch(self):
        for (name,) in self._values("RuntimeDirectory"):
            owned_folder(self.file.parent / "run" / name)
        self.process = subprocess.Popen(
            self._values("ExecStart")[0],
            cwd=self._values("WorkingDirectory")[0][0],
            env=self.env | dict(text.split("=", 1) for (text,) in self._values("Environment")),
            stdout=subprocess.DEVNULL,
            **AS_USER,
        )


class Lab:
    def __init__(self, vendor, server, folder):
        self.vendor, self.server, self.folder = vendor, server, folder
        self.home = owned_folder(folder / "home")
        self.service = Systemd(folder)
        self.variables = {**role_defaults(vendor), **server.variables()}
        self.sent, self.returned = [], []

    def converge(self, check=False, gpu_on_bus=False, **changes):
        """One run of the role. `changes` are its variables less the prefix, and they last."""
        settings_type, runner_type, installation_type = VENDORS[self.vendor]
        self.variables.update({f"{self.vendor}_runner_{k}": v for k, v in changes.items()})
        settings = settings_type.read(self.variables)
        account = Account(USER.pw_name, self.home)
        installation = installation_type(
            account, self.service, self.folder / "opt", settings.unix_groups, settings.url
        )
        installation.run_folder = self.folder / "run"

        def host(step, **arguments):
            self.sent.append(json.dumps(arguments))
            self.returned.append(json.dumps(installation.take(step, **json.loads(self.sent[-1]))))
            return json.loads(self.returned[-1])

        runner = runner_type(settings, host, check)
        runner.check_access()
        return runner.run(gpu_on_bus)

    def runner(self, name="gpu1"):
        (runner,) = self.server.named(name)
        return runner

    def labels(self):
        return self.runner()["custom" if self.vendor == "github" else "tag_list"]

    def result_of(self, job):
        return eventually(lambda: self.server.finished.get(job))

    def lose_registration(self):
        self.service.end()
        for name in ("runner/.runner", ".gitlab-runner/config.toml"):
            (self.home / name).unlink(missing_ok=True)
