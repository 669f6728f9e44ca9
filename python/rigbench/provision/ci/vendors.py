"""Where each vendor's runner lies on a host; roles/ci_runner/vars names the same places."""

from __future__ import annotations

from pathlib import Path

from rigbench.provision.ci.account import Account
from rigbench.provision.ci.github import GitHubInstallation
from rigbench.provision.ci.gitlab import GitLabInstallation
from rigbench.provision.ci.installation import Installation
from rigbench.provision.ci.service import Service


def installation(vendor: str, url: str) -> Installation:
    name = f"rigbench-{vendor}"
    kind = GitHubInstallation if vendor == "github" else GitLabInstallation
    account = Account(name, Path("/var/lib", name))
    return kind(account, Service(f"{name}-runner.service"), Path("/opt", f"{name}-runner"), url)
