---
# For `rigbench logs`, which sets the variables.
- name: Show a run's output
  hosts: "{{ 'localhost' if not groups.all and ansible_inventory_sources | list == ['/etc/ansible/hosts'] else 'all' }}"
  gather_facts: false
  vars_files:
    - vars/connection.yml
  tasks:
    - name: Show each host's output
      rigbench.lab.experiment:
        state: shown
        run: "{{ rigbench_logs_run }}"
        follow: "{{ rigbench_logs_follow | default(false) }}"
      become: "{{ inventory_hostname in rigbench_logs_become | default([]) or omit }}"
      when: inventory_hostname in rigbench_logs_hosts
