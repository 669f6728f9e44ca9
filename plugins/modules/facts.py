#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: facts
short_description: Describe a host's hardware, software, settings and sensors
description:
  - Sets C(ansible_facts.rigbench) to what a run stores in C(host.json), idle power aside.
  - Where C(rigbench_slurm) is set, a short job describes a compute node. Check mode skips that.
author: The rigbench authors
attributes:
  check_mode:
    description: Works as usual, and leaves no runtime in the host's cache.
    support: full
options:
  examine:
    description: Also return what C(rigbench doctor) prints. It takes a reading of each of
      C(rigbench_meters), and fails while the host is in use.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Describe the host
  rigbench.lab.facts:

- name: Insist on CPU energy
  ansible.builtin.assert:
    that: "'cpu' in ansible_facts.rigbench.energy_parts"
"""

RETURN = """
ansible_facts:
  description: Under C(rigbench), the hardware, software, settings, energy_parts and missing.
  returned: always
  type: dict
findings:
  description: Each has a C(topic), a C(state) (ok, missing or noise), a C(detail) and a C(fix).
  returned: with O(examine)
  type: list
"""

import json
import signal
import sys
from typing import Any

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import bundle_module


def _of_a_compute_node(module: Any, meters: list[Any]) -> dict[str, Any]:
    from rigbench.errors import RigbenchError
    from rigbench.schedulers.slurm.doctor import examine

    for number in (signal.SIGHUP, signal.SIGTERM):  # So that the job is cancelled.
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        home, environment = module.rigbench_home, module.rigbench_environment
        found = examine(home, module.rigbench_slurm, environment, meters)
    except RigbenchError as error:
        module.fail_json(msg=str(error))
    if module.params["examine"]:
        return {"ansible_facts": {"rigbench": found["facts"]}, "findings": found["findings"]}
    if not found["facts"]:
        module.fail_json(msg=f"no compute node was described, as {found['findings'][-1]['detail']}")
    return {"ansible_facts": {"rigbench": found["facts"]}}


def main() -> None:
    hidden = {"_meters": {"type": "str", "no_log": True}}
    module = bundle_module({"examine": {"type": "bool", "default": False}, **hidden})
    meters = json.loads(module.params.pop("_meters") or "[]")
    from rigbench.errors import RigbenchError
    from rigbench.linux.lock import HostLock
    from rigbench.measuring import doctor, facts
    from rigbench.measuring.bench import Bench

    if module.rigbench_slurm:
        module.exit_json(changed=False, **_of_a_compute_node(module, meters))
    if module.params["examine"]:
        try:
            HostLock("doctor").acquire_now()  # Held until this process ends.
        except RigbenchError as error:
            module.fail_json(msg=str(error))
    with Bench(meters) as bench:
        described = facts.gather(bench)
        examined = {"findings": doctor.examine(bench)} if module.params["examine"] else {}
    module.exit_json(changed=False, ansible_facts={"rigbench": described}, **examined)


if __name__ == "__main__":
    main()
