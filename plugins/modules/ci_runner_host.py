#!/usr/bin/python
DOCUMENTATION = """
module: ci_runner_host
short_description: Inspect, fetch or prove a CI runner on its host
description: [Internal to rigbench's roles.]
options:
  step:
    description: What to do.
    type: str
    required: true
    choices:
      inspect: Return the runner's state as C(found). No token is part of it.
      busy: Return, as C(busy), whether the runner has a job.
      download: Fetch O(release) into the staging folder, and check its SHA-256.
      prove: Fail unless the service stays up and, for GitLab, the server answers it.
      unregister: Tell GitLab that this host no longer serves the runner.
  vendor: {description: Whose runner., type: str, choices: [github, gitlab], required: true}
  url: {description: The only server that may be shown the host's token., type: str, default: ""}
  unix_groups: {description: Groups to look for., type: list, elements: str, default: []}
  release: {description: The C(url) and C(sha256) of a download., type: dict}
  has_crashed: {description: The service must stay up for longer., type: bool, default: false}
"""

from dataclasses import asdict

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {
    "step": {"choices": ["inspect", "busy", "download", "prove", "unregister"], "required": True},
    "vendor": {"choices": ["github", "gitlab"], "required": True},
    "url": {"default": ""},
    "unix_groups": {"type": "list", "elements": "str", "default": []},
    "release": {"type": "dict"},
    "has_crashed": {"type": "bool", "default": False},
}


def work(dry_run, step, vendor, url, unix_groups, release, has_crashed):
    from rigbench import http_client
    from rigbench.agent import BUNDLE
    from rigbench.provision.ci.vendors import installation

    runner = installation(vendor, url)
    if step == "inspect":
        return {"found": asdict(runner.inspect(unix_groups, BUNDLE))}
    if step == "busy":
        return {"busy": runner.is_busy()}
    if step == "prove":
        runner.prove(has_crashed)
        return {}
    if step == "download" and not dry_run:
        http_client.download(release["url"], release["sha256"], runner.folder / "staging/download")
    if step == "unregister" and not dry_run:
        runner.unregister()
    return {"changed": True}


if __name__ == "__main__":
    serve(ARGUMENTS, work)
