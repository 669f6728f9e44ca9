#!/usr/bin/python
DOCUMENTATION = """
module: gpu_settings
short_description: Set persistence mode, power limit and locked clock of GPUs
description:
  - The power limit works on NVIDIA and AMD GPUs. Persistence mode and the clock are NVIDIA's only.
  - Checks the values against what each GPU accepts, and sets all GPUs or none.
  - Persistence mode and the power limit are read back. The driver cannot be asked for a locked
    clock, so it is locked again at each run, and trials check it. That counts as a change only if
    rigbench last locked another clock, or the GPU runs above this one.
  - A lock that someone else set cannot be read, and is lost when a clock is set here.
  - The settings last until a reboot or a reload of the driver; the nvidia_driver role sets them at
    each boot. Supports check mode and diff.
options:
  gpus:
    description: The GPUs' UUIDs. By default, all.
    type: list
    elements: str
  persistence:
    description: Keep the driver loaded. A power limit or a clock turns it on by default.
    type: bool
  power_limit:
    description: Watts, or a share of each GPU's default such as C(70%).
    type: str
  clock:
    description: Lock the graphics clock at this many MHz; 0 frees a clock that rigbench locked.
    type: int
"""

EXAMPLES = """
- name: Cap every GPU
  rigbench.lab.gpu_settings:
    power_limit: 70%
    clock: 1410
  become: true
"""

RETURN = """
gpus:
  description: By UUID, persistence, power_limit_mw, clock_mhz and the path of its clock_record.
  type: dict
  returned: success
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {
    "gpus": {"type": "list", "elements": "str"},
    "persistence": {"type": "bool"},
    "power_limit": {},
    "clock": {"type": "int"},
}


def work(dry_run, gpus, persistence, power_limit, clock):
    from rigbench.gpu import tuning
    from rigbench.gpu.base import UNLOCKED
    from rigbench.gpu.clock import clock_record

    before = tuning.snapshot(gpus)
    after = tuning.wanted_settings(gpus, power_limit, clock, persistence)
    for uuid, settings in before.items():
        if clock and tuning.has_lost_lock(uuid):
            settings["clock_mhz"] = UNLOCKED
    if (before != after or (clock and after)) and not dry_run:
        tuning.apply(gpus, power_limit, clock, persistence)
    return {
        "changed": before != after,
        "diff": {"before": before, "after": after},
        "gpus": {
            uuid: {**settings, "clock_record": str(clock_record(uuid))}
            for uuid, settings in after.items()
        },
    }


if __name__ == "__main__":
    serve(ARGUMENTS, work)
