---
argument_specs:
  main:
    short_description: Run an experiment on every host, and report it on the controller
    description:
      - After C(-e), each option may also go without its C(rigbench_) prefix.
      - Sets C(rigbench_run) to the run's folder on the controller, or to null in a dry run.
    options:
      rigbench_experiment:
        description: A spec's path, or the name of a study. By default, the default experiment.
        type: str
      rigbench_results_dir:
        description: Where runs are stored on the controller. By default C(./results).
        type: path
      rigbench_repetitions:
        description: Replaces the spec's repetitions.
        type: raw
      rigbench_task:
        description: Run only the workloads with this task, train or infer.
        type: str
      rigbench_only:
        description: Run only these workloads.
        type: list
        elements: str
      rigbench_set:
        description: New values for the spec's variables, parameters or matrix axes.
        type: dict
      rigbench_python:
        description: An existing environment on the hosts, in place of the spec's C(pip).
        type: str
      rigbench_label:
        description: What to find the run by later. A map, C(NAME=VALUE), or a list of those.
        type: raw
      rigbench_no_skip:
        description: A case whose requirements a host does not meet fails there.
        type: bool
      rigbench_dry_run:
        description: Print the plan, and contact no host.
        type: bool
      rigbench_detach:
        description: Start the hosts and return.
        type: bool
      rigbench_show_output:
        description: Print what the trials print. Each watched trial is flagged C(controller_contact).
        type: bool
      rigbench_resume:
        description: A run to go on with, or C(latest).
        type: str
      rigbench_retry_failed:
        description: When resuming, also run again the trials that did not succeed.
        type: bool
      rigbench_amend:
        description: When resuming, accept a changed spec or file, and run again what that affects.
        type: bool
      rigbench_status:
        description: A run whose finished trials are to be collected, without waiting for the rest.
        type: str
      rigbench_cancel:
        description: A run to stop.
        type: str
