---
- name: Run an experiment
  # With no inventory given or configured, the host is this machine, as for `rigbench run`.
  hosts: "{{ 'localhost' if not groups.all and ansible_inventory_sources | list == ['/etc/ansible/hosts'] else 'all' }}"
  gather_facts: false
  strategy: linear # With free, each host would plan a run of its own.
  tags: [experiment]
  vars_files:
    - vars/connection.yml
  tasks:
    - name: Run the experiment role
      ansible.builtin.import_role:
        name: rigbench.lab.experiment
        rolespec_validate: false # Its first task checks the same once, rather than on every host.
