---
- name: Register the hosts as CI runners
  hosts: all
  gather_facts: false
  strategy: free  # One busy host must not hold up the others.
  vars_files: [vars/connection.yml]
  tasks:
    - name: Run the runners' roles, only when their tag is named
      ansible.builtin.include_role:
        name: provision
        apply:
          tags: [always]
      vars:
        provision_roles: [github_runner, gitlab_runner]
      tags: [never, ci_runner]
