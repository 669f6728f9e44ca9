"""The main function of every provisioning module, which turns our errors into failures."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import bundle_module


def serve(argument_spec: dict[str, Any], work: Callable[..., dict[str, Any]]) -> None:
    """Call `work(dry_run, **arguments)`, which may import from the bundle."""
    module = bundle_module(argument_spec)
    os.umask(0o022)  # What root sets up is for every user of the host.
    from rigbench.errors import RigbenchError

    try:
        result = work(module.check_mode, **module.params)
    except (RigbenchError, OSError) as error:
        module.fail_json(msg=str(error))
    module.exit_json(**{"changed": False, **result})
