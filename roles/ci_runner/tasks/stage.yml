---
- name: Create the staging folder, and close the home, whose checkouts hold the jobs' tokens
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    mode: "{{ item.mode }}"
  loop:
    - {path: "{{ __ci_runner_staging }}", mode: "0755"}
    - {path: "{{ __ci_runner_home }}", mode: "0700"}

# The bundle itself may lie in root's home, and is a cache that gets cleaned.
- name: Copy rigbench's bundle, by which jobs take the lock
  ansible.builtin.copy:
    src: "{{ __ci_runner_found.bundle }}/"
    dest: "{{ __ci_runner_staging }}/lib"
    remote_src: true
    mode: preserve

- name: Prove that the runner's account can open the lock
  ansible.builtin.command:
    argv: "{{ __ci_runner_as_user + [__ci_runner_found.python, '-ISBc', __ci_runner_launcher] + __ci_runner_test }}"
    expand_argument_vars: false
  vars:
    __ci_runner_test: ["{{ __ci_runner_staging }}/lib", rigbench.provision.ci.job_lock, "{{ __ci_runner_found.lock }}"]
  changed_when: false

# get_url would need the proxy in `environment`, which puts its password on a command line.
- name: Download the runner, and check its SHA-256
  rigbench.lab.ci_runner_host:
    step: download
    vendor: "{{ ci_runner_vendor }}"
    release: "{{ __ci_runner_plan.release }}"
  when: __ci_runner_plan.release is not none
