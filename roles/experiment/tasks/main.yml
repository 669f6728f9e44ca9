---
- name: Check the spec and plan the run  # noqa: run-once[task]
  rigbench.lab.experiment:
    state: planned
    spec: "{{ lookup('rigbench.lab.option', 'experiment') }}"
    results_dir: "{{ lookup('rigbench.lab.option', 'results_dir') }}"
    repetitions: "{{ lookup('rigbench.lab.option', 'repetitions') }}"
    task: "{{ lookup('rigbench.lab.option', 'task') }}"
    only: "{{ lookup('rigbench.lab.option', 'only') }}"
    set: "{{ lookup('rigbench.lab.option', 'set') }}"
    python: "{{ lookup('rigbench.lab.option', 'python') }}"
    label: "{{ lookup('rigbench.lab.option', 'label') }}"
    amend: "{{ lookup('rigbench.lab.option', 'amend', default=false) | bool }}"
    no_skip: "{{ lookup('rigbench.lab.option', 'no_skip') }}"
    run: "{{ __experiment_cancel or __experiment_status or __experiment_resume }}"
    resume: "{{ __experiment_state in ['started', 'finished'] }}"
    show_output: "{{ __experiment_show_output }}"
    cancel: "{{ __experiment_state == 'cancelled' }}"
  check_mode: "{{ ansible_check_mode or __experiment_dry_run }}"
  run_once: true
  register: __experiment_plan

- name: Leave the run's folder for later tasks  # noqa: run-once[task] var-naming[no-role-prefix]
  ansible.builtin.set_fact:
    rigbench_run: "{{ __experiment_plan.run }}"
  run_once: true

- name: Say what the hosts can measure
  ansible.builtin.include_tasks: check.yml
  when: ansible_check_mode

- name: Run the plan
  ansible.builtin.import_tasks: run.yml
  when: __experiment_plan.run is not none
