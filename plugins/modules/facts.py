#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: facts
short_description: Describe a host's hardware, software, settings and sensors
description:
  - Sets C(ansible_facts.rigbench) to what a run stores in C(host.json), idle power aside.
author: The rigbench authors
attributes:
  check_mode:
    description: Works as usual, and leaves no runtime in the host's cache.
    support: full
options:
  examine:
    description: Also return what C(rigbench doctor) prints. Fails while the host is in use.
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

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import bundle_module


def main() -> None:
    module = bundle_module({"examine": {"type": "bool", "default": False}})
    from rigbench.errors import RigbenchError
    from rigbench.linux.lock import HostLock
    from rigbench.measuring import doctor, facts
    from rigbench.measuring.bench import Bench

    if module.params["examine"]:
        try:
            HostLock("doctor").acquire_now()  # Held until this process ends.
        except RigbenchError as error:
            module.fail_json(msg=str(error))
    with Bench() as bench:
        described = facts.gather(bench)
        examined = {"findings": doctor.examine(bench)} if module.params["examine"] else {}
    module.exit_json(changed=False, ansible_facts={"rigbench": described}, **examined)


if __name__ == "__main__":
    main()
