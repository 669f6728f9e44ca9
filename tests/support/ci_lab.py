"""A runner's two halves joined without Ansible, on a folder: the decisions, the lock and the proof.

The units and the hook are the role's own templates. Its tasks are tested in tests/vm.
"""

import io
import json
import os
import pwd
import shlex
import shutil
import tarfile
import time
import urllib.request
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import jinja2
import psutil

from rigbench.ci.github import GitHubRunner
from rigbench.ci.gitlab import GitLabRunner
from rigbench.ci.settings import GitHubSettings, GitLabSettings
from rigbench.paths import project_root
from rigbench.provision.ci.account import Account
from rigbench.provision.ci.github import GitHubInstallation
from rigbench.provision.ci.gitlab import GitLabInstallation
from rigbench.provision.ci.service import Service, Status
from tests.support.ci_standins.systemctl import launch
from tests.support.roles import role_file
from tests.support.waiting import wait_until

VENDORS = {
    "github": (GitHubSettings, GitHubRunner, GitHubInstallation),
    "gitlab": (GitLabSettings, GitLabRunner, GitLabInstallation),
}
USER = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
ROLE = project_root() / "roles/ci_runner"


def role_defaults(vendor):
    """The role's own defaults, with those that are templates filled in."""
    role = f"{vendor}_runner"
    defaults = role_file(role, "defaults")
    plain = {name: "" if "{{" in str(value) else value for name, value in defaults.items()}
    return {**plain, f"{role}_name": "gpu1"}


def read_settings(vendor, variables):
    given = {name.removeprefix(f"{vendor}_runner_"): value for name, value in variables.items()}
    return VENDORS[vendor][0].read(given, variables)


class Systemd(Service):
    def __init__(self, folder):
        super().__init__("runner.service", folder)
        self.process = None
        self.env = {"PATH": os.defpath}
        self._started = 0

    def status(self):
        running = self.process is not None and self.process.poll() is None
        return Status(running=running, started=self._started)

    def start(self):
        self._started = time.monotonic()
        self.process = launch(self.file.read_text(), USER, self.file.parent / "run", self.env)

    def end(self):
        if self.status().running:
            family = psutil.Process(self.process.pid).children(recursive=True)
            self.process.terminate()
            self.process.wait()
            for process in family:
                with suppress(psutil.Error):
                    process.kill()


class Lab:
    def __init__(self, vendor, server, folder, bundle):
        self.vendor, self.server, self.folder, self._bundle = vendor, server, folder, bundle
        self.home, self.opt = folder / "home", folder / "opt"
        self.home.mkdir()
        os.chown(self.home, USER.pw_uid, USER.pw_gid)
        self.service = Systemd(folder)
        self.variables = {**role_defaults(vendor), **server.variables()}
        self.sent, self.returned = [], []

    def converge(self, check=False, gpu_on_bus=False, **changes):
        """One run of the role. `changes` are its variables less the prefix, and they last."""
        _, runner_type, installation_type = VENDORS[self.vendor]
        self.variables.update({f"{self.vendor}_runner_{k}": v for k, v in changes.items()})
        settings = read_settings(self.vendor, self.variables)
        account = Account(USER.pw_name, self.home)
        run = self.folder / "run"
        host = self.host = installation_type(account, self.service, self.opt, settings.url, run)
        runner = runner_type(settings, check)
        runner.check_access()
        state = host.inspect(settings.unix_groups, self._bundle)
        self.returned += [settings.without_tokens(), state]
        if settings.state == "absent":
            if not check:
                self.service.end()
            return runner.sync(state)

        files = self._files(state)
        plan = self.plan = runner.plan(state, files, gpu_on_bus)
        if plan.changes and not check:
            self.service.end()
            self._install(state, files, plan.release)
            if plan.register:
                token = runner.registration_token(state)
                self.sent.append((runner.identity(state), runner.labels(state), token))
                host.register(*self.sent[-1])
            self.service.start()
        if not check:
            host.prove()
        result = runner.sync(state)
        result.changes[:0] = plan.changes
        return result

    def _files(self, state):
        loader = jinja2.FileSystemLoader(ROLE / "templates")
        jinja = jinja2.Environment(
            loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined
        )
        jinja.filters["quote"] = shlex.quote
        name = f"rigbench-{self.vendor}-runner"
        places = {
            "home": self.home,
            "folder": self.opt,
            "status_folder": self.folder / "run" / name,
        }
        given = {"user": USER.pw_name, "name": name, "found": asdict(state), **places}
        variables = role_file("ci_runner", "vars")
        variables.update({f"__ci_runner_{key}": value for key, value in given.items()})
        templates = {self.service.file: f"{self.vendor}.service.j2"}
        if self.vendor == "github":
            templates[self.opt / "job-started.sh"] = "job-started.sh.j2"
        return {str(path): jinja.get_template(x).render(variables) for path, x in templates.items()}

    def _install(self, state, files, release):
        if not state.has_bundle:
            shutil.copytree(self._bundle, self.opt / "lib", dirs_exist_ok=True)
        for path, text in files.items():
            Path(path).write_text(text)
        if not release:
            return
        with urllib.request.urlopen(release["url"]) as reply:
            download = reply.read()
        if self.vendor == "github":
            with tarfile.open(fileobj=io.BytesIO(download)) as archive:
                archive.extractall(self.home / "runner")
            os.chown(self.home / "runner", USER.pw_uid, USER.pw_gid)
        else:
            (self.opt / "gitlab-runner").write_bytes(download)
            (self.opt / "gitlab-runner").chmod(0o755)
        record = {"registration": state.registration, "release": release}
        (self.opt / "installed.json").write_text(json.dumps(record))

    def runner(self, name="gpu1"):
        (runner,) = self.server.named(name)
        return runner

    def labels(self):
        return self.runner()["custom" if self.vendor == "github" else "tag_list"]

    def result_of(self, job):
        return wait_until(lambda: self.server.finished.get(job), "the job has ended")

    def lose_registration(self):
        self.service.end()
        for name in ("runner/.runner", ".gitlab-runner/config.toml"):
            (self.home / name).unlink(missing_ok=True)
