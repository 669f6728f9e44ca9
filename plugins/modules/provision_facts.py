#!/usr/bin/python
DOCUMENTATION = """
module: provision_facts
short_description: Gather the two facts that rigbench's roles need and Ansible lacks
description:
  - Internal to rigbench's roles. Changes nothing and needs no root.
  - C(rigbench_gpus) has the device id of each NVIDIA GPU on the PCI bus, with or without a driver.
  - C(rigbench_rapl_groups) has, for each RAPL counter, the group that alone can read it, or null.
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve


def work(dry_run):
    from rigbench.linux import pci
    from rigbench.provision import rapl_access

    groups = [rapl_access.sole_reader(counter) for counter in rapl_access.counters()]
    return {"ansible_facts": {"rigbench_gpus": pci.gpus(), "rigbench_rapl_groups": groups}}


if __name__ == "__main__":
    serve({}, work)
