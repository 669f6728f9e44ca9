"""The controller's steps for a CI runner; see modules/ci_runner.py."""

from __future__ import annotations

from dataclasses import asdict

from ansible_collections.rigbench.lab.plugins.plugin_utils import package  # noqa: F401

from rigbench.ansible.action import BundleAction, Result
from rigbench.ci.github import GitHubRunner
from rigbench.ci.gitlab import GitLabRunner
from rigbench.ci.settings import GitHubSettings, GitLabSettings
from rigbench.provision.ci.state import RunnerState

VENDORS = {"github": (GitHubSettings, GitHubRunner), "gitlab": (GitLabSettings, GitLabRunner)}
ARGUMENTS = {
    "step": {"choices": ["check", "plan", "register", "sync"], "required": True},
    "vendor": {"choices": list(VENDORS), "required": True},
    "settings": {"type": "dict", "required": True},
    "found": {"type": "dict"},
    "files": {"type": "dict", "default": {}},
    "gpu_on_bus": {"type": "bool", "default": False},
}


class ActionModule(BundleAction):
    def perform(self) -> Result:
        task, dry_run = self.checked_arguments(ARGUMENTS), self._task.check_mode
        settings_type, runner_type = VENDORS[task["vendor"]]
        settings = settings_type.read(task["settings"], self.variables)
        runner = runner_type(settings, dry_run)
        if task["step"] == "check":
            runner.check_access()
            return {"changed": False, "settings": settings.without_tokens()}
        state = RunnerState(**task["found"])
        if task["step"] == "plan":
            plan = runner.plan(state, task["files"], task["gpu_on_bus"])
            # A dry run skips most of the tasks that would make these changes.
            preview = {"changed": True, "diff": {"prepared": "\n".join(plan.changes)}}
            return {
                "changed": False,
                **asdict(plan),
                **(preview if dry_run and plan.changes else {}),
            }
        if task["step"] == "sync":
            result = runner.sync(state)
            return {"changed": bool(result.changes), **asdict(result)}
        if dry_run:
            return {"changed": True}
        # `call` keeps a token off the disks and command lines, which `command` could not.
        return self.call(
            {
                "vendor": task["vendor"],
                "identity": runner.identity(state),
                "labels": runner.labels(state),
                "token": runner.registration_token(state) or None,
            }
        )
