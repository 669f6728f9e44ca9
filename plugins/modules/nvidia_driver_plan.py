#!/usr/bin/python
DOCUMENTATION = """
module: nvidia_driver_plan
short_description: Work out which NVIDIA packages a host needs
description: [Internal to the nvidia_driver role. Changes nothing. May fetch O(key_url).]
options:
  platform: {description: Both sources' packages on this platform., type: dict, required: true}
  source:
    description: Where a new driver comes from.
    type: str
    choices: [auto, distribution, vendor]
    default: auto
  key_url: {description: Shows whether NVIDIA's repository is in reach., type: str, required: true}
  branch: {description: The driver branch. By default the source's., type: int}
  modules:
    description: The kind of kernel modules.
    type: str
    choices: [auto, open, proprietary]
    default: auto
  fabric_manager: {description: By default only with an NVSwitch., type: bool}
  key_enrolled: {description: Use DKMS under Secure Boot., type: bool, default: false}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {
    "platform": {"type": "dict", "required": True},
    "source": {"choices": ["auto", "distribution", "vendor"], "default": "auto"},
    "key_url": {"required": True},
    "branch": {"type": "int"},
    "modules": {"choices": ["auto", "open", "proprietary"], "default": "auto"},
    "fabric_manager": {"type": "bool"},
    "key_enrolled": {"type": "bool", "default": False},
}


def work(dry_run, platform, key_url, **request):
    from dataclasses import asdict

    from rigbench.provision.apt_sources import why_unreachable
    from rigbench.provision.nvidia_plan import DriverRequest, plan_driver
    from rigbench.provision.nvidia_state import read_state

    plan = plan_driver(
        read_state(), platform, DriverRequest(**request), lambda: why_unreachable(key_url)
    )
    return asdict(plan)


if __name__ == "__main__":
    serve(ARGUMENTS, work)
