#!/usr/bin/python
DOCUMENTATION = """
module: provision_lock
short_description: Hold the lock that experiments, provisioning and CI jobs share
description:
  - Internal to rigbench's roles. Waits for whoever has the lock. Takes none in check mode.
  - The lock is also freed when ansible-playbook ends, or has not been heard from for two minutes.
options:
  state: {description: Take it or free it., type: str, choices: [held, free], default: held}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {}  # The action plugin frees the lock by itself.


def work(dry_run):
    from rigbench.provision import lease

    return lease.take()


if __name__ == "__main__":
    serve(ARGUMENTS, work)
