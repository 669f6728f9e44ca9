#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: measure
short_description: Run one command and measure its time, energy and resources
description:
  - Runs the command once, under the host's lock, and returns its trial record. What could not be
    measured is null, and C(trial.missing) says why.
  - The task fails if the command fails or times out. Under C(become) the sensors are read as
    root, and the command still runs as the connecting user.
  - Ctrl-C stops the command only where C(callbacks_enabled) has C(rigbench.lab.interrupt), as
    Ansible loads no collection's callback by itself. Otherwise the command runs to its end.
author: The rigbench authors
attributes:
  check_mode:
    description: The arguments are checked, and the command is not run.
    support: full
options:
  cmd:
    description: A command for C(sh -c). Give this or O(argv).
    type: str
  argv:
    description: A command as a list of words, run with no shell.
    type: list
    elements: str
  chdir:
    description: The working directory. By default, the connection's.
    type: str
  env:
    description: Extra environment variables.
    type: dict
  timeout:
    description: Seconds, or a duration such as V(90s) or V(2h). By default there is none.
    type: raw
  interval:
    description: Seconds between samples. By default 0.1.
    type: float
  gpus:
    description: How many GPUs the command gets and is measured on, or V(all).
    type: raw
  gpu_ids:
    description: Those GPUs by index or UUID.
    type: list
    elements: str
  dest:
    description: A folder on the controller. The trial's files go to a folder in it for each host.
    type: path
"""

EXAMPLES = """
- name: Measure a build
  rigbench.lab.measure:
    cmd: make -j8
    chdir: /srv/project
    timeout: 30m
  register: build

- name: Show its energy
  ansible.builtin.debug:
    var: build.metrics.energy_j
"""

RETURN = """
metrics:
  description: What was measured. Each name ends in its unit.
  returned: when the command was tried
  type: dict
  sample: {wall_s: 12.3, cpu_s: 24.1, energy_j: 4025.2}
trial:
  description: The whole record, as in C(trial.json).
  returned: when the command was tried
  type: dict
exit_code:
  description: The command's exit code.
  returned: when the command was tried
  type: int
stdout:
  description: The last MiB of its standard output.
  returned: when the command was tried
  type: str
stderr:
  description: The last MiB of its standard error.
  returned: when the command was tried
  type: str
dest:
  description: The folder with this host's files.
  returned: with O(dest)
  type: str
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import serve_request


def main() -> None:
    serve_request()


if __name__ == "__main__":
    main()
