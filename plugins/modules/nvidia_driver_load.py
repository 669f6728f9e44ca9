#!/usr/bin/python
DOCUMENTATION = """
module: nvidia_driver_load
short_description: Load the installed NVIDIA driver, or say why that takes a reboot
description: [Internal to the nvidia_driver role. Supports check mode.]
options:
  branch: {description: Fail unless the driver is of this branch., type: int}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {"branch": {"type": "int"}}


def work(dry_run, branch):
    from rigbench.provision.nvidia_state import activate

    return activate(branch, dry_run=dry_run)


if __name__ == "__main__":
    serve(ARGUMENTS, work)
