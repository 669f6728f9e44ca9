#!/usr/bin/python
DOCUMENTATION = """
module: ci_runner
short_description: Do what a CI runner needs of GitHub's or GitLab's API, from the controller
description:
  - Internal to rigbench's roles.
  - Reads C(VENDOR_runner_api_token) and C(gitlab_runner_token) from the variables, because Ansible
    logs a task's arguments. It returns no token, and sends the host only one meant for it.
options:
  step:
    description: What to do. Only C(register) reaches the host.
    type: str
    required: true
    choices:
      check: Check the settings and the API token, and return C(settings) in their plain form.
      plan: Return C(changes), C(release), C(register) and C(gpu_containers) for the host.
      register: Run the vendor's registration. If it fails, the earlier one is kept.
      sync: Label, rename or delete the runner on the server, see it online, and return C(detail).
  vendor: {description: Whose runner., type: str, choices: [github, gitlab], required: true}
  settings: {description: The role's variables less their prefix., type: dict, required: true}
  found: {description: What ci_runner_host found before any change., type: dict}
  files: {description: "For C(plan), the text that each path should have.", type: dict}
  gpu_on_bus: {description: "For C(plan), fail if the driver shows no GPU.", type: bool}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

# What the action plugin sends for `register`.
ARGUMENTS = {
    "vendor": {"choices": ["github", "gitlab"], "required": True},
    "identity": {"type": "dict", "required": True},
    "labels": {"type": "list", "elements": "str", "required": True},
    "token": {"no_log": True},
}


def work(dry_run, vendor, identity, labels, token):
    from rigbench.provision.ci.vendors import installation

    installation(vendor, identity["url"]).register(identity, labels, token or "")
    return {"changed": True}


if __name__ == "__main__":
    serve(ARGUMENTS, work)
