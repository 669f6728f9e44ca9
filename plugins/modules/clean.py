#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: clean
short_description: Remove old bundles, environments and shipped files from a host
description:
  - Removes what rigbench can make again. Trials that were not collected and C($RIGBENCH_DATA) stay.
  - Refuses while a run is at work on the host.
author: The rigbench authors
attributes:
  check_mode:
    description: Lists what would be removed.
    support: full
options:
  days:
    description: Remove what has not been used for this many days.
    type: float
    default: 30
"""

EXAMPLES = """
- name: Remove what has not been used for a week
  rigbench.lab.clean:
    days: 7
"""

RETURN = """
removed:
  description: The paths removed, within rigbench's folder on the host.
  returned: always
  type: list
freed_bytes:
  description: Their size.
  returned: always
  type: int
uncollected:
  description: Runs whose trials are still waiting on the host.
  returned: always
  type: list
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import bundle_module


def main() -> None:
    module = bundle_module({"days": {"type": "float", "default": 30}})
    from rigbench.agent.cleaning import clean
    from rigbench.errors import RigbenchError
    from rigbench.schedulers import has_agent

    home, days = module.rigbench_home, module.params["days"]
    try:
        result = clean(home, days, has_agent, check_mode=module.check_mode)
    except (RigbenchError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**result)


if __name__ == "__main__":
    main()
