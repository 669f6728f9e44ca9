#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = """
module: experiment
short_description: Run an experiment's trials on hosts and collect the results
description:
  - Checks a spec, runs its plan on each host under a detached agent, and brings the trials to a
    results folder on the controller. The C(experiment) role calls the states in order.
  - A host's trouble does not fail the task. It is returned in RV(outcome), so that the other
    hosts finish and the report is written.
author: The rigbench authors
attributes:
  check_mode:
    description: O(state=planned) prints the plan. Nothing is written and no host is contacted.
    support: full
options:
  state:
    description: The step to take.
    type: str
    required: true
    choices:
      planned: Check the spec for every host, and create or reopen the run's folder. Run it once.
      staged:
        Collect, and send this host its files, so that the hosts of a job can then start together.
      started: Start this host's agent, and return.
      finished: Start this host's agent if need be, and collect its trials until it ends.
      collected: Collect what this host has finished so far.
      cancelled: Stop this host's agent, and collect what it finished.
      shown: Print the output of this host's running trial, or else of its last one.
      reported: Write the tables and the report, and print the summary. Run it once.
  spec:
    description: A spec's path, or the name of a study. By default, the default experiment.
    type: str
  results_dir:
    description: Where runs are stored on the controller. By default C(./results).
    type: path
  repetitions:
    description: Replaces the spec's repetitions.
    type: raw
  task:
    description: Run only the workloads with this task, V(train) or V(infer).
    type: str
  only:
    description: Run only these workloads.
    type: list
    elements: str
  set:
    description: New values for the spec's variables, parameters or matrix axes.
    type: dict
  python:
    description: An existing environment on the hosts, in place of the spec's C(pip).
    type: str
  label:
    description: What to find the run by later. A map, C(NAME=VALUE), or a list of those.
    type: raw
  amend:
    description: A reopened run accepts a changed spec or file, and runs again what that affects.
    type: bool
    default: false
  no_skip:
    description: A case whose requirements a host does not meet fails there.
    type: bool
  run:
    description:
      - The run's folder, as O(state=planned) returned it.
      - With O(state=planned), an earlier run to reopen, or V(latest).
    type: str
  resume:
    description: Whether a reopened run will start trials, which needs its spec to be unchanged.
    type: bool
    default: true
  cancel:
    description:
      - With O(resume=false), the run is reopened to be cancelled. A controller that is planning it
        is waited for, and one that follows it is told to stop.
    type: bool
    default: false
  retry_failed:
    description: Also run again the trials that failed, timed out or were skipped.
    type: bool
    default: false
  detach:
    description: With O(state=started), no controller will wait, so the agent begins at once.
    type: bool
    default: false
  show_output:
    description:
      - With O(state=finished), print what the trials print, with secrets masked.
      - Each trial that is watched is flagged C(controller_contact).
    type: bool
    default: false
  follow:
    description: With O(state=shown), go on from trial to trial until the host has finished.
    type: bool
    default: false
"""

EXAMPLES = """
- name: Plan the smoke experiment
  rigbench.lab.experiment:
    state: planned
    spec: smoke
  run_once: true
  register: plan

- name: Run it
  rigbench.lab.experiment:
    state: finished
    run: "{{ plan.run }}"

- name: Report it
  rigbench.lab.experiment:
    state: reported
    run: "{{ plan.run }}"
  run_once: true
"""

RETURN = """
run:
  description: The run's folder on the controller.
  returned: for O(state=planned)
  type: str
hosts:
  description: The play's hosts that are part of the run.
  returned: for O(state=planned)
  type: list
become:
  description: The hosts whose plan changes settings, and so needs C(become).
  returned: for O(state=planned)
  type: list
together:
  description: The hosts that share jobs with others, and so need O(state=staged) first.
  returned: for O(state=planned)
  type: list
queue:
  description: Whether there are more hosts than forks, so that all should be started first.
  returned: for O(state=planned)
  type: bool
outcome:
  description:
    - The host's C(status) (ok, failed, unreachable, cancelled, running) and a C(message).
    - C(code) is V(trials_failed) if the host ran its whole plan, and some trials failed.
  returned: for the states that contact a host, except V(staged) and V(shown)
  type: dict
"""

from ansible_collections.rigbench.lab.plugins.module_utils.rigbench_bundle import serve_request


def main() -> None:
    serve_request()


if __name__ == "__main__":
    main()
