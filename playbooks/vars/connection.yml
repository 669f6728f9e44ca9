---
# How every play reaches its hosts. These are play variables so that they hold under any ansible.cfg.

# Halves the cost of a task. Set rigbench_pipelining to false where sudo demands a terminal.
ansible_pipelining: "{{ rigbench_pipelining | default(true) }}"

# Discovery can pick a version manager's dead shim; locally, Ansible's own Python is known to work.
ansible_python_interpreter: >-
  {{ hostvars[inventory_hostname]['ansible_python_interpreter']
     | default(ansible_playbook_python
               if ansible_connection | default('ssh') in ['local', 'ansible.builtin.local']
               else lookup('rigbench.lab.interpreter')
                    | regex_replace('^auto$', 'auto_silent')) }}
