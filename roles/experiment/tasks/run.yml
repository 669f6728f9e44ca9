---
- name: Make the hosts of each job ready to start together
  rigbench.lab.experiment:
    state: staged
    run: "{{ __experiment_plan.run }}"
  become: "{{ inventory_hostname in __experiment_plan.become or omit }}"
  when: inventory_hostname in __experiment_plan.together

# A waiting host occupies a fork, so with too few forks the last hosts would not even begin.
- name: Start every host
  rigbench.lab.experiment:
    state: started
    run: "{{ __experiment_plan.run }}"
    retry_failed: "{{ __experiment_retry_failed }}"
    detach: "{{ inventory_hostname not in __experiment_plan.hosts[:ansible_forks] }}"
    show_output: "{{ __experiment_show_output }}"
  become: "{{ inventory_hostname in __experiment_plan.become or omit }}"
  when:
    - __experiment_plan.queue
    - __experiment_state == 'finished'
    - inventory_hostname in __experiment_plan.hosts
  register: __experiment_start

- name: Run the trials and collect them
  rigbench.lab.experiment:
    state: "{{ __experiment_state }}"
    run: "{{ __experiment_plan.run }}"
    retry_failed: "{{ __experiment_retry_failed and __experiment_start is skipped }}"
    detach: "{{ __experiment_detach }}"
    show_output: "{{ __experiment_show_output }}"
  become: "{{ inventory_hostname in __experiment_plan.become or omit }}"
  when: inventory_hostname in __experiment_plan.hosts
  register: __experiment_host

- name: Write the report  # noqa: run-once[task]
  rigbench.lab.experiment:
    state: reported
    run: "{{ __experiment_plan.run }}"
  run_once: true

- name: Fail where a trial or the host did
  ansible.builtin.fail:
    msg: "{{ __experiment_host.outcome.status }}: {{ __experiment_host.outcome.message }}"
  when:
    - __experiment_host is not skipped
    - __experiment_host.outcome.status not in ['ok', 'running', __experiment_state]
