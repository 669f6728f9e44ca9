#!/usr/bin/python
DOCUMENTATION = """
module: docker_daemon_json
short_description: Merge settings into Docker's daemon.json
description:
  - Internal to rigbench's roles. Supports check mode and diff.
  - Keeps other keys, refuses a file that does not parse, and restarts a running engine.
  - If the engine does not come back, the old file is put back and the engine started on it.
options:
  settings: {description: Keys to merge., type: dict, default: {}}
  runtimes: {description: Programs to register by name if absent., type: dict, default: {}}
  stop_containers: {description: Restart even with containers running., type: bool, default: false}
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_provision import serve

ARGUMENTS = {
    "settings": {"type": "dict", "default": {}},
    "runtimes": {"type": "dict", "default": {}},
    "stop_containers": {"type": "bool", "default": False},
}


def work(dry_run, **options):
    from rigbench.provision.docker_daemon import configure

    edits = configure(dry_run=dry_run, **options)
    return {"changed": bool(edits), "diff": edits.diff()}


if __name__ == "__main__":
    serve(ARGUMENTS, work)
