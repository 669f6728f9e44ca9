---
- name: Skip a CPU that has neither MSRs nor RAPL
  provision_outcome:
    state: skipped
    detail: MSRs and RAPL exist only on x86 CPUs
  when: provision_host.architecture != 'amd64'

- name: Set up MSRs and RAPL
  ansible.builtin.include_tasks: setup.yml
  when: provision_host.architecture == 'amd64'
