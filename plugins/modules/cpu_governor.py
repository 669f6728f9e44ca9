#!/usr/bin/python
DOCUMENTATION = """
module: cpu_governor
short_description: Set the frequency governor of every CPU, and read it back
description:
  - Sets every cpufreq policy or none. The setting lasts until a reboot; the governor role keeps it.
  - Does nothing on a host without cpufreq. Supports check mode and diff.
options:
  name:
    description: A governor that the host offers, or C(pe) or C(po) for performance and powersave.
    type: str
    default: performance
  turbo:
    description: Switch turbo on or off. By default it is left alone.
    type: bool
"""

EXAMPLES = """
- name: Hold the CPUs at their base frequency
  rigbench.lab.cpu_governor:
    name: performance
    turbo: false
  become: true
"""

RETURN = """
supported: {description: Whether the host has cpufreq., type: bool, returned: always}
governor: {description: The governor's full name., type: str, returned: if supported}
files:
  description: The text of each file, by its path under /sys/devices/system/cpu.
  type: dict
  returned: if supported
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {"name": {"default": "performance"}, "turbo": {"type": "bool"}}


def work(dry_run, name, turbo):
    from rigbench.linux import cpufreq

    if not cpufreq.policies():
        return {"supported": False, "msg": cpufreq.ABSENT}
    after = cpufreq.wanted_files(name, turbo)
    before = {file: text for file, text in cpufreq.snapshot().items() if file in after}
    if not dry_run:
        cpufreq.apply(name, turbo)
    return {
        "changed": before != after,
        "diff": {"before": before, "after": after},
        "supported": True,
        "governor": cpufreq.full_name(name),
        "files": after,
    }


if __name__ == "__main__":
    serve(ARGUMENTS, work)
